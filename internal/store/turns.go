package store

import (
	"context"
	"sync"
)

// turns are locks by name, which exist only while someone wants them.
type turns struct {
	mu     sync.Mutex
	byName map[string]*turn
}

type turn struct {
	held   chan struct{}
	wanted int
}

// take waits for the lock name, in order of arrival.
func (ts *turns) take(ctx context.Context, name string) (release func(), err error) {
	t := ts.want(name, 1)
	select {
	case t.held <- struct{}{}:
		return func() { <-t.held; ts.want(name, -1) }, nil
	case <-ctx.Done():
		ts.want(name, -1)
		return nil, ctx.Err()
	}
}

func (ts *turns) want(name string, more int) *turn {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.byName[name]
	if t == nil {
		t = &turn{held: make(chan struct{}, 1)}
		ts.byName[name] = t
	}
	if t.wanted += more; t.wanted == 0 {
		delete(ts.byName, name)
	}
	return t
}
