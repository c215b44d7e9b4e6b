package main

import (
	"context"
	"net/http"

	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/metrics"
	"mcp-agent-proxy/internal/web"
	"mcp-agent-proxy/proxy"
	"mcp-agent-proxy/upstream"
)

// mountPage adds the status page. fleet is nil in a process that starts no servers.
func (s *system) mountPage(mux *http.ServeMux, guard proxy.GuardOptions, fleet *upstream.Fleet) {
	api := web.API{
		Engine: s.engine, Store: s.store, Fleet: fleet, Workspace: s.cfg.Workspace, Version: version(), Redact: s.cfg.Redact,
		BrokenEdit: s.editFault,
		Caller: func(r *http.Request) grant.Caller {
			who := proxy.CallerOf(r)
			// Whoever has the generated token can read the state directory, and so the store.
			who.Terminal = who.Name == "" && !guard.NoAuth
			return who
		},
	}
	mux.Handle("/api/", s.proxy.Guard(guard, api.Handler()))
	mux.Handle("/", s.proxy.Guard(proxy.GuardOptions{Addr: guard.Addr, NoAuth: true}, web.Page()))
}

// mountMetrics adds the metrics and the probes.
func (s *system) mountMetrics(mux *http.ServeMux, guard proxy.GuardOptions) {
	figures := metrics.Handler(metrics.Sources{Calls: s.calls, Servers: s.fleet.Status, Runs: s.engine.Metrics, Version: version()})
	mux.Handle("GET /metrics", s.proxy.Guard(guard, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !proxy.CallerOf(r).May("fleet_status", false, nil) {
			http.Error(w, `this token may not read metrics; add "fleet_status" to its allowedTools`, http.StatusForbidden)
			return
		}
		figures.ServeHTTP(w, r)
	})))

	started := make(chan struct{})
	s.spawn(func(ctx context.Context) {
		if s.fleet.Wait(ctx) == nil {
			close(started)
		}
	})
	mux.HandleFunc("GET /healthz", metrics.Healthy)
	mux.HandleFunc("GET /readyz", metrics.Ready(started, s.store.Ping))
}
