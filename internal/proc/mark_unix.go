//go:build unix

package proc

import (
	"crypto/rand"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// searchTimeout bounds the wait for a search. Reading the environment of a
// process that is stuck in the kernel can block for good.
const searchTimeout = 2 * time.Second

var (
	markName  = markPrefix + rand.Text() // of this process's marks, and of no other's
	markCount atomic.Int64
)

// A mark finds a tree's daemons, on Linux. A daemon forks twice, and then neither
// its parent nor its group ties it to the tree; what it keeps is its environment.
type mark struct {
	entry string // an entry of their environment begins with this
	since int64  // older processes are not ours, and we do not read their environment
}

// allMarks matches the daemons of all our trees.
func allMarks() mark {
	self, err := statusOf(os.Getpid())
	if err != nil {
		self.start = math.MaxInt64
	}
	return mark{entry: markName + "=", since: self.start}
}

// newMark returns the mark of one tree. The final dot keeps tree 1 from matching tree 10.
func newMark() mark {
	m := allMarks()
	m.entry += fmt.Sprint(markCount.Add(1), ".")
	return m
}

// inheritedMarks returns the marks of the proxies above this one, whose trees ours are part of.
func inheritedMarks() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool { return !strings.HasPrefix(entry, markPrefix) })
}

// A markedProcess is a process, and one mark in its environment.
type markedProcess struct {
	process status
	entry   string
}

// lastSearch lets trees that stop together share one search of all processes.
var lastSearch = struct {
	lock  chan struct{} // a mutex that can time out; guards the fields below
	began time.Time
	since int64
	found []markedProcess
}{lock: make(chan struct{}, 1)}

// find lists the processes that carry the mark. It returns false if the search took too long.
func (m mark) find() ([]status, bool) {
	if m.entry == "" {
		return nil, true
	}
	asked := time.Now()
	timeout := time.After(searchTimeout)
	select {
	case lastSearch.lock <- struct{}{}:
	case <-timeout:
		return nil, false
	}
	result := make(chan []markedProcess, 1)
	go func() {
		if !lastSearch.began.After(asked) || lastSearch.since != m.since {
			lastSearch.began = time.Now()
			lastSearch.since = m.since
			lastSearch.found = searchMarks(m.since)
		}
		result <- lastSearch.found
		<-lastSearch.lock
	}()
	select {
	case found := <-result:
		return m.filter(found), true
	case <-timeout:
		return nil, false
	}
}

func (m mark) filter(all []markedProcess) (matching []status) {
	for _, marked := range all {
		if strings.HasPrefix(marked.entry, m.entry) {
			matching = append(matching, marked.process)
		}
	}
	return matching
}

// searchMarks reads each identity before its environment. If the pid changes hands
// in between, the identity is that of a process that has gone, which gets no signal.
func searchMarks(since int64) (found []markedProcess) {
	for _, pid := range allPIDs() {
		process, err := statusOf(pid)
		if err != nil || process.start < since {
			continue
		}
		for _, entry := range environOf(pid) {
			if strings.HasPrefix(entry, markPrefix) {
				found = append(found, markedProcess{process, entry})
			}
		}
	}
	return found
}
