package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"mcp-agent-proxy/internal/daemon"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/upstream"
)

// restartTimeout is longer than a server's start may take by default.
const restartTimeout = 5 * time.Minute

func restartCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:   "restart SERVER",
		Short: "Restart a server in every running proxy, and read its tools again",
		Long: `Restart a server in every running proxy, and read its tools again.

Editors stay connected. A call that the server has in flight ends with an unknown outcome.`,
		Example:           `  mcp-agent-proxy restart github`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArg(c.completeFromConfig(serverNames)),
		RunE: func(cmd *cobra.Command, args []string) error {
			proxies, err := c.askProxies(cmd.Context(), daemon.Request{Restart: args[0]}, restartTimeout)
			if len(proxies) == 0 {
				return cmp.Or(err, errors.New("no proxy is running with this config, so there is nothing to restart"))
			}
			return errors.Join(reportRestart(args[0], allServers(proxies)), err)
		},
	}
}

func reportRestart(name string, servers []upstream.Status) error {
	i := slices.IndexFunc(servers, func(s upstream.Status) bool { return s.Name == name })
	if i < 0 {
		var names []string
		for _, s := range servers {
			names = append(names, s.Name)
		}
		return fmt.Errorf("no running proxy has a server %q%s", name, cmp.Or(task.Suggest(name, names), "; 'mcp-agent-proxy status' lists them"))
	}
	s := servers[i]
	switch {
	case s.State == upstream.Disabled:
		return fmt.Errorf("%s is disabled: %s", name, cmp.Or(s.LastError, "'mcp-agent-proxy enable' switches it on"))
	case slices.ContainsFunc(s.Instances, func(instance upstream.InstanceStatus) bool { return instance.State != upstream.Ready }):
		return fmt.Errorf("%s did not start: it %s", name, s.LastError)
	case s.State == upstream.Idle:
		return printText(name + " is stopped, and starts again at its next call.")
	}
	return printText(fmt.Sprintf("Restarted %s: %s.", name, task.Count(s.Tools, "tool")))
}
