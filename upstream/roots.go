package upstream

import (
	"context"
	"sync/atomic"
	"time"

	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
	"mcp-agent-proxy/upstream/client"
)

const (
	// rootsAskWait is how long a call waits for a server that has been told of new roots to ask for them.
	rootsAskWait = 500 * time.Millisecond
	// rootsAnswerWait is how long it then waits for the client's answer to reach the server.
	rootsAnswerWait = 5 * time.Second
)

// rootsState tracks whether a server has its client's roots. Many ask once, and remember the answer.
type rootsState struct {
	asked   atomic.Bool // the server uses roots
	stale   atomic.Bool // what it has is an earlier session's, or it got no answer
	refresh atomic.Pointer[rootsRefresh]
	turn    chan struct{} // held by the one call that is in update
}

func newRootsState() *rootsState { return &rootsState{turn: make(chan struct{}, 1)} }

// A rootsRefresh is a call that waits for the server to get its client's roots.
type rootsRefresh struct {
	caller   Caller
	asked    chan struct{}
	answered chan struct{}
}

// answer answers roots/list: by the call that waits for that, or else by ask.
func (r *rootsState) answer(ctx context.Context, m wire.Message, ask func() (raw, error)) (result raw, err error) {
	r.asked.Store(true)
	if waiting := r.refresh.Load(); waiting != nil {
		wait.Wake(waiting.asked)
		defer wait.Wake(waiting.answered)
		return waiting.caller.Ask(ctx, m.Method, m.Params)
	}
	result, err = ask()
	r.stale.Store(err != nil)
	return result, err
}

// update has a server whose roots are stale ask for the caller's, before the call that depends on them is sent.
func (r *rootsState) update(ctx context.Context, conn *client.Conn, caller Caller) {
	if !r.stale.Load() {
		return
	}
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return
	}
	if !r.stale.Load() {
		return
	}
	refresh := &rootsRefresh{caller: caller, asked: make(chan struct{}, 1), answered: make(chan struct{}, 1)}
	r.refresh.Store(refresh)
	defer r.refresh.Store(nil)
	refresh.await(ctx, conn)
	r.stale.Store(ctx.Err() != nil) // a silent server or client delays only one call, but a cancelled call proves nothing
}

// await tells the server that its roots have changed, and waits until it has the new ones.
func (r *rootsRefresh) await(ctx context.Context, conn *client.Conn) {
	conn.Notify(wire.NotifyRootsChanged)
	if !wait.For(ctx, r.asked, rootsAskWait) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, rootsAnswerWait)
	defer cancel()
	if wait.For(ctx, r.answered, rootsAnswerWait) {
		conn.Flush(ctx)
	}
}
