package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mcp-agent-proxy/internal/daemon"
)

// stopTimeout is well over the time that a shutdown may take.
const stopTimeout = 30 * time.Second

func stopCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "Stop the background process and every other running proxy, with their servers",
		Long: `Stop the background process and every other proxy that runs with this config, with their servers.

Live runs are interrupted, and can be resumed. An editor that uses serve --shared
stays connected, and its next request starts a new background process.`,
		Example:           `  mcp-agent-proxy stop`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			proxies, err := c.askProxies(cmd.Context(), daemon.Request{Stop: true}, stopTimeout)
			switch {
			case len(proxies) == 0 && err != nil:
				return err
			case len(proxies) == 0:
				return printText(nothingRunning)
			}
			var text strings.Builder
			for _, p := range proxies {
				fmt.Fprintf(&text, "Stopped the process %d (%s).\n", p.Process.PID, p.Process.Kind)
			}
			return errors.Join(printText(text.String()), err)
		},
	}
}
