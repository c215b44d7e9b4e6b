// Package app wires the product's parts together, applies config edits to them,
// and shuts them down in the right order. It is the only package that imports
// the adapters for models, external agents and Temporal.
//
// An App gets its flags, environment and logger as arguments. It does not read
// the process's own, print, handle signals or exit, so one process can hold several.
// The exception is the OTEL_* variables, which OpenTelemetry's SDK reads for the whole process.
package app

import (
	"context"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/agent/acp"
	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/gateway"
	"mcp-agent-proxy/internal/metrics"
	"mcp-agent-proxy/internal/proc"
	"mcp-agent-proxy/internal/run"
	"mcp-agent-proxy/internal/run/temporal"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/proxy"
	"mcp-agent-proxy/tools"
	"mcp-agent-proxy/upstream"
)

// RunHelper does the work of a helper process, and exits, if the binary was started
// as one: an external agent's relay. Otherwise it returns at once.
func RunHelper() { acp.Init() }

// Options are all that an App takes from its surroundings.
type Options struct {
	Flags   config.Flags
	Environ []string
	Version string
	Log     *zap.Logger
	// SetRedactor is given a function that masks the config's secrets in text. It is
	// called before anything is logged, and again after each config edit.
	SetRedactor func(redact func(string) string)

	// ForWindow makes it the App of an editor's window: servers start at their first
	// use, and a config that does not load is no error, but something to tell the editor.
	ForWindow bool
	// Shared is what it has in common with the other Apps of its process. With nil it has its own.
	Shared *Shared
}

// An App is the product's parts, wired together for one config.
type App struct {
	Config  *config.Config // as it was loaded; edits do not change it
	Store   *store.Store
	Fleet   *upstream.Fleet
	Gateway *gateway.Gateway
	Engine  *run.Engine
	Proxy   *proxy.Proxy

	options Options
	log     *zap.Logger
	cluster *temporal.Cluster // nil without "temporal"
	calls   *metrics.Calls
	shared  *Shared
	access  httpAccess

	reloadError atomic.Pointer[string] // why the latest config edit was not applied

	ctx        context.Context // of the goroutines that Go starts
	cancel     context.CancelFunc
	background sync.WaitGroup
	active     activity // what Unfinished reports
	closeOnce  sync.Once
	closeErr   error
}

// Open loads the config and creates the parts. It starts no server and does not
// touch the store. The caller must Close the App.
func Open(o Options) (*App, error) {
	load := config.Load
	if o.ForWindow {
		load = config.LoadOrBroken
	}
	cfg, err := load(o.Flags, o.Environ)
	if err != nil {
		return nil, proc.ExplainDescriptors(err)
	}
	if err := upstream.CheckLoop(cfg); err != nil {
		return nil, &config.Error{Message: err.Error()}
	}
	o.SetRedactor(cfg.Redact)

	a := &App{
		Config:  cfg,
		Store:   store.New(cfg.Store, cfg.StateDir),
		options: o,
		log:     o.Log,
		calls:   metrics.NewCalls(),
	}
	runs := run.Options{Store: a.Store, OpenModel: openModel, ACP: acp.Run, Log: o.Log}
	if cfg.Temporal != nil {
		a.cluster, err = temporal.New(*cfg.Temporal, o.Log)
		if err != nil {
			return nil, &config.Error{Message: err.Error()}
		}
		runs.Cluster = a.cluster
	}
	a.shared = o.Shared
	if a.shared == nil {
		a.shared = newShared(cfg.StateDir, o.Version, o.Log)
	}
	if cfg.Broken != "" {
		a.reloadError.Store(&cfg.Broken)
		a.log.Error("the config does not load, so there are no servers until it is corrected", zap.String("error", cfg.Broken))
	}
	a.ctx, a.cancel = context.WithCancel(context.Background())
	a.Fleet = upstream.NewFleet(upstream.Options{Pool: a.shared.pool, Lazy: o.ForWindow, Reserved: OwnToolNames, Hidden: gateway.Denies})
	// Our own tools start runs, whose calls come back through the gateway.
	own := &tools.Set{BrokenEdit: a.lastReloadError, CommandFlags: a.commandFlags()}
	a.Gateway = gateway.New(gateway.Options{Fleet: a.Fleet, Config: cfg, Own: own, RunTasks: own.RunTasks, OnCall: a.recordCall})
	runs.Gateway = a.Gateway
	runs.Tracer = a.shared.traces.Tracer
	a.Engine = run.New(runs)
	own.Engine = a.Engine
	a.Proxy = proxy.New(proxy.Options{Gateway: a.Gateway, Budget: a.shared.budget, Log: o.Log, Tracer: a.shared.traces.Tracer, Version: o.Version})
	return a, nil
}

func (a *App) recordCall(call gateway.Record) {
	a.shared.callLog.Record(&call)
	if call.Server != "" && !call.Refused {
		a.calls.Observe(call.Server, call.Tool, call.Took, call.Failed)
	}
}

// OwnToolNames lists the tools that the proxy itself publishes under cfg.
func OwnToolNames(cfg *config.Config) []string {
	return append(tools.Names(cfg), gateway.SearchNames(cfg)...)
}

// StartServers starts the config's servers, and does not wait for them.
func (a *App) StartServers() {
	a.logNotes(a.Config)
	a.Fleet.Apply(a.Config)
}

// StartEveryServer is StartServers that also starts the lazy ones.
func (a *App) StartEveryServer() {
	a.logNotes(a.Config)
	a.Fleet.Apply(withEagerServers(a.Config))
}

func withEagerServers(cfg *config.Config) *config.Config {
	eager := *cfg
	eager.Servers = map[string]config.Server{}
	for name, server := range cfg.Servers {
		server.Start = config.StartEager
		eager.Servers[name] = server
	}
	return &eager
}

// StartService is StartServers for a long-running process. It also applies
// config edits, and keeps the servers' status in the store.
func (a *App) StartService() {
	a.log.Info("starting", zap.String("version", a.options.Version), zap.String("config", a.Config.Path),
		zap.String("workspace", a.Config.Workspace), zap.Int("servers", len(a.Config.Servers)))
	a.StartServers()
	a.watchConfig(a.applyConfig)
	a.Go("the recording of server status", a.recordServerStatus)
}

// Go runs work in a goroutine. Close ends its context and waits for it. Unfinished calls it name.
func (a *App) Go(name string, work func(context.Context)) {
	a.background.Go(func() {
		a.active.track(name, func() { work(a.ctx) })
	})
}

func (a *App) logNotes(cfg *config.Config) {
	for _, note := range cfg.Notes {
		a.log.Warn(note)
	}
}
