package main

import (
	"context"

	"github.com/spf13/cobra"

	"mcp-agent-proxy/internal/config"
)

func (a *app) workerCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "worker",
		Short: "Drive the runs that proxies hand to Temporal",
		Long: `Drive the runs that proxies hand to Temporal.

The config needs "temporal" and a PostgreSQL "store". A worker starts its own
servers and holds the model keys. On SIGTERM it lets each run finish its step,
and leaves the rest to other workers; a second signal stops it at once.`,
		Example:     `  mcp-agent-proxy worker --config /etc/mcp-agent-proxy/config.json --workspace /srv/project`,
		Args:        cobra.NoArgs,
		Annotations: map[string]string{daemon: ""},
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.with(func(sys *system) error { return sys.work(cmd.Context()) })
		},
	}
}

func (s *system) work(ctx context.Context) error {
	if s.cluster == nil {
		return &config.Error{Message: `a worker needs "temporal" and a PostgreSQL "store" in the config; without them, serve drives its own runs`}
	}
	s.startDaemon()
	// A job that this worker took now would wait for its servers, while another could start at once.
	if s.fleet.Wait(ctx) != nil {
		return nil
	}
	return s.cluster.Work(ctx, s.engine, s.cfg.Limits.MaxRuns)
}
