//go:build unix

package proc

import (
	"bytes"
	"context"
	"crypto/rand"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// markPrefix begins the variables that mark the processes of a tree. A daemon forks twice, and
	// then neither its parent nor its group ties it to the tree; what it keeps is its environment.
	markPrefix = "MCP_AGENT_PROXY_TREE_"
	// searchTime bounds the wait for a search, which a process that is stuck in the kernel can hold up for good.
	searchTime = 2 * time.Second
)

var (
	markKey = rand.Text() // in the name of all our marks, and of no other process's
	marks   atomic.Int64
)

// newMark returns an entry for the environment of one tree.
func newMark() string { return markPrefix + markKey + "=" + strconv.FormatInt(marks.Add(1), 10) }

// inheritedMarks returns those of the proxies above this one, whose trees ours are part of.
func inheritedMarks() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool { return !strings.HasPrefix(entry, markPrefix) })
}

// census is the latest search for marks. Trees that stop together share one.
var census = struct {
	turn  chan struct{} // a lock that can be given up on
	begun time.Time
	pids  map[string][]int
}{turn: make(chan struct{}, 1)}

// marked lists the live processes that carry a mark. It reads Linux's /proc, and finds none on a system without it.
func marked(mark string) []int {
	if mark == "" || ourStart() < 0 {
		return nil
	}
	asked, found := time.Now(), make(chan []int, 1)
	ctx, cancel := context.WithTimeout(context.Background(), searchTime)
	defer cancel()
	select {
	case census.turn <- struct{}{}:
	case <-ctx.Done():
		return nil
	}
	go func() {
		if !census.begun.After(asked) {
			census.begun = time.Now()
			census.pids = searchMarks()
		}
		found <- census.pids[mark]
		<-census.turn
	}()
	select {
	case pids := <-found:
		return pids
	case <-ctx.Done():
		return nil
	}
}

// searchMarks returns, for each of our marks, the processes that carry it.
func searchMarks() map[string][]int {
	pids, ours := map[string][]int{}, []byte(markPrefix+markKey+"=")
	all, _ := os.ReadDir("/proc")
	for _, entry := range all {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || startOf(pid) < ourStart() { // what is older is not ours, and we do not look into it
			continue
		}
		environ, _ := os.ReadFile("/proc/" + entry.Name() + "/environ") // empty for another user's, or one that has ended
		for variable := range bytes.SplitSeq(environ, []byte{0}) {
			if bytes.HasPrefix(variable, ours) {
				pids[string(variable)] = append(pids[string(variable)], pid)
			}
		}
	}
	return pids
}

// ourStart is startOf this process, or -1 if /proc is of no use. In some sandboxes
// it is another PID namespace's, and its ids would name the wrong processes.
var ourStart = sync.OnceValue(func() int64 {
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return -1
	}
	return startOf(os.Getpid())
})

// startOf returns when a process began, in clock ticks since boot, or -1.
func startOf(pid int) int64 {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]) // those after the name, which may hold anything
	if len(fields) < 20 {
		return -1
	}
	ticks, err := strconv.ParseInt(string(fields[19]), 10, 64)
	if err != nil {
		return -1
	}
	return ticks
}
