package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mcp-agent-proxy/internal/app"
	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/internal/task"
)

// Completions start no server, and on any error offer nothing.

// addShellHelp gives the commands that cobra provides an example each, like our own.
func addShellHelp(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for path, example := range map[string]string{
		"help":                  "mcp-agent-proxy help runs show",
		"completion":            "source <(mcp-agent-proxy completion bash)",
		"completion bash":       "source <(mcp-agent-proxy completion bash)",
		"completion zsh":        "source <(mcp-agent-proxy completion zsh)",
		"completion fish":       "mcp-agent-proxy completion fish | source",
		"completion powershell": "mcp-agent-proxy completion powershell | Out-String | Invoke-Expression",
	} {
		if cmd, _, err := root.Find(strings.Fields(path)); err == nil {
			cmd.Example = "  " + example
		}
	}
}

func completeFlags(cmd *cobra.Command, completions map[string]cobra.CompletionFunc) {
	for name, complete := range completions {
		if err := cmd.RegisterFlagCompletionFunc(name, complete); err != nil {
			panic(err) // the command has no such flag
		}
	}
}

func oneOf(values ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
}

// firstArg completes a command's first argument, and offers nothing after it.
func firstArg(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, typed)
	}
}

// completeFromConfig offers names that the config holds. One that ends in "__" is a server's prefix.
func (c *cli) completeFromConfig(names func(*config.Config) []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) (offers []cobra.Completion, directive cobra.ShellCompDirective) {
		if cfg, err := config.Load(c.flags, c.environ); err == nil {
			offers = slices.DeleteFunc(names(cfg), func(name string) bool { return !strings.HasPrefix(name, typed) || printable(name) != name })
		}
		if len(offers) == 1 && strings.HasSuffix(offers[0], "__") {
			directive = cobra.ShellCompDirectiveNoSpace
		}
		return offers, directive | cobra.ShellCompDirectiveNoFileComp
	}
}

// completeRuns offers the recent runs that match, newest first.
func (c *cli) completeRuns(matches func(report.Summary) bool) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (offers []cobra.Completion, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
		defer cancel()
		_ = c.withApp(func(a *app.App) error {
			runs, err := a.Engine.Reports.List(ctx, terminal, 100)
			for _, r := range runs {
				if matches(r) && strings.HasPrefix(r.ID, typed) {
					offers = append(offers, cobra.CompletionWithDesc(r.ID, string(r.Status)+": "+oneLine(r.Label, 60)))
				}
			}
			return err
		})
		return offers, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}

func anyRun(report.Summary) bool      { return true }
func isRunning(r report.Summary) bool { return r.Status == task.Running }
func hasEnded(r report.Summary) bool  { return !isRunning(r) }

// toolNames lists the proxy's own tools and its servers' prefixes: all that is known without starting them.
func toolNames(cfg *config.Config) []string {
	names := app.OwnToolNames(cfg)
	for _, server := range cfg.Servers {
		if server.Prefix != "" && !server.Disabled {
			names = append(names, config.ToolSpelling(server.Prefix)+"__")
		}
	}
	slices.Sort(names)
	return names
}

func serverNames(cfg *config.Config) []string { return slices.Sorted(maps.Keys(cfg.Servers)) }
