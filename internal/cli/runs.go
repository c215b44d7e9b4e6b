package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"mcp-agent-proxy/internal/app"
	"mcp-agent-proxy/internal/gateway"
	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/task"
)

func runsCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "runs",
		Short: "Show, resume, answer, undo and prune the runs of agents and workflows",
		Long: `Show, resume, answer, undo and prune the runs of agents and workflows.

These are the runs of every proxy that shares the store, an editor's too.`,
		Example: "  mcp-agent-proxy runs list",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(runsListCommand(c), runsShowCommand(c), runsResumeCommand(c), runsCancelCommand(c), runsPruneCommand(c))
	cmd.AddCommand(runsDiffCommand(c), runsUndoCommand(c), runsApplyCommand(c))
	cmd.AddCommand(questionCommands(c)...)
	cmd.AddCommand(runsApprovalsCommand(c), runsRevokeCommand(c))
	for _, sub := range cmd.Commands() {
		c.addJSONFlag(sub)
	}
	return cmd
}

func oneRunID(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return usagef("give one run's id; 'mcp-agent-proxy runs list' shows them")
	}
	return nil
}

func runsListCommand(c *cli) *cobra.Command {
	var limit int
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the newest runs",
		Example: `  mcp-agent-proxy runs list
  mcp-agent-proxy runs list --limit 100 --json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkLimit(limit); err != nil {
				return err
			}
			return c.withApp(func(a *app.App) error {
				runs, err := a.Engine.Reports.List(cmd.Context(), terminal, limit+1)
				if len(runs) > limit {
					runs = runs[:limit]
					defer c.stderr.printf("There are older runs; raise --limit.")
				}
				switch {
				case err != nil:
					return err
				case c.json:
					return printJSON(runs)
				case len(runs) == 0:
					return printText("There are no runs yet. 'mcp-agent-proxy agent' or 'workflow' starts one.")
				}
				rows := [][]string{{"RUN", "CREATED", "KIND", "STATUS", "TOKENS", "CACHED", "COST", "LABEL"}}
				for _, r := range runs {
					rows = append(rows, []string{r.ID, r.Created.Local().Format(time.DateTime), r.Kind, r.StatusText(),
						fmt.Sprint(r.Usage.Total()), fmt.Sprint(r.Usage.CachedInputTokens), r.Usage.CostText(), oneLine(r.Label, 50)})
				}
				return printTable(rows)
			})
		},
	}
	cmd.Flags().IntVar(&limit, "limit", 20, "list at most `N` runs")
	return cmd
}

func runsResumeCommand(c *cli) *cobra.Command {
	flags := newOptionFlags().withLimits()
	cmd := &cobra.Command{
		Use:   "resume RUN_ID",
		Short: "Carry on a run from its journal, and print its result",
		Long: `Carry on a run from its journal, and print its result.

What has finished is not done again. The run keeps its workspace and its rights.
To give it a new prompt, script or args, use --resume with agent or workflow.`,
		Example: `  mcp-agent-proxy runs resume RUN_ID
  mcp-agent-proxy runs resume RUN_ID --token-budget 500000`,
		Args:              oneRunID,
		ValidArgsFunction: firstArg(c.completeRuns(func(r report.Summary) bool { return r.Status != task.Running && r.Status != task.Completed })),
		RunE: func(cmd *cobra.Command, args []string) error {
			o, err := flags.options(cmd)
			if err != nil {
				return err
			}
			return c.runToEnd(cmd.Context(), args[0], func(ctx context.Context, a *app.App, session *gateway.Session) (string, error) {
				rep, err := a.Engine.Reports.Report(ctx, terminal, args[0], false)
				switch {
				case err != nil:
					return "", err
				case rep.Summary.Kind == spec.Agent:
					return a.Engine.Start(ctx, session, spec.AgentRequest{Options: o, Resume: args[0]})
				}
				return a.Engine.Start(ctx, session, workflowRequest(o, args[0]))
			})
		},
	}
	cmd.Flags().AddFlagSet(flags.set)
	return cmd
}

func runsCancelCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:               "cancel RUN_ID",
		Short:             "Stop a run, in whichever process it runs; it can be resumed",
		Example:           "  mcp-agent-proxy runs cancel RUN_ID",
		Args:              oneRunID,
		ValidArgsFunction: firstArg(c.completeRuns(isRunning)),
		RunE: func(cmd *cobra.Command, args []string) error {
			return c.withApp(func(a *app.App) error {
				if err := cancelRun(cmd.Context(), a, args[0]); err != nil {
					return err
				}
				rep, err := a.Engine.Reports.Report(cmd.Context(), terminal, args[0], false)
				switch {
				case err != nil:
					return err
				case rep.Status == task.Running:
					return fmt.Errorf("the run has been asked to stop, but its process has not answered; see whether it has with: %s", c.commandLine("runs", "show", args[0]))
				case c.json:
					return printJSON(rep)
				case rep.Status != task.Cancelled:
					return printText("The run had already ended: " + statusLine(rep))
				}
				return printText(statusLine(rep))
			})
		},
	}
}
