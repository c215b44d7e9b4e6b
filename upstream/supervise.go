package upstream

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.uber.org/zap"

	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/liveness"
	"mcp-agent-proxy/upstream/oauth"
)

const (
	// coalesceTime is how long events and change notices gather before they are acted on.
	coalesceTime = 50 * time.Millisecond

	minBackoff = 250 * time.Millisecond
	maxBackoff = 30 * time.Second
	// stableTime is how long a server must stay up for its backoff to begin anew.
	stableTime = time.Minute
	// A waiting call cuts the backoff to demandPause. In a long outage, calls get one start per demandEvery.
	demandPause = 400 * time.Millisecond
	demandEvery = 2 * time.Second
	// loginCheckEvery is how often the token file of a server that needs a login is looked at.
	loginCheckEvery = 2 * time.Second
	// sideListTime is how long a start waits for lists other than the tools.
	sideListTime = 2 * time.Second
)

func newBackoff() backoff.BackOff {
	const jitter = 0.2
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(minBackoff), backoff.WithMultiplier(2), backoff.WithRandomizationFactor(jitter),
		backoff.WithMaxInterval(time.Duration(float64(maxBackoff)/(1+jitter))), backoff.WithMaxElapsedTime(0))
}

// A supervisor is the state of the one goroutine that starts a server, again and again.
type supervisor struct {
	*server
	slot       liveness.Slot
	events     chan liveness.Event
	backoff    backoff.BackOff
	slowStarts int // in a row
	lastDemand time.Time
}

// supervise keeps the server up until it is stopped. It begins once its predecessor is gone, which may hold a port or a lock.
func (s *server) supervise(predecessor <-chan struct{}) {
	defer close(s.stopped)
	defer s.conns.Wait()
	tried := sync.OnceFunc(func() { close(s.tried) })
	defer tried()
	if predecessor != nil {
		<-predecessor
	}
	v := &supervisor{server: s, events: make(chan liveness.Event, 1), backoff: newBackoff()}
	for s.ctx.Err() == nil && !s.isDisabled() {
		login := s.loginStamp()
		c, err := v.start()
		if err == nil {
			began := time.Now()
			v.up(c)
			tried()
			s.save()
			if err = v.attend(c); time.Since(began) >= stableTime {
				v.backoff.Reset()
			}
		}
		if s.ctx.Err() != nil {
			return
		}
		v.down(err, c != nil)
		tried()
		if errors.Is(err, ErrNeedsLogin) {
			v.awaitLogin(login)
		} else if v.pause(); !errors.Is(err, errSessionLost) {
			s.change(func() { s.restarts++ })
		}
	}
}

// start connects, reads the lists, and restores what clients have asked of earlier connections.
func (v *supervisor) start() (*conn, error) {
	limit := v.startupTimeout()
	if v.settings().StartupTimeout == 0 { // a first download may take longer than any one default
		limit <<= min(v.slowStarts, 3)
	}
	ctx, cancel := context.WithTimeoutCause(v.ctx, limit, fmt.Errorf("did not start within %v; if it needs longer, set mcpServers.%s.startupTimeout", limit, v.name))
	defer cancel()
	c, err := v.dial(ctx)
	if err == nil {
		if err = c.prepare(ctx); err != nil {
			c, err = nil, c.abandon(err)
		}
	}
	if v.slowStarts++; ctx.Err() == nil {
		v.slowStarts = 0
	}
	return c, v.withAdvice(err)
}

func (c *conn) prepare(ctx context.Context) error {
	c.s.update(func(o *offer) {
		agreed := c.agreed.Load()
		o.instructions, o.hasResources = agreed.instructions, agreed.can("resources")
	})
	c.inheritStrays(c.s.conn.Load())
	c.listen(ctx)
	rounds := c.relistAll(0)
	select {
	case <-rounds[tools].done:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	side, cancel := context.WithTimeout(ctx, sideListTime)
	defer cancel()
	restored := make(chan struct{})
	c.spawn(func() {
		defer close(restored)
		c.restore()
	})
	if c.s.conn.Load() == nil { // after a crash, the old lists will do, and calls are waiting
		for _, r := range rounds {
			wait.For(side, r.done, sideListTime)
		}
	}
	wait.For(side, restored, sideListTime)
	if !c.isOpen() {
		return c.cause
	}
	c.spawn(func() {
		for _, r := range rounds { // a server that does one thing at a time is silent until then
			<-r.done
		}
		c.probe()
	})
	return nil
}

func (v *supervisor) up(c *conn) {
	v.change(func() {
		v.conn.Store(c)
		v.state = Ready
	})
	v.log.Info("ready", zap.String("protocol", c.agreed.Load().revision), zap.Int("tools", len(v.offer.Load().lists[tools].all())))
	v.slot.Arm(v.ctx, v.name, c, v.events)
	c.spawn(c.restore) // what was asked for while it was starting
}

// attend waits until c is lost, and returns why.
func (v *supervisor) attend(c *conn) error {
	if !awaitLoss(v.ctx, v.events, c.id) {
		return errStopped
	}
	if c.outlastsItself() {
		return c.cause
	}
	<-c.gone
	return c.err
}

// awaitLoss reports whether the watcher of a connection spoke before ctx ended.
// Events about other connections are ignored, and those that come together count as one.
func awaitLoss(ctx context.Context, events <-chan liveness.Event, id uint64) bool {
	var gathered <-chan time.Time
	for {
		select {
		case event := <-events:
			if event.Conn == id && gathered == nil {
				gathered = time.After(coalesceTime)
			}
		case <-gathered:
			return true
		case <-ctx.Done():
			return false
		}
	}
}

func (v *supervisor) down(err error, wasReady bool) {
	wait.Ready(v.wanted) // takes an old signal away; whoever still waits gives a new one
	repeated := false
	v.change(func() {
		repeated = !wasReady && v.lastErr != nil && v.lastErr.Error() == err.Error()
		if v.state = Restarting; errors.Is(err, ErrNeedsLogin) {
			v.state = NeedsLogin
		}
		if v.lastErr = err; wasReady {
			v.downSince = time.Now()
		} else {
			v.refusals++
		}
	})
	if !wasReady {
		v.dropBorrowedOffer()
	}
	if repeated || wasReady && errors.Is(err, errSessionLost) {
		v.debug("down", err)
	} else {
		v.log.Warn("down", zap.String("error", v.redact(err.Error())))
	}
}

// pause waits out the backoff, or less if a call is waiting.
func (v *supervisor) pause() {
	began, pause := time.Now(), v.backoff.NextBackOff()
	for wait.For(v.ctx, v.wanted, pause-time.Since(began)) {
		if time.Since(v.downSince) <= outagePatience || time.Since(v.lastDemand) >= demandEvery {
			wait.Sleep(v.ctx, min(pause, demandPause)-time.Since(began))
			v.lastDemand = time.Now()
			return
		}
		v.change(func() { v.refusals++ })
		if time.Since(began) >= pause {
			return
		}
	}
}

// awaitLogin waits until the stored login differs from an earlier one. Since
// a server may refuse good credentials for a while, a call tries it now and then, too.
func (v *supervisor) awaitLogin(earlier string) {
	for began := time.Now(); v.ctx.Err() == nil; {
		wanted := wait.For(v.ctx, v.wanted, loginCheckEvery)
		if v.loginStamp() != earlier || wanted && time.Since(began) >= maxBackoff {
			return
		}
		if wanted {
			v.change(func() { v.refusals++ })
		}
	}
}

func (s *server) loginStamp() string {
	if s.settings().URL == "" {
		return ""
	}
	info, err := os.Stat(oauth.TokenFile(s.born.StateDir, s.name, *s.settings()))
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.ModTime().UnixNano(), info.Size())
}

// persist repeats an attempt to hold something open, with backoff, for as long as it asks and the conn is open.
func (c *conn) persist(ctx context.Context, attempt func() (again bool)) {
	for pauses := newBackoff(); c.isOpen(); {
		began := time.Now()
		if !attempt() {
			return
		}
		if time.Since(began) >= outagePatience { // gateways end a quiet stream every minute or so
			pauses.Reset()
		}
		if !wait.Sleep(ctx, pauses.NextBackOff()) {
			return
		}
	}
}
