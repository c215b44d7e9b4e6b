package cli

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"mcp-agent-proxy/internal/app"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

func runsApprovalsCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:               "approvals",
		Short:             "List the rights that you have approved for always, in every project",
		Example:           "  mcp-agent-proxy runs approvals",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return c.withApp(func(a *app.App) error {
				approvals, err := a.Store.Questions().Approvals(cmd.Context(), nil)
				if err != nil {
					return err
				}
				if len(approvals) == 0 && !c.json {
					return printText("Nothing is approved for always.")
				}
				return printApprovals(c, approvals)
			})
		},
	}
}

func runsRevokeCommand(c *cli) *cobra.Command {
	var everywhere bool
	cmd := &cobra.Command{
		Use:   "revoke [TOOL_OR_PATH...]",
		Short: "Take back rights that you approved for always in this project",
		Long: `Take back rights that you approved for always in this project: those named, or all.

The next run that wants them asks again. A live run keeps what it has; cancel it to stop it.`,
		Example: `  mcp-agent-proxy runs revoke
  mcp-agent-proxy runs revoke shell src`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, names []string) error {
			return c.withApp(func(a *app.App) error {
				workspace := &a.Config.Workspace
				if everywhere {
					workspace = nil
				}
				approvals, err := a.Store.Questions().Approvals(cmd.Context(), workspace)
				if err != nil {
					return err
				}
				if approvals, err = chooseApprovals(approvals, names); err != nil {
					return fmt.Errorf("%w; see what is, and where, with: %s", err, c.commandLine("runs", "approvals"))
				}
				if err := a.Store.Questions().DeleteApprovals(cmd.Context(), approvals); err != nil {
					return err
				}
				c.stderr.printf("Took back %s.", task.Count(len(approvals), "approval"))
				return printApprovals(c, approvals)
			})
		},
	}
	cmd.Flags().BoolVar(&everywhere, "all-projects", false, "take them back in every project")
	return cmd
}

// chooseApprovals returns those with the given names, or all if there are none.
func chooseApprovals(all []store.Approval, names []string) (chosen []store.Approval, err error) {
	if len(all) == 0 {
		return nil, errors.New("nothing is approved for always here")
	}
	if len(names) == 0 {
		return all, nil
	}
	for _, name := range names {
		named := slices.DeleteFunc(slices.Clone(all), func(a store.Approval) bool { return a.Name != path.Clean(name) })
		if len(named) == 0 {
			return nil, fmt.Errorf("%q is not approved for always here", name)
		}
		chosen = append(chosen, named...)
	}
	return chosen, nil
}

func printApprovals(c *cli, approvals []store.Approval) error {
	if c.json {
		return printJSON(append([]store.Approval{}, approvals...))
	}
	rows := [][]string{{"PROJECT", "KIND", "NAME", "APPROVED"}}
	for _, a := range approvals {
		rows = append(rows, []string{a.Workspace, a.Kind, a.Name, a.Given.Local().Format(time.DateTime)})
	}
	return printTable(rows)
}
