package liveness

import (
	"context"
	"testing"
	"testing/synctest"
)

// A bubble fails if a goroutine outlives it, so every test here also shows that no watcher is left over.

type conn struct {
	id              uint64
	closed, retired chan struct{}
}

func newConn(id uint64) *conn { return &conn{id, make(chan struct{}), make(chan struct{})} }

func (c *conn) ID() uint64               { return c.id }
func (c *conn) Closed() <-chan struct{}  { return c.closed }
func (c *conn) Retired() <-chan struct{} { return c.retired }

type bench struct {
	Slot
	conn   *conn
	events chan Event
	leave  context.CancelFunc
}

func TestStateTable(t *testing.T) {
	closed := func(b *bench) { close(b.conn.closed) }
	retired := func(b *bench) { close(b.conn.retired) }
	cancelled := func(b *bench) { b.Cancel() }
	left := func(b *bench) { b.leave() }
	type steps []func(*bench)
	for name, row := range map[string]struct {
		before, after steps
		armed         bool
		events        int
	}{
		"open":                        {armed: true},
		"closed":                      {after: steps{closed}, events: 1},
		"closed before it is armed":   {before: steps{closed}, events: 1},
		"retired":                     {after: steps{retired}},
		"retired before it is armed":  {before: steps{retired}},
		"retired, then closed":        {after: steps{retired, closed}},
		"both before it is armed":     {before: steps{retired, closed}},
		"cancelled":                   {after: steps{cancelled}},
		"cancelled, then closed":      {after: steps{cancelled, closed}},
		"receiver gone":               {after: steps{left}},
		"receiver gone, then closed":  {after: steps{left, closed}},
		"gone and closed before both": {before: steps{left, closed}},
	} {
		t.Run(name, func(t *testing.T) {
			for range 50 { // select chooses at random among the cases that are ready
				synctest.Test(t, func(t *testing.T) {
					ctx, leave := context.WithCancel(t.Context())
					defer leave()
					b := &bench{conn: newConn(7), events: make(chan Event, 2), leave: leave}
					for _, step := range row.before {
						step(b)
					}
					if !b.Arm(ctx, "files", b.conn, b.events) {
						t.Fatal("an empty slot was not armed")
					}
					for _, step := range row.after {
						step(b)
					}
					synctest.Wait()
					if b.armed() != row.armed || len(b.events) != row.events {
						t.Fatalf("armed = %v with %d events, want %v with %d", b.armed(), len(b.events), row.armed, row.events)
					}
					if row.events > 0 && <-b.events != (Event{"files", 7}) {
						t.Error("the event does not name the server and the connection")
					}
					if b.Arm(t.Context(), "files", newConn(8), b.events) == row.armed {
						t.Error("a slot can be armed exactly when it is free")
					}
				})
			}
		})
	}
}

func TestSlotIsFreeBeforeTheEventIsTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var slot Slot
		c, events := newConn(1), make(chan Event)
		slot.Arm(t.Context(), "s", c, events)
		close(c.closed)
		synctest.Wait()
		if !slot.Arm(t.Context(), "s", newConn(2), events) {
			t.Fatal("the slot is still held")
		}
		if event := <-events; event.Conn != 1 {
			t.Errorf("event = %v", event)
		}
		if synctest.Wait(); !slot.armed() {
			t.Error("the first watcher cleared its successor's slot")
		}
	})
}

func TestCancelledWatcherLeavesItsSuccessor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var slot Slot
		old, next, events := newConn(1), newConn(2), make(chan Event, 2)
		slot.Arm(t.Context(), "s", old, events)
		slot.Cancel()
		slot.Arm(t.Context(), "s", next, events)
		close(old.closed)
		if synctest.Wait(); !slot.armed() || len(events) != 0 {
			t.Fatalf("armed = %v with %d events", slot.armed(), len(events))
		}
		close(next.closed)
		if event := <-events; event.Conn != 2 {
			t.Errorf("event = %v", event)
		}
	})
}

func TestWatcherDoesNotWaitForAReceiverThatHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var slot Slot
		c, events := newConn(1), make(chan Event)
		ctx, leave := context.WithCancel(t.Context())
		slot.Arm(ctx, "s", c, events)
		close(c.closed)
		synctest.Wait() // it is offering its event
		leave()
		synctest.Wait()
		select {
		case event := <-events:
			t.Errorf("it is still offering %v", event)
		default:
		}
	})
}

func (s *Slot) armed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.watcher != nil
}
