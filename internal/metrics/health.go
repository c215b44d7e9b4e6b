package metrics

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"mcp-agent-proxy/internal/wait"
)

// probeTimeout bounds the wait for the store, which may be far away.
const probeTimeout = 2 * time.Second

// Healthy answers 200 for as long as the process can answer at all.
func Healthy(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

// Ready answers 200 once started is closed, while the store answers ping. A
// server that is down does not count against it, or one broken server would take
// all the others out of service. Probes carry no token, so it gives no details.
func Ready(started <-chan struct{}, ping func(context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !wait.Ready(started) {
			http.Error(w, "servers are starting", http.StatusServiceUnavailable)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), probeTimeout)
		defer cancel()
		if ping(ctx) != nil {
			http.Error(w, "the store is unavailable", http.StatusServiceUnavailable)
			return
		}
		Healthy(w, r)
	}
}
