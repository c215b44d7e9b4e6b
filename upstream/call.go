package upstream

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"sync/atomic"
	"time"

	"mcp-agent-proxy/internal/wire"
)

const (
	// lingerTime is how long a call that was given up excuses its server's silence.
	lingerTime = 30 * time.Second
	// crowd is the number of calls in flight at which more are likely to follow at once.
	crowd = 2
)

// A call is one request in flight.
type call struct {
	id      int64
	caller  Caller // nil for a run's, and for our own
	ours    bool   // part of the conn's upkeep, on nobody's behalf
	token   raw    // the caller's progress token
	schema  raw    // the tool's, for mirrored headers
	acked   func(params raw)
	settled chan outcome
	offset  atomic.Int64 // where the request ends in the transport's output
	hangUp  func()       // set by a transport that holds a response open

	sent    time.Time
	crowded bool      // several others were in flight then
	givenUp time.Time // guarded by conn.mu, as is expired
	expired bool
}

type outcome struct {
	result raw
	err    error
}

func (c *conn) newCall() *call {
	k := &call{id: c.s.lastID.Add(1), settled: make(chan outcome, 1)}
	k.offset.Store(math.MaxInt64)
	return k
}

func (k *call) wireID() raw { return strconv.AppendInt(nil, k.id, 10) }

// begin sends a request. Its outcome will come on k.settled, exactly once.
func (c *conn) begin(k *call, method string, params raw) {
	k.sent = time.Now()
	c.mu.Lock()
	cause := c.cause
	if cause == nil {
		c.calls[k.id], k.crowded = k, len(c.calls) >= crowd
	}
	c.mu.Unlock()
	if cause != nil {
		k.settled <- outcome{err: undelivered(cause)}
		return
	}
	c.t.start(k, wire.Message{ID: k.wireID(), Method: method, Params: params})
}

// settle ends a call, and reports whether it was still on the books.
func (c *conn) settle(id int64, result raw, err error) bool {
	k := c.take(id)
	if k != nil {
		k.settled <- outcome{result, err}
	}
	return k != nil
}

func (c *conn) take(id int64) *call {
	c.mu.Lock()
	defer c.mu.Unlock()
	k := c.calls[id]
	delete(c.calls, id)
	return k
}

func (c *conn) find(id int64) *call {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.calls[id]
}

// inFlight returns the calls on someone's behalf that pass a test, which runs under the lock.
func (c *conn) inFlight(test func(*call) bool) (calls []*call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, k := range c.calls {
		if !k.ours && test(k) {
			calls = append(calls, k)
		}
	}
	return calls
}

// await waits for a forwarded call, for at most the server's callTimeout.
func (c *conn) await(ctx context.Context, k *call) (raw, error) {
	limit := c.s.callTimeout()
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case o := <-k.settled:
		return o.result, o.err
	case <-ctx.Done():
		c.giveUp(k, false)
		return nil, ctx.Err()
	case <-timer.C:
		c.giveUp(k, true)
		return nil, unknownOutcome(fmt.Errorf("%w after %v; to wait longer, set mcpServers.%s.callTimeout", ErrTimeout, limit, c.s.name)).forGood()
	}
}

// giveUp cancels a call. It stays on the books for a while, so that the server is not taken for frozen.
func (c *conn) giveUp(k *call, expired bool) {
	c.mu.Lock()
	k.givenUp, k.expired = time.Now(), expired
	pending := c.calls[k.id] != nil
	c.mu.Unlock()
	if pending {
		time.AfterFunc(lingerTime, func() {
			c.noteStray(k)
			c.take(k.id)
		})
		c.spawn(func() { c.sendCancel(k) })
	}
}

func (c *conn) sendCancel(k *call) {
	if k.hangUp != nil {
		defer k.hangUp()
	}
	if k.hangUp == nil || !c.agreed.Load().modern { // on modern HTTP, hanging up says it
		c.notify(c.ctx, wire.NotifyCancelled, wire.Object(wire.With("requestId", k.wireID())))
	}
}

// request makes a request of our own. The server is not told if ctx ends: some
// fail on the cancellation of a request that they have never heard of.
func (c *conn) request(ctx context.Context, method string, params raw) (raw, error) {
	k := c.open(method, params)
	defer c.forget(k)
	select {
	case o := <-k.settled:
		return o.result, o.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// open begins a request of our own.
func (c *conn) open(method string, params raw) *call {
	k := c.newCall()
	k.ours = true
	if method == wire.MethodDiscover || c.agreed.Load().modern {
		params = wire.Set(params, "_meta", c.s.f.ownMeta)
	}
	c.begin(k, method, params)
	return k
}

func (c *conn) forget(k *call) {
	if c.take(k.id) != nil && k.hangUp != nil {
		k.hangUp()
	}
}
