package script

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"mcp-agent-proxy/internal/store"
)

// A queue hands out a script's slots, in script order, to tasks that hold their
// claims. A task with a slot waits for nothing else, so no wait can be circular.
// Each change returns the tasks that it has given a slot, for the caller to run.
type queue struct {
	mu      sync.Mutex
	slots   int // none until a replay is over
	waiting []*queuedTask
	holding map[int]*queuedTask // by request id
}

func (q *queue) open(slots int) []*queuedTask {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.slots = slots
	return q.fill()
}

func (q *queue) add(t *queuedTask) []*queuedTask {
	q.mu.Lock()
	defer q.mu.Unlock()
	at, _ := slices.BinarySearchFunc(q.waiting, t, func(a, b *queuedTask) int { return cmp.Compare(a.ID, b.ID) })
	q.waiting = slices.Insert(q.waiting, at, t)
	return q.fill()
}

func (q *queue) release(t *queuedTask) []*queuedTask {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.holding, t.ID)
	return q.fill()
}

// occupy gives a slot, free or not, to a task that is running already.
func (q *queue) occupy(t *queuedTask) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.hold(t)
}

// holders lists the children that have a slot.
func (q *queue) holders() (children []store.Run) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, t := range q.holding {
		children = append(children, t.child)
	}
	return children
}

// The rest need mu.

func (q *queue) hold(t *queuedTask) {
	if q.holding == nil {
		q.holding = map[int]*queuedTask{}
	}
	q.holding[t.ID] = t
}

func (q *queue) fill() (started []*queuedTask) {
	for len(q.holding) < q.slots && len(q.waiting) > 0 && !q.overlapsHolder(q.waiting[0]) {
		t := shift(&q.waiting)
		q.hold(t)
		started = append(started, t)
	}
	return started
}

// overlapsHolder reports whether t got its claims from a task whose end has yet to be
// posted. It waits that moment, so that progress never shows the two running together.
func (q *queue) overlapsHolder(t *queuedTask) bool {
	for _, path := range t.claims {
		overlaps := func(held string) bool { return strings.HasPrefix(held, path) || strings.HasPrefix(path, held) }
		for _, holder := range q.holding {
			if slices.ContainsFunc(holder.claims, overlaps) {
				return true
			}
		}
	}
	return false
}
