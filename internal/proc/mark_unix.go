//go:build unix

package proc

import (
	"bytes"
	"crypto/rand"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// markName is the variable that marks the processes of a tree. A daemon forks twice, and then
// neither its parent nor its group ties it to the tree; what it keeps is its environment.
const markName = "MCP_AGENT_PROXY_TREE"

var (
	markKey = rand.Text() // begins all our marks, and no other process's
	marks   atomic.Int64
)

// newMark returns an entry for the environment of one tree.
func newMark() string { return markName + "=" + markKey + "-" + strconv.FormatInt(marks.Add(1), 10) }

// census is the latest search for marks. Trees that stop together share one.
var census struct {
	sync.Mutex
	begun time.Time
	pids  map[string][]int
}

// marked lists the live processes that carry a mark. It reads Linux's /proc, and finds none on a system without it.
func marked(mark string) []int {
	if mark == "" || ourStart() < 0 {
		return nil
	}
	asked := time.Now()
	census.Lock()
	defer census.Unlock()
	if census.begun.After(asked) {
		return census.pids[mark]
	}
	census.begun, census.pids = time.Now(), map[string][]int{}
	ours := []byte(markName + "=" + markKey)
	all, _ := os.ReadDir("/proc")
	for _, entry := range all {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || startOf(pid) < ourStart() { // what is older is not ours, and we do not look into it
			continue
		}
		environ, _ := os.ReadFile("/proc/" + entry.Name() + "/environ") // empty for another user's, or one that has ended
		for variable := range bytes.SplitSeq(environ, []byte{0}) {
			if bytes.HasPrefix(variable, ours) {
				census.pids[string(variable)] = append(census.pids[string(variable)], pid)
			}
		}
	}
	return census.pids[mark]
}

var ourStart = sync.OnceValue(func() int64 { return startOf(os.Getpid()) })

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
