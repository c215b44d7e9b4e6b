package main

import (
	"context"
	"encoding/json"
	"os"
	"os/signal"
	"reflect"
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

// startDaemon is start for a process that stays: it also follows the config, and shows its fleet in the store.
func (s *system) startDaemon() {
	releasePages()
	s.log.Info("starting", zap.String("version", version()), zap.String("config", s.cfg.Path),
		zap.String("workspace", s.cfg.Workspace), zap.Int("servers", len(s.cfg.Servers)))
	s.start()
	s.follow(s.apply)
	s.spawn(s.recordFleet)
}

// spawn runs work until the system closes.
func (s *system) spawn(work func(context.Context)) { s.spawned.Go(func() { work(s.life) }) }

func (s *system) logNotes(cfg *config.Config) {
	for _, note := range cfg.Notes {
		s.log.Warn(note)
	}
}

// follow applies each edit of the config, and keeps the latest one's fault for the status page.
func (s *system) follow(apply func(*config.Config)) {
	s.spawn(func(ctx context.Context) {
		config.Watch(ctx, s.flags, os.Environ(), s.cfg, func(cfg *config.Config) {
			s.brokenEdit.Store("")
			apply(cfg)
		}, func(err error) {
			s.brokenEdit.Store(err.Error())
			s.log.Error("config edit not applied; the running config stays", zap.Error(err))
		})
	})
}

func (s *system) apply(cfg *config.Config) {
	s.stderr.hide(func(text string) string { return cfg.Redact(s.cfg.Redact(text)) })
	s.logNotes(cfg)
	if cfg.Store != s.cfg.Store || !reflect.DeepEqual(cfg.Temporal, s.cfg.Temporal) {
		s.log.Warn(`"store" and "temporal" keep their old values until a restart`)
		kept := *cfg
		kept.Store, kept.Temporal = s.cfg.Store, s.cfg.Temporal
		cfg = &kept
	}
	s.fleet.Apply(cfg)
	s.engine.Apply(cfg)
	s.tools.Apply(cfg)
	s.proxy.Apply(cfg)
	s.log.Info("config reloaded")
}

// recordFleet keeps the store's copy of the fleet's state current, for the status pages of other processes.
func (s *system) recordFleet(ctx context.Context) {
	changed := make(chan struct{}, 1)
	defer s.fleet.Watch(func(change upstream.Change) {
		if change.Kind != upstream.ResourceUpdated && change.Kind != upstream.Logged {
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	})()
	// The pause gathers changes, and keeps the store out of the first handshake's way.
	const gather, retry = 250 * time.Millisecond, 10 * time.Second
	due := time.After(gather)
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-changed:
			if due == nil {
				due = time.After(gather)
			}
		case <-due:
			due = nil
			fleet, err := json.Marshal(s.fleet.Status())
			if err == nil {
				err = s.store.PutProxy(ctx, store.Proxy{Workspace: s.cfg.Workspace, Fleet: fleet})
			}
			if err != nil && !failing && ctx.Err() == nil {
				s.log.Warn("cannot record the fleet's state; forwarding goes on", zap.Error(err))
			}
			if failing = err != nil; failing {
				due = time.After(retry)
			}
		}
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
