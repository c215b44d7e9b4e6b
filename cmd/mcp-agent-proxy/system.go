package main

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/agent/acp"
	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/metrics"
	"mcp-agent-proxy/internal/run"
	"mcp-agent-proxy/internal/run/temporal"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/proxy"
	"mcp-agent-proxy/tools"
	"mcp-agent-proxy/upstream"
)

// exitWithin bounds a shutdown, leaving a margin to the 5 s that the docs promise.
const exitWithin = 4500 * time.Millisecond

// runsStopWithin is the part of that which runs get, to record how far they came.
const runsStopWithin = 2 * time.Second

// A system is the product's parts, wired together for one command.
type system struct {
	*app
	cfg     *config.Config // as it was at the start
	store   *store.Store
	fleet   *upstream.Fleet
	cluster *temporal.Cluster // nil without "temporal"
	engine  *run.Engine
	tools   *tools.Set
	proxy   *proxy.Proxy
	calls   *metrics.Calls

	brokenEdit atomic.Value // a string

	life      context.Context // of the goroutines that spawn starts
	end       context.CancelFunc
	spawned   sync.WaitGroup
	limitOnce sync.Once
	closeOnce sync.Once
}

// open loads the config and makes the parts. It starts no server and does not touch the store.
func (a *app) open() (*system, error) {
	cfg, err := config.Load(a.flags, os.Environ())
	if err != nil {
		return nil, err
	}
	if err := upstream.CheckLoop(cfg); err != nil {
		return nil, &config.Error{Message: err.Error()}
	}
	a.stderr.hide(cfg.Redact)
	// A reader that goes away must fail a write, not kill the process before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	s := &system{app: a, cfg: cfg, store: store.New(cfg.Store, cfg.StateDir), calls: metrics.NewCalls()}
	runs := run.Options{Config: cfg, OpenModel: openModel, ACP: acp.Run, Log: a.log}
	if cfg.Temporal != nil {
		if s.cluster, err = temporal.New(*cfg.Temporal, a.log); err != nil {
			return nil, &config.Error{Message: err.Error()}
		}
		runs.Cluster = s.cluster
	}
	s.life, s.end = context.WithCancel(context.Background())
	s.fleet = upstream.NewFleet(upstream.Options{Log: a.log, Version: version(), Reserved: ownNames, OnCall: s.calls.Observe})
	runs.Store, runs.Fleet = s.store, s.fleet
	s.engine = run.New(runs)
	s.tools = tools.New(s.engine, s.fleet, cfg)
	s.tools.BrokenEdit = s.editFault
	s.proxy = proxy.New(proxy.Options{Fleet: s.fleet, Tools: s.tools, Config: cfg, Log: a.log, Version: version()})
	return s, nil
}

func ownNames(cfg *config.Config) []string {
	return append(tools.Names(cfg), proxy.SearchNames(cfg)...)
}

// with calls do with a system whose servers are not started.
func (a *app) with(do func(*system) error) error {
	sys, err := a.open()
	if err != nil {
		return err
	}
	defer sys.close()
	return do(sys)
}

// start starts the servers, and does not wait for them.
func (s *system) start() {
	s.logNotes(s.cfg)
	s.fleet.Apply(s.cfg)
}

// spawn runs work until the system closes.
func (s *system) spawn(work func(context.Context)) { s.spawned.Go(func() { work(s.life) }) }

func (s *system) logNotes(cfg *config.Config) {
	for _, note := range cfg.Notes {
		s.log.Warn(note)
	}
}

// limitExit starts the clock on a shutdown. Whatever is stuck then is safe to
// abandon: child processes end with this one, and its runs show as interrupted.
func (s *system) limitExit() {
	s.limitOnce.Do(func() { time.AfterFunc(exitWithin, func() { os.Exit(0) }) })
}

// close stops runs before the servers that they use, so that none records the shutdown as a tool's failure.
func (s *system) close() {
	s.closeOnce.Do(func() {
		s.end()
		ctx, cancel := context.WithTimeout(context.Background(), runsStopWithin)
		defer cancel()
		s.engine.Close(ctx)
		s.proxy.Close()
		s.spawned.Wait()
		if s.cluster != nil {
			s.cluster.Close()
		}
		var fleet sync.WaitGroup
		fleet.Go(s.fleet.Close)
		if err := s.store.Close(); err != nil {
			s.log.Warn("cannot record a clean shutdown", zap.Error(err))
		}
		fleet.Wait()
		s.log.Info("stopped")
	})
}
