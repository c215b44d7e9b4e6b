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

// streamTime is how long a start waits for the stream of notifications. Some servers send no headers before their first event.
const streamTime = 250 * time.Millisecond

// A session is what a conn has asked its server to remember.
type session struct {
	turn      chan struct{}     // held while it is changed
	following map[string]func() // by URI: how to end the subscription
	level     atomic.Pointer[string]
}

func (c *conn) inTurn(ctx context.Context, change func() error) error {
	select {
	case c.session.turn <- struct{}{}:
		defer func() { <-c.session.turn }()
		return change()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// listen opens the way by which the server announces changes to its lists.
func (c *conn) listen(ctx context.Context) {
	agreed := c.agreed.Load()
	if t, ok := c.t.(*streamable); ok && !agreed.modern {
		tried := make(chan struct{})
		c.spawn(func() { t.listen(sync.OnceFunc(func() { close(tried) })) })
		wait.For(ctx, tried, streamTime)
	}
	var filter []wire.Member
	for _, list := range []string{"tools", "prompts", "resources"} {
		if agreed.modern && agreed.can(list, "listChanged") {
			filter = append(filter, wire.With(list+"ListChanged", raw("true")))
		}
	}
	if filter != nil {
		first, _ := c.subscription(wire.Object(filter...), func() { c.relistAll(coalesceTime) })
		select {
		case <-first:
		case <-time.After(streamTime):
		}
	}
}

// subscription holds a subscriptions/listen open until stop is called, and calls resumed after each gap.
// First tells whether the server took it.
func (c *conn) subscription(filter raw, resumed func()) (first <-chan error, stop func()) {
	ctx, stop := context.WithCancel(c.ctx)
	verdict := make(chan error, 1)
	var once sync.Once
	tell := func(err error) (told bool) {
		once.Do(func() { verdict <- err; told = true })
		return told
	}
	params := wire.Object(wire.With("notifications", filter), wire.With("_meta", c.s.f.ownMeta))
	attempt := func() (again bool) {
		var declined atomic.Bool
		k := c.newCall()
		k.ours, k.acked = true, func(ack raw) {
			declined.Store(string(wire.Edit(wire.Get(ack, "notifications"))) == "{}")
			if declined.Load() {
				tell(wire.Errorf(wire.CodeMethodNotFound, "the server takes no such subscription"))
			} else if !tell(nil) {
				resumed()
			}
		}
		c.begin(k, wire.MethodListen, params)
		select {
		case o := <-k.settled:
			tell(o.err)
			refusal, refused := errors.AsType[*wire.Error](o.err)
			return !declined.Load() && !(refused && refusal.Code == wire.CodeMethodNotFound)
		case <-ctx.Done():
			if c.take(k.id) != nil && c.isOpen() {
				c.sendCancel(k)
			}
			return false
		}
	}
	lost := func() { tell(undelivered(errors.New("lost its connection"))) }
	if !c.spawn(func() { defer lost(); c.persist(ctx, attempt) }) {
		lost()
	}
	return verdict, stop
}

// follow subscribes to a resource, unless that has been done.
func (c *conn) follow(ctx context.Context, uri string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, c.s.startupTimeout(), unknownOutcome(errors.New("did not confirm the subscription")).forGood())
	defer cancel()
	return c.inTurn(ctx, func() (err error) {
		if c.session.following[uri] != nil {
			return nil
		}
		params := wire.Object(wire.With("uri", wire.Quote(uri)))
		stop := func() { c.tidy(wire.MethodUnsubscribe, params) }
		if !c.agreed.Load().modern {
			_, err = c.request(ctx, wire.MethodSubscribe, params)
		} else {
			var first <-chan error
			first, stop = c.subscription(wire.Object(wire.With("resourceSubscriptions", wire.Array([]raw{wire.Quote(uri)}))), func() {})
			select {
			case err = <-first:
			case <-ctx.Done():
				err = context.Cause(ctx)
			}
			if err != nil {
				stop()
			}
		}
		if err == nil {
			c.session.following[uri] = stop
		}
		return err
	})
}

// unfollow ends a subscription, unless a client has asked for it again meanwhile.
func (c *conn) unfollow(uri string) {
	_ = c.inTurn(c.ctx, func() error { // fails only if the conn has ended, and the subscription with it
		if stop := c.session.following[uri]; stop != nil && !c.s.f.subscribed(c.s.name)[uri] {
			delete(c.session.following, uri)
			stop()
		}
		return nil
	})
}

// tidy makes a request whose failure harms no client.
func (c *conn) tidy(method string, params raw) {
	ctx, cancel := context.WithTimeout(c.ctx, tellTimeout)
	defer cancel()
	if _, err := c.request(ctx, method, params); err != nil {
		c.s.debug(method+" failed", err)
	}
}

// logsAt reports whether the server would send messages of a level, as far as it can be told to.
func (c *conn) logsAt(level string) bool {
	now := c.session.level.Load()
	if level == "" || now != nil && wire.Severity(*now) <= wire.Severity(level) {
		return true
	}
	agreed := c.agreed.Load()
	return agreed.modern || !agreed.can("logging")
}

// setLevel gives a legacy session the log level that choose returns.
func (c *conn) setLevel(ctx context.Context, choose func() string) {
	_ = c.inTurn(ctx, func() error { // if ctx ends, nobody waits for the logs
		agreed, level, now := c.agreed.Load(), choose(), c.session.level.Load()
		if level != "" && !agreed.modern && agreed.can("logging") && (now == nil || *now != level) {
			ctx, cancel := context.WithTimeout(ctx, sideListTime) // a busy server still takes it before the next call
			defer cancel()
			if _, err := c.request(ctx, wire.MethodSetLevel, wire.Object(wire.With("level", wire.Quote(level)))); err != nil {
				c.s.debug("could not set the log level", err)
			}
			c.session.level.Store(&level)
		}
		return nil
	})
}

// restore asks of the server what clients have asked of the fleet.
func (c *conn) restore() {
	if !c.logsAt(c.s.f.logLevel()) {
		c.setLevel(c.ctx, c.s.f.logLevel)
	}
	for uri := range c.s.f.subscribed(c.s.name) {
		if err := c.follow(c.ctx, uri); err != nil {
			c.s.debug("could not restore a subscription", err)
		}
		c.unfollow(uri)
	}
}
