package upstream

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"

	"mcp-agent-proxy/internal/wire"
)

// A Holder is one session's use of a fleet, or one task's.
//
// Its other methods are in lookup.go (lists), forward.go (tools), resources.go (prompts and resources) and subscribe.go.
type Holder struct {
	roster  *atomic.Pointer[roster]
	changes *changes
	session *session
	end     func() // ends the session

	task *taskState // nil for the session's own
}

// A taskState is what a task's Holder has of its own.
type taskState struct {
	claim     claim
	exclusive func(server string) bool

	mu      sync.Mutex
	decided map[string]bool // what exclusive said at the first call to each server
}

// Retain keeps the session's instances until one more Release. It reports false if the session has ended already.
func (h *Holder) Retain() bool {
	for {
		n := h.session.holders.Load()
		if n <= 0 {
			return false
		}
		if h.session.holders.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// Release undoes Open or one Retain. The last ends the session.
func (h *Holder) Release() {
	if h.session.holders.Add(-1) == 0 {
		h.end()
	}
}

// ForTask returns a Holder for a task of the session, which lasts until end is called. Of each server for which
// exclusive reports true at the task's first call, it gets an instance that no other task has meanwhile.
func (h *Holder) ForTask(exclusive func(server string) bool) (holder *Holder, end func()) {
	task := &taskState{exclusive: exclusive, decided: map[string]bool{}}
	holder = &Holder{roster: h.roster, changes: h.changes, session: h.session, end: h.end, task: task}
	return holder, func() {
		task.claim.ended.Store(true)
		for _, s := range h.roster.Load().servers {
			s.endTask(&task.claim)
		}
	}
}

// claimOn returns the task's claim if it is to have its own instance of a server, or else nil.
func (t *taskState) claimOn(server string) *claim {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	exclusive, ok := t.decided[server]
	if !ok {
		exclusive = t.exclusive(server)
		t.decided[server] = exclusive
	}
	if !exclusive {
		return nil
	}
	return &t.claim
}

// Capabilities returns the client's, in canonical form.
func (h *Holder) Capabilities() json.RawMessage { return h.session.declared }

// SetPeer says how the client is reached outside its own requests, or with nil that it no longer is.
// Call it again whenever the client has become reachable: servers that asked for roots in vain are then invited to ask again.
func (h *Holder) SetPeer(peer Peer) {
	h.session.mu.Lock()
	h.session.peer = peer
	h.session.mu.Unlock()
	if peer != nil && wire.Get(h.Capabilities(), "roots") != nil {
		h.eachInstance(func(inst *instance) { inst.rootsChanged(true) })
	}
}

// SetLogLevel asks the session's instances, now and after each restart, to log at a level.
func (h *Holder) SetLogLevel(level string) {
	h.session.mu.Lock()
	h.session.logLevel = level
	h.session.mu.Unlock()
	h.eachInstance((*instance).audienceChanged)
}

// RootsChanged tells the session's instances that use roots to ask for them again.
func (h *Holder) RootsChanged() {
	h.eachInstance(func(inst *instance) { inst.rootsChanged(false) })
}

func (h *Holder) eachInstance(do func(*instance)) {
	for _, s := range h.roster.Load().servers {
		for _, inst := range s.instances(h.session) {
			do(inst)
		}
	}
}

// Wait waits until the first start of each instance that the session has, or whose lists it awaits, has succeeded or failed.
// The error is the context's.
func (h *Holder) Wait(ctx context.Context) error {
	return awaitStarts(ctx, func() []*instance { return listingInstances(h.roster.Load().servers, h.session) })
}

// Status describes every server, sorted by name, in the state that the session meets it in.
func (h *Holder) Status() []Status { return h.roster.Load().status(h.Current(), h.session) }
