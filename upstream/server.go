package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/wait"
)

const (
	defaultStartupTimeout = 30 * time.Second
	defaultCallTimeout    = 30 * time.Minute
	// outagePatience is how long into an outage calls wait through failed starts. Later, each waits for one.
	outagePatience = 10 * time.Second
	// maxNoise bounds the lines of one server's output that are logged in a second.
	maxNoise = 200
)

// A server is one entry of the config, for as long as the way to start it stays the same.
type server struct {
	f       *Fleet
	name    string
	born    *config.Config // the config that it came with
	environ []string
	launch  string // a digest of all that a restart would be needed to change
	since   time.Time
	cached  bool // it began with an offer
	log     *zap.Logger

	ctx     context.Context // ends when it is removed or replaced
	stop    context.CancelFunc
	conns   sync.WaitGroup
	tried   chan struct{} // closed when the first start has succeeded or failed
	stopped chan struct{} // closed when nothing of it is left
	wanted  chan struct{} // a call is waiting for it

	spec   atomic.Pointer[config.Server]
	conn   atomic.Pointer[conn] // the latest that was ready
	latest atomic.Pointer[conn] // ready or not
	offer  atomic.Pointer[offer]
	lastID atomic.Int64 // of all its conns, so that late news of one's call fits no call of the next

	cacheMu sync.Mutex // orders changes of offer, and guards saved
	saved   *offer     // what the cache holds

	// mu guards the fields below. No other lock is taken under it.
	mu        sync.Mutex
	changed   chan struct{} // closed and replaced by change
	state     string
	restarts  int
	refusals  int // counts the failed starts, and the times that a start was not even tried
	lastErr   error
	downSince time.Time // zero if it has never been ready
	noiseFrom time.Time
	noisy     int // lines since then
}

func (s *server) settings() *config.Server { return s.spec.Load() }

func (s *server) startupTimeout() time.Duration {
	return cmp.Or(s.settings().StartupTimeout, defaultStartupTimeout)
}

func (s *server) callTimeout() time.Duration {
	return cmp.Or(s.settings().CallTimeout, defaultCallTimeout)
}

func (s *server) isDisabled() bool { return s.settings().Disabled || s.settings().Problem != "" }

// redact also masks the secrets that an edit has taken out of the config since.
func (s *server) redact(text string) string {
	if now := s.f.config.Load(); now != s.born {
		text = now.Redact(text)
	}
	return s.born.Redact(text)
}

func (s *server) debug(what string, err error) {
	if entry := s.log.Check(zap.DebugLevel, what); entry != nil {
		entry.Write(zap.String("error", s.redact(fmt.Sprint(err))))
	}
}

// noise logs a line of the server's output, unless there is a flood of them.
func (s *server) noise(what string, line []byte) {
	s.mu.Lock()
	if time.Since(s.noiseFrom) >= time.Second {
		s.noiseFrom, s.noisy = time.Now(), 0
	}
	s.noisy++
	count := s.noisy
	s.mu.Unlock()
	if count == maxNoise+1 {
		s.log.Info("too much output; the rest of this second's is not logged")
	} else if count <= maxNoise && s.log.Core().Enabled(zap.InfoLevel) {
		s.log.Info(what, zap.String("line", s.quote(line)))
	}
}

// change edits the state, and tells all who wait on it.
func (s *server) change(edit func()) {
	s.mu.Lock()
	edit()
	close(s.changed)
	s.changed = make(chan struct{})
	s.mu.Unlock()
	s.f.emit(Change{Kind: StatusChanged})
}

func (s *server) status() Status {
	s.mu.Lock()
	status := Status{Name: s.name, State: s.state, Restarts: s.restarts, Warnings: s.offer.Load().warnings()}
	err := s.lastErr
	s.mu.Unlock()
	if status.State == Ready && !s.conn.Load().isOpen() {
		status.State = Restarting
	}
	if c := s.latest.Load(); c.isOpen() {
		if t, ok := c.t.(*stdio); ok {
			status.PID = t.process.Pid()
		}
	}
	if err != nil {
		status.LastError = s.redact(err.Error())
	}
	if a, ok := errors.AsType[*advised](err); ok {
		status.Next = a.next
	}
	for i, warning := range status.Warnings {
		status.Warnings[i] = s.quote([]byte(warning))
	}
	return status
}

// ready returns an open conn. It waits for a start, for a bounded time, and cuts the backoff before it short.
func (s *server) ready(ctx context.Context) (*conn, error) {
	if c := s.conn.Load(); c.isOpen() {
		return c, nil
	}
	limit := s.startupTimeout() + outagePatience
	timer := time.NewTimer(min(limit, s.callTimeout()))
	defer timer.Stop()
	for seen, late := -1, false; ; {
		s.mu.Lock()
		changed, state, refusals, err, downSince := s.changed, s.state, s.refusals, s.lastErr, s.downSince
		s.mu.Unlock()
		if seen < 0 {
			seen = refusals
		}
		switch c := s.conn.Load(); {
		case s.ctx.Err() != nil:
			return nil, undelivered(errStopped)
		case c.isOpen():
			return c, nil
		case state == Disabled:
			return nil, undelivered(cmp.Or(err, errors.New("is disabled in the config"))).forGood()
		case refusals > seen && state == NeedsLogin:
			return nil, undelivered(err).forGood()
		case refusals > seen && state != Ready && time.Since(downSince) > outagePatience, late && err != nil:
			return nil, undelivered(fmt.Errorf("is down, and is being restarted: it %v", err)).forGood()
		case late:
			return nil, undelivered(errors.New("is still starting")).forGood()
		}
		wait.Wake(s.wanted)
		select {
		case <-changed:
		case <-s.ctx.Done():
		case <-timer.C:
			late = true
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
