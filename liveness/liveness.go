// Package liveness tells its caller, once, that a connection is gone.
//
// A watcher reports at most one event, and none if its connection was retired
// on purpose. The event names the connection, so a late one cannot evict a
// replacement. A watcher never reconnects: the caller decides whether to dial
// again, and arms a new watcher when that handshake succeeds.
//
//	connection            watcher
//	ready, open           waits, without polling
//	ready, closed         frees its slot, emits one event, ends
//	retired               frees its slot, ends silently
//	any, but cancelled    ends silently, and leaves the slot to its successor
package liveness

import (
	"context"
	"sync"

	"mcp-agent-proxy/internal/wait"
)

// A Conn is a connection that has finished its handshake.
type Conn interface {
	// ID differs from that of every other connection to the same server.
	ID() uint64
	// Closed is closed when the transport has ended.
	Closed() <-chan struct{}
	// Retired is closed when the connection has left the ready state for any
	// other reason. Whoever closes a transport on purpose retires it first.
	Retired() <-chan struct{}
}

// An Event says that a ready connection has closed.
type Event struct {
	Server string
	Conn   uint64
}

// A Slot holds at most one watcher. The zero value is an empty slot.
type Slot struct {
	mu      sync.Mutex
	watcher *watcher // nil while the slot is free
}

type watcher struct{ cancel context.CancelFunc }

// Arm starts a watcher of conn, unless the slot has one, and reports whether it
// did. The context is the receiver's life: once it ends, nothing waits on events.
func (s *Slot) Arm(ctx context.Context, server string, conn Conn, events chan<- Event) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watcher != nil {
		return false
	}
	ctx, cancel := context.WithCancel(ctx)
	w := &watcher{cancel}
	s.watcher = w
	go func() {
		defer cancel()
		select {
		case <-conn.Closed():
		case <-conn.Retired():
		case <-ctx.Done():
		}
		// Several of these may hold at once, so what woke the watcher decides nothing.
		if held := s.free(w); !held || ctx.Err() != nil || wait.Ready(conn.Retired()) {
			return
		}
		select {
		case events <- Event{Server: server, Conn: conn.ID()}:
		case <-ctx.Done():
		}
	}()
	return true
}

// Cancel ends the slot's watcher silently. The slot can be armed again at once.
func (s *Slot) Cancel() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watcher != nil {
		s.watcher.cancel()
		s.watcher = nil
	}
}

// free empties the slot if w still holds it, and reports whether it did.
func (s *Slot) free(w *watcher) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watcher != w {
		return false
	}
	s.watcher = nil
	return true
}
