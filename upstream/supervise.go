package upstream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.uber.org/zap"

	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/liveness"
	"mcp-agent-proxy/upstream/catalog"
	"mcp-agent-proxy/upstream/client"
)

const (
	// stableTime is how long an instance must stay up for its backoff to begin anew.
	stableTime = time.Minute
	// A waiting call cuts the backoff to demandPause. In a long outage, calls get one start per demandEvery.
	demandPause = 400 * time.Millisecond
	demandEvery = 2 * time.Second
	// loginCheckEvery is how often the token file of a server that needs a login is looked at.
	loginCheckEvery = 2 * time.Second
	// sideListTime is how long a start waits for lists other than the tools, and for subscriptions.
	sideListTime = 2 * time.Second
	// earlyExit is how soon after its handshake an exit still counts as a failure to start beside another instance.
	earlyExit = 2 * time.Second
)

// A supervisor is the one goroutine that starts an instance, again and again.
type supervisor struct {
	inst   *instance
	launch *launch

	watcher    liveness.Slot
	events     chan liveness.Event
	backoff    backoff.BackOff
	conns      sync.WaitGroup // the connections that have yet to end
	slowStarts int            // in a row
	lastDemand time.Time
}

func newSupervisor(inst *instance) *supervisor {
	return &supervisor{inst: inst, launch: inst.launch, events: make(chan liveness.Event, 1), backoff: client.NewBackoff()}
}

// run keeps the instance up until it is stopped.
func (v *supervisor) run() {
	inst := v.inst
	defer close(inst.stopped)
	defer v.conns.Wait()
	tried := sync.OnceFunc(func() { close(inst.tried) })
	defer tried()
	for inst.ctx.Err() == nil {
		login := v.launch.loginStamp()
		var uptime time.Duration
		c, err := v.start()
		if err == nil {
			began := time.Now()
			v.up(c)
			tried()
			err = v.watch(c)
			uptime = time.Since(began)
		}
		if inst.ctx.Err() != nil {
			return
		}
		if uptime >= stableTime {
			v.backoff.Reset()
		}
		if uptime < earlyExit {
			err = v.adviseSharing(err, c != nil)
		}
		v.down(err, c != nil)
		tried()
		if errors.Is(err, ErrNeedsLogin) {
			v.awaitLogin(login)
			continue
		}
		v.pause()
		if !errors.Is(err, client.ErrSessionLost) {
			v.launch.restarts.Add(1)
			inst.change(func(s *instanceState) { s.restarts++ })
		}
	}
}

// start connects, reads the lists, and restores what the audience has asked of earlier connections.
func (v *supervisor) start() (*connection, error) {
	listed := v.inst.lists.known.getAny()
	limit := startLimit(v.launch.settings(), listed.Knows(catalog.Tools) && !listed.Borrowed, v.slowStarts)
	tooSlow := fmt.Errorf("did not start within %v; if it needs longer, set mcpServers.%s.startupTimeout", limit, v.launch.name)
	ctx, cancel := context.WithTimeoutCause(v.inst.ctx, limit, tooSlow)
	defer cancel()
	c, err := v.connect(ctx)
	if err == nil {
		if err = v.prepare(ctx, c); err != nil {
			c.conn.Close(err)
			c, err = nil, c.conn.Err()
		}
	}
	v.slowStarts++
	if ctx.Err() == nil {
		v.slowStarts = 0
	}
	return c, err
}

func (v *supervisor) connect(ctx context.Context) (*connection, error) {
	inst := v.inst
	inst.lists.reset()
	h := &handler{audience: inst.audience, tasks: &inst.taskRoutes, roots: newRootsState()}
	h.started = func(pid int) { inst.change(func(s *instanceState) { s.pid = pid }) }
	cfg := v.launch.clientConfig()
	cfg.Capabilities = raw(inst.capabilities)
	cfg.SkipDiscover = inst.lists.snapshot.Load().SkipDiscover
	cfg.Handler = h
	conn, err := client.Dial(ctx, inst.ctx, cfg)
	if err != nil {
		inst.lists.update(func(s *catalog.Snapshot) { s.SkipDiscover = errors.Is(err, client.ErrSkipDiscover) })
		return nil, err
	}
	v.conns.Go(conn.Wait)
	inst.lists.update(func(s *catalog.Snapshot) {
		s.Identity = catalog.Identity{Name: conn.Server.Name, Title: conn.Server.Title}
		s.Instructions = conn.Server.Instructions
		s.MakesTasks = conn.Server.Modern && conn.Server.HasTasks()
		s.HasResources = conn.Server.Can("resources")
		s.SkipDiscover = conn.Server.SkipDiscover
	})
	c := &connection{conn: conn, lists: newListReader(conn, inst.lists), roots: h.roots}
	h.lists.Store(c.lists)
	return c, nil
}

func (v *supervisor) prepare(ctx context.Context, c *connection) error {
	var readings [catalog.Kinds]*reading
	for kind, l := range c.lists.listers {
		readings[kind] = l.request(true)
	}
	select {
	case <-readings[catalog.Tools].done:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, sideListTime)
	defer cancel()
	restored := make(chan struct{})
	c.conn.Go(func(ctx context.Context) {
		defer close(restored)
		v.inst.restore(ctx, c.conn)
	})
	if v.inst.current.Load() == nil { // after a crash, the old lists will do, and calls are waiting
		for _, r := range readings {
			wait.For(ctx, r.done, sideListTime)
		}
	}
	if c.conn.IsOpen() {
		wait.For(ctx, restored, sideListTime)
	}
	if !c.conn.IsOpen() {
		return c.conn.Err()
	}
	c.conn.Go(func(context.Context) {
		for _, r := range readings { // a server that does one thing at a time is silent until then
			<-r.done
		}
		client.Prober{Settings: v.launch.probeSettings, WallClock: v.launch.env.wallClock, Alive: c.lists.retryFailed}.Run(c.conn)
	})
	return nil
}

func (v *supervisor) up(c *connection) {
	v.launch.ready.Add(1)
	v.inst.change(func(s *instanceState) {
		v.inst.current.Store(c)
		s.name = Ready
	})
	state, _ := v.inst.currentState()
	v.launch.log.Info("ready", zap.String("protocol", c.conn.Server.Revision), zap.Int("pid", state.pid))
	v.inst.audienceChanged() // for what was asked while it was starting
	v.inst.rootsChanged(true)
}

// watch waits until c is lost, and returns why.
func (v *supervisor) watch(c *connection) error {
	defer v.launch.ready.Add(-1)
	v.watcher.Arm(v.inst.ctx, v.launch.name, c.conn, v.events)
	c.lists.saves.Store(true)
	v.inst.lists.known.save(v.inst.lists.key)
	if !awaitLoss(v.inst.ctx, v.events, c.conn.ID()) {
		return client.ErrStopped
	}
	return c.conn.Err()
}

// awaitLoss reports whether a connection was reported lost before ctx ended.
// Events about other connections are ignored, and those that come together count as one.
func awaitLoss(ctx context.Context, events <-chan liveness.Event, id uint64) bool {
	var gathered <-chan time.Time
	for {
		select {
		case event := <-events:
			if event.Conn == id && gathered == nil {
				gathered = time.After(debounceTime)
			}
		case <-gathered:
			return true
		case <-ctx.Done():
			return false
		}
	}
}

// adviseSharing adds the likely cure to the error of a program that does not start, or exits at once, while another instance of it runs.
func (v *supervisor) adviseSharing(err error, wasReady bool) error {
	if v.launch.spec.Command == "" || v.launch.ready.Load() == 0 || wasReady && !errors.Is(err, client.ErrExited) {
		return err
	}
	next := fmt.Sprintf(`another instance of it is running; if it cannot run twice, as when it binds a port or locks a file, set "scope": "shared" in mcpServers.%s`, v.launch.name)
	return &client.Advice{Cause: err, Next: next}
}

func (v *supervisor) down(err error, wasReady bool) {
	wait.Ready(v.inst.wanted) // drops an old signal; a call that still waits sends a new one
	v.launch.lastErr.Store(&err)
	before, _ := v.inst.currentState()
	v.inst.change(func(s *instanceState) {
		s.name, s.pid, s.lastErr = Restarting, 0, err
		if errors.Is(err, ErrNeedsLogin) {
			s.name = NeedsLogin
		}
		if wasReady {
			s.downSince = time.Now()
		} else {
			s.failures++
		}
	})
	if !wasReady {
		v.inst.lists.update(func(s *catalog.Snapshot) {
			if s.Borrowed {
				*s = catalog.Snapshot{}
			}
		})
	}
	loggedAlready := !wasReady && before.lastErr != nil && before.lastErr.Error() == err.Error()
	if loggedAlready || wasReady && errors.Is(err, client.ErrSessionLost) {
		v.launch.log.Debug("down", err)
	} else {
		v.launch.log.Warn("down", err)
	}
}

// pause waits out the backoff, or less if a call is waiting.
func (v *supervisor) pause() {
	inst := v.inst
	state, _ := inst.currentState()
	began, pause := time.Now(), v.backoff.NextBackOff()
	if held := v.launch.hold.Left(); held > 0 {
		pause = held
	}
	for wait.For(inst.ctx, inst.wanted, pause-time.Since(began)) {
		if time.Since(state.downSince) <= outageWait || time.Since(v.lastDemand) >= demandEvery {
			wait.Sleep(inst.ctx, min(pause, demandPause)-time.Since(began))
			v.lastDemand = time.Now()
			return
		}
		v.failWaitingCalls()
		if time.Since(began) >= pause {
			return
		}
	}
}

// awaitLogin waits until the stored login differs from an earlier one. Since
// a server may refuse good credentials for a while, a call tries it now and then, too.
func (v *supervisor) awaitLogin(earlier string) {
	began := time.Now()
	for v.inst.ctx.Err() == nil {
		wanted := wait.For(v.inst.ctx, v.inst.wanted, wait.Aligned(loginCheckEvery))
		if v.launch.loginStamp() != earlier || wanted && time.Since(began) >= client.MaxBackoff {
			return
		}
		if wanted {
			v.failWaitingCalls()
		}
	}
}

// failWaitingCalls has the waiting calls fail as they would after a failed start.
func (v *supervisor) failWaitingCalls() {
	v.inst.change(func(s *instanceState) { s.failures++ })
}
