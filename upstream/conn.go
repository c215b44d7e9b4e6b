package upstream

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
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

	answers   atomic.Int64  // counts responses: each is a sign of life
	suspect   chan struct{} // asks for a probe now
	wantRoots atomic.Bool   // the server has asked for roots
	hindered  atomic.Bool   // a question that a client could have answered was refused because of the strays
	listers   [listKinds]lister
	session   session

	// mu guards the fields below. No other lock is taken under it.
	mu           sync.Mutex
	calls        map[int64]*call
	strays       []stray
	answered     map[string]*call              // each client's latest, for overtakeTime
	questions    map[string]context.CancelFunc // the server's requests, by wire.Key
	elicitations map[string]Caller             // who was sent to a URL, by elicitationId
	ending       bool                          // spawn starts nothing more
}

func (s *server) newConn() *conn {
	c := &conn{
		id: s.f.conns.Add(1), s: s,
		closed: make(chan struct{}), retired: make(chan struct{}), gone: make(chan struct{}), suspect: make(chan struct{}, 1),
		calls: map[int64]*call{}, answered: map[string]*call{}, questions: map[string]context.CancelFunc{}, elicitations: map[string]Caller{},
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
	c.loseLocked(cause)
}

func (c *conn) loseLocked(cause error) {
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
	onPurpose := wait.Ready(c.retired) || errors.Is(c.cause, errStrays)
	read := c.t.close(onPurpose)
	c.err = c.cause
	if p, ok := c.t.(*stdio); ok && !onPurpose {
		c.err = p.withLastWords(c.cause)
	}
	c.mu.Lock()
	c.ending = true
	c.mu.Unlock()
	c.cancel(c.err)
	c.work.Wait()
	for _, k := range c.inFlight(func(k *call) bool { return k.offset.Load() <= read }) {
		c.noteStray(k) // for a conn that inherits them
	}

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
