package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"mcp-agent-proxy/internal/app"
	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/run"
	"mcp-agent-proxy/internal/task"
)

func runsPruneCommand(c *cli) *cobra.Command {
	var olderThan string
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Delete runs that ended long ago",
		Long: `Delete runs that ended long ago, with their tasks, journals, worktrees and logged calls.

They are erased from the disk, and can no longer be shown, resumed or undone. Work left in a
worktree is first committed to its branch. Their branches that have been applied or merged
are deleted, and the others are listed. Live runs and agents' memory stay.`,
		Example: `  mcp-agent-proxy runs prune
  mcp-agent-proxy runs prune --older-than 12h`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			age, ok := config.ParseAge(olderThan)
			if !ok {
				return usagef("--older-than %q: give an age such as 30d or 12h, or 0 for every run that has ended", olderThan)
			}
			return c.withApp(func(a *app.App) error {
				pruned, err := a.PruneRuns(cmd.Context(), age)
				if c.json && err == nil {
					return printJSON(pruned)
				}
				for _, note := range pruned.Notes {
					c.stderr.printf("note: %s", note)
				}
				deleted := "Deleted " + task.Count(pruned.Runs, "run")
				if err != nil && pruned.Runs > 0 {
					return fmt.Errorf("%s, but: %w", strings.ToLower(deleted), err)
				}
				if err != nil {
					return err
				}
				return printText(deleted + "." + describePrunedBranches(pruned))
			})
		},
	}
	cmd.Flags().StringVar(&olderThan, "older-than", "30d", "delete the runs that ended at least this `AGE` ago; 0 for all")
	return cmd
}

// describePrunedBranches returns lines, each after a line end, on the branches of pruned runs.
func describePrunedBranches(pruned run.Pruned) string {
	lines := []string{""}
	if len(pruned.RemovedBranches) > 0 {
		lines = append(lines, "Deleted these branches, which were applied or merged:", indent(strings.Join(pruned.RemovedBranches, "\n")))
	}
	if len(pruned.KeptBranches) > 0 {
		lines = append(lines, "Kept these branches, which were neither applied nor merged:")
	}
	for _, b := range pruned.KeptBranches {
		lines = append(lines, fmt.Sprintf("  %s (%s), in %s", b.Name, oneLine(b.Label, 80), b.Workspace))
		if b.Apply != "" {
			lines = append(lines, "    to apply it: "+b.Apply)
		}
	}
	return strings.Join(lines, "\n")
}
