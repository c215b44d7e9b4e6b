package cli

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"mcp-agent-proxy/internal/app"
	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/gateway"
	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/workflow"
)

func workflowCommand(c *cli) *cobra.Command {
	var scriptArgs, resume string
	flags := newOptionFlags().withLimits().withRights()
	cmd := &cobra.Command{
		Use:   "workflow FILE|NAME",
		Short: "Run a script of agents and tool calls, and print what it returns",
		Long: `Run a script of agents and tool calls, and print what it returns.

NAME is an entry of the config's workflows, or a script in .claude/workflows.
A FILE of - is standard input.
The script can change nothing unless --allowed-tools or --write-roots says so.
Ctrl-C stops the run, which can be resumed.`,
		Example: `  mcp-agent-proxy workflow review.js --args '{"ref": "main...HEAD"}' --model PROVIDER/NAME
  mcp-agent-proxy workflow fix --write-roots src --allowed-tools @read,command_test
  mcp-agent-proxy workflow edited.js --resume RUN_ID`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: c.completeScript,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 0 && resume == "":
				return usagef("give a script's file, or the name of a saved workflow")
			case slices.Contains(args, "-") && scriptArgs == "-":
				return usagef("the script and --args cannot both come from standard input")
			}
			o, err := flags.options(cmd)
			if err != nil {
				return err
			}
			req := workflowRequest(o, resume)
			if cmd.Flags().Changed("args") {
				req.Args, err = readScriptArgs(cmd.Context(), scriptArgs)
				if err != nil {
					return err
				}
			}
			return c.runToEnd(cmd.Context(), resume, func(ctx context.Context, a *app.App, session *gateway.Session) (string, error) {
				if len(args) > 0 {
					if err := findScript(ctx, a.Config, args[0], &req); err != nil {
						return "", err
					}
				}
				return a.Engine.Start(ctx, session, req)
			})
		},
	}
	cmd.Flags().AddFlagSet(flags.set)
	cmd.Flags().StringVar(&scriptArgs, "args", "", "the script's args: `JSON`, plain text, @FILE, or - for standard input")
	cmd.Flags().StringVar(&resume, "resume", "", "carry on the workflow `RUN_ID`, reusing what it finished; the script may have been edited")
	c.addJSONFlag(cmd)
	completeFlags(cmd, map[string]cobra.CompletionFunc{
		"resume": c.completeRuns(func(r report.Summary) bool { return r.Kind == spec.Workflow && r.Status != task.Running }),
	})
	return cmd
}

// readScriptArgs takes plain words for a string, which scripts for Claude Code often expect.
// What looks like an attempt at JSON must be JSON.
func readScriptArgs(ctx context.Context, value string) (json.RawMessage, error) {
	trimmed := strings.TrimSpace(value)
	if trimmed == "" || value == "-" || json.Valid([]byte(value)) || strings.ContainsAny(trimmed[:1], `@{["'`) {
		return readJSON(ctx, "--args", value)
	}
	return task.Encode(value), nil
}

func workflowRequest(o task.Options, resume string) spec.WorkflowRequest {
	return spec.WorkflowRequest{
		AllowedTools: o.AllowedTools, WriteRoots: o.WriteRoots, TokenBudget: o.TokenBudget, MaxCost: o.MaxCost, WallTimeSecs: o.WallTimeSecs,
		Model: o.Model, Resume: resume,
	}
}

// findScript puts the script that the user named into req. A saved workflow comes
// first, so that a file in a cloned repository cannot take its name and its rights.
func findScript(ctx context.Context, cfg *config.Config, name string, req *spec.WorkflowRequest) (err error) {
	saved := spec.Workflows(cfg)
	switch {
	case slices.Contains(saved, name):
		req.Name = name
		return nil
	case name == "-":
		req.File = "stdin"
		req.Script, err = readText(ctx, name)
	default:
		req.File = name
		req.Script, err = workflow.ReadFile(name, cfg.Limits.MaxScriptBytes)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) && !looksLikeFile(name):
		// It may be a script's meta.name, or spelt in another case. The engine knows those, and suggests a name.
		req.File = ""
		req.Name = name
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return usagef("%q is neither a file nor a saved workflow%s", name, task.Suggest(name, saved))
	case err != nil && ctx.Err() == nil:
		return usageError{err}
	case err == nil && strings.TrimSpace(req.Script) == "":
		return usagef("%s is empty; a script is JavaScript that returns a value", req.File)
	}
	return err
}

func looksLikeFile(name string) bool { return name == "" || strings.ContainsAny(name, `./\`) }

// completeScript offers the saved workflows. Where none fits, the shell offers files.
func (c *cli) completeScript(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	names, _ := c.completeFromConfig(spec.Workflows)(cmd, args, typed)
	return names, cobra.ShellCompDirectiveDefault
}
