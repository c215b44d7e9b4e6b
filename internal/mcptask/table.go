package mcptask

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"mcp-agent-proxy/internal/wire"
)

// The limits for one principal. Past the last two, the oldest tasks that have ended are forgotten early.
const (
	maxRunning     = 256
	maxKept        = 1024
	maxResultBytes = 64 << 20
)

// A Table holds the tasks of all principals. The zero value is ready.
type Table struct {
	mu     sync.Mutex
	tasks  map[string][]*Task     // by principal, oldest first
	expiry map[string]*time.Timer // by principal; calls trim when the next of its tasks expires
}

// Offer returns the Task of a new call, which stop cancels. The table has it only once it has begun.
func (tb *Table) Offer(principal string, stop context.CancelFunc) *Task {
	return &Task{table: tb, principal: principal, stop: stop, begun: make(chan struct{})}
}

func (tb *Table) add(t *Task) error {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	if t.HasBegun() {
		return nil
	}
	running := 0
	for _, other := range tb.tasks[t.principal] {
		if !other.State().Status.IsFinal() {
			running++
		}
	}
	if running >= maxRunning {
		return wire.Errorf(wire.CodeInternal, "%d tasks are running, which is the limit; wait for some to end, or cancel them", maxRunning)
	}

	now := time.Now()
	t.mu.Lock()
	t.state = State{ID: rand.Text(), Status: Working, Created: now, Updated: now, TTL: maxAge}
	t.changed = make(chan struct{})
	t.timeout = time.AfterFunc(maxAge, func() { t.cancel("it ran for " + maxAge.String() + ", which is the limit") })
	t.mu.Unlock()
	if tb.tasks == nil {
		tb.tasks = map[string][]*Task{}
		tb.expiry = map[string]*time.Timer{}
	}
	tb.tasks[t.principal] = append(tb.tasks[t.principal], t)
	close(t.begun)
	return nil
}

// trim forgets a principal's tasks that have expired, and those that its limits leave no room for.
func (tb *Table) trim(principal string) {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	type ended struct {
		task  *Task
		state State
	}
	var all []ended
	for _, t := range tb.tasks[principal] {
		if s := t.State(); s.Status.IsFinal() {
			all = append(all, ended{t, s})
		}
	}
	slices.SortStableFunc(all, func(a, b ended) int { return b.state.Updated.Compare(a.state.Updated) })

	forgotten := map[*Task]bool{}
	size := 0
	var oldest time.Time // the earliest end of a task that stays
	for i, e := range all {
		size += e.state.size()
		if e.state.hasExpired() || i >= maxKept || i > 0 && size > maxResultBytes {
			forgotten[e.task] = true
		} else {
			oldest = e.state.Updated
		}
	}
	tb.tasks[principal] = slices.DeleteFunc(tb.tasks[principal], func(t *Task) bool { return forgotten[t] })
	if len(tb.tasks[principal]) == 0 {
		delete(tb.tasks, principal)
	}

	if timer := tb.expiry[principal]; timer != nil {
		timer.Stop()
		delete(tb.expiry, principal)
	}
	if !oldest.IsZero() {
		tb.expiry[principal] = time.AfterFunc(keepFor-time.Since(oldest), func() { tb.trim(principal) })
	}
}

func (s State) hasExpired() bool { return s.Status.IsFinal() && time.Since(s.Updated) >= keepFor }

func (s State) size() int {
	size := len(s.Result) + len(s.Message)
	if s.Error != nil {
		size += len(s.Error.Data)
	}
	return size
}

// CancelAll stops a principal's tasks.
func (tb *Table) CancelAll(principal, why string) {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	for _, t := range tb.tasks[principal] {
		t.cancel(why)
	}
}

// Find returns one of a principal's tasks, or nil.
func (tb *Table) Find(principal, id string) *Task {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	for _, t := range slices.Backward(tb.tasks[principal]) {
		if t.state.ID == id && !t.State().hasExpired() { // the id is set under the table's lock, and never again
			return t
		}
	}
	return nil
}

// List returns the states of a principal's tasks, oldest first.
func (tb *Table) List(principal string) (states []State) {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	for _, t := range tb.tasks[principal] {
		if s := t.State(); !s.hasExpired() {
			states = append(states, s)
		}
	}
	return states
}
