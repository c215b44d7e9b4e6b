package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/serverlog"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wait"
)

const logPollInterval = 200 * time.Millisecond

func logsCommand(c *cli) *cobra.Command {
	var follow bool
	var limit int
	cmd := &cobra.Command{
		Use:   "logs [SERVER]",
		Short: "Show what a server has written lately, and when it started and failed",
		Long: `Show what a server has written lately, and when it started and failed.

Without SERVER it shows all servers, and the background process. It starts nothing.
About the last megabyte of each server's output is kept, with secrets masked.`,
		Example: `  mcp-agent-proxy logs github
  mcp-agent-proxy logs --follow`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArg(c.completeFromConfig(serverNames)),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkLimit(limit); err != nil {
				return err
			}
			places, err := config.Locate(c.flags, c.environ)
			if err != nil {
				return err
			}
			servers := func() []string { return append(serverlog.Servers(places.StateDir), serverlog.Daemon) }
			if len(args) == 1 {
				if err := checkHasLog(c, places.StateDir, args[0]); err != nil {
					return err
				}
				servers = func() []string { return args }
			}
			return printLogs(cmd.Context(), c, serverlog.NewReader(places.StateDir), servers, limit, follow)
		},
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing lines as they come")
	cmd.Flags().IntVar(&limit, "limit", 200, "show the latest `N` lines")
	return cmd
}

// checkHasLog fails for a server that has no log, and is not in the config either.
func checkHasLog(c *cli, stateDir, server string) error {
	known := serverlog.Servers(stateDir)
	if slices.Contains(known, server) {
		return nil
	}
	cfg, err := config.Load(c.flags, c.environ)
	if err != nil {
		return err
	}
	known = append(known, serverNames(cfg)...)
	if slices.Contains(known, server) {
		return nil
	}
	return usagef("there is no server %q%s", server, cmp.Or(task.Suggest(server, known), "; 'mcp-agent-proxy logs' shows all"))
}

func printLogs(ctx context.Context, c *cli, reader *serverlog.Reader, servers func() []string, limit int, follow bool) error {
	lines := reader.Next(servers())
	if len(lines) == 0 && !follow {
		c.stderr.printf("Nothing has been logged yet.")
	}
	lines = lines[max(0, len(lines)-limit):]
	for {
		var text strings.Builder
		for _, line := range lines {
			fmt.Fprintf(&text, "%s %s %s\n", line.Time.Local().Format(time.DateTime), cmp.Or(line.Server, "(daemon)"), line.Text)
		}
		if len(lines) > 0 {
			if err := printText(text.String()); err != nil {
				return err
			}
		}
		if !follow || !wait.Sleep(ctx, logPollInterval) {
			return nil
		}
		lines = reader.Next(servers())
	}
}
