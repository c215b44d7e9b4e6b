package upstream

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
)

const (
	// lingerTime is how long a call that was given up excuses its server's silence.
	lingerTime = 30 * time.Second
	// crowd is the number of calls in flight at which more are likely to follow at once.
	crowd = 2
)

// A transport carries the messages of one conn. It passes what arrives to
// conn.receive, and reports its own end to conn.lose.
type transport interface {
	// start sends a request without waiting. If that fails, it settles the call.
	start(k *call, m wire.Message)
	// tell sends a notification or a response.
	tell(ctx context.Context, m wire.Message) error
	// close ends the transport, and returns an offset past which the server has read nothing.
	close(gently bool) (read int64)
}

// A conn is one connection to a server: one process, or one HTTP session.
type conn struct {
	id uint64
	s  *server
	t  transport

	// What the handshake found. It does not change once the conn is ready.
	agreed atomic.Pointer[agreement]

	closed  chan struct{} // it takes no more requests; cause says why
	retired chan struct{} // closed first, if the end is on purpose
	gone    chan struct{} // every call is settled and every goroutine done; err says why
	cause   error
	err     error           // cause, with the last lines of stderr
	ctx     context.Context // ends when the transport has been closed
	cancel  context.CancelCauseFunc
	work    sync.WaitGroup

	lastID    atomic.Int64
	answers   atomic.Int64  // counts responses: each is a sign of life
	suspect   chan struct{} // asks for a probe now
	wantRoots atomic.Bool   // the server has asked for roots
	listers   [listKinds]lister
	session   session

	// mu guards the fields below. No other lock is taken under it.
	mu           sync.Mutex
	calls        map[int64]*call
	strays       []stray
	questions    map[string]context.CancelFunc // the server's requests, by wire.Key
	elicitations map[string]Caller             // who was sent to a URL, by elicitationId
	ending       bool                          // spawn starts nothing more
}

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

func (s *server) newConn() *conn {
	c := &conn{
		id: s.f.conns.Add(1), s: s,
		closed: make(chan struct{}), retired: make(chan struct{}), gone: make(chan struct{}), suspect: make(chan struct{}, 1),
		calls: map[int64]*call{}, questions: map[string]context.CancelFunc{}, elicitations: map[string]Caller{},
		session: session{turn: make(chan struct{}, 1), following: map[string]func(){}},
	}
	c.agreed.Store(&agreement{})
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	return c
}

func (c *conn) ID() uint64               { return c.id }
func (c *conn) Closed() <-chan struct{}  { return c.closed }
func (c *conn) Retired() <-chan struct{} { return c.retired }

func (c *conn) isOpen() bool { return c != nil && !wait.Ready(c.closed) }

// lose ends the conn. The first cause counts.
func (c *conn) lose(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cause != nil {
		return
	}
	c.cause = cause
	if errors.Is(cause, errStopped) {
		close(c.retired)
	}
	close(c.closed)
}

// outlastsItself reports whether a closed conn lets its calls run to their end.
// Each has a response of its own, which will say whether the server took it.
func (c *conn) outlastsItself() bool {
	_, ownResponses := c.t.(*streamable)
	return ownResponses && (errors.Is(c.cause, errSessionLost) || errors.Is(c.cause, ErrNeedsLogin))
}

// live waits for the conn to end, cleans up, and settles the calls that are left.
func (c *conn) live() {
	select {
	case <-c.closed:
	case <-c.s.ctx.Done():
		c.lose(errStopped)
	}
	if c.outlastsItself() {
		c.drain()
	}
	read := c.t.close(wait.Ready(c.retired))
	c.err = c.cause
	if p, ok := c.t.(*stdio); ok && !wait.Ready(c.retired) {
		c.err = p.withLastWords(c.cause)
	}
	c.mu.Lock()
	c.ending = true
	c.mu.Unlock()
	c.cancel(c.err)
	c.work.Wait()

	c.mu.Lock()
	left := c.calls
	c.calls = nil
	c.mu.Unlock()
	for _, k := range left {
		if k.offset.Load() > read {
			k.settled <- outcome{err: undelivered(c.err)}
		} else {
			k.settled <- outcome{err: unknownOutcome(c.err)}
		}
	}
	close(c.gone)
}

// drain waits until no call is in flight on anyone's behalf.
func (c *conn) drain() {
	for c.s.ctx.Err() == nil {
		calls := c.inFlight(func(k *call) bool { return k.givenUp.IsZero() })
		if len(calls) == 0 {
			return
		}
		wait.Sleep(c.s.ctx, 250*time.Millisecond)
	}
}

// spawn runs work in a goroutine that the conn waits for, unless it has ended. Work must end with c.ctx.
func (c *conn) spawn(work func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.ending {
		c.work.Go(work)
	}
	return !c.ending
}

func (c *conn) newCall() *call {
	k := &call{id: c.lastID.Add(1), settled: make(chan outcome, 1)}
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

// tellTimeout bounds the sending of a message that has no answer.
const tellTimeout = 30 * time.Second

func (c *conn) tell(ctx context.Context, m wire.Message) error {
	ctx, cancel := context.WithTimeout(ctx, tellTimeout)
	defer cancel()
	return c.t.tell(ctx, m)
}

// notify sends a notification. One that is lost is only logged: probes find out whether the server is gone.
func (c *conn) notify(ctx context.Context, method string, params raw) {
	if err := c.tell(ctx, wire.Message{Method: method, Params: params}); err != nil {
		c.s.debug("could not send "+method, err)
	}
}
