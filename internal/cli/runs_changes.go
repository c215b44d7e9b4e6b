package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"mcp-agent-proxy/internal/app"
	"mcp-agent-proxy/internal/changes"
	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/internal/task"
)

const maxDiffBytes = 64 << 20

func runsDiffCommand(c *cli) *cobra.Command {
	o := report.DiffOptions{MaxBytes: maxDiffBytes}
	cmd := &cobra.Command{
		Use:   "diff RUN_ID",
		Short: "Show what a run changed, as a patch",
		Long: `Show what a run changed, as a patch: in the workspace, and on the branches to apply.

Secrets are masked. Paths start at the run's workspace.`,
		Example: `  mcp-agent-proxy runs diff RUN_ID
  mcp-agent-proxy runs diff RUN_ID --path src`,
		Args:              oneRunID,
		ValidArgsFunction: firstArg(c.completeRuns(anyRun)),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Path = cleanPath(o.Path)
			return c.withApp(func(a *app.App) error {
				files, err := a.Engine.Reports.Diff(cmd.Context(), terminal, args[0], o)
				switch {
				case err != nil:
					return err
				case c.json:
					return printJSON(files)
				case len(files) == 0:
					c.stderr.printf("There are no changes to show.")
				}
				return printDiff(files)
			})
		},
	}
	cmd.Flags().StringVar(&o.Path, "path", "", "show only this file or folder, by its `PATH` from the workspace")
	cmd.Flags().StringVar(&o.Branch, "branch", "", "show only the run's branch of this `NAME`")
	return cmd
}

// printDiff keeps the bytes of the patches unless they go to a terminal, so that a saved patch still applies.
func printDiff(files []task.FileDiff) error {
	shown := func(text string) string { return text }
	if term.IsTerminal(int(os.Stdout.Fd())) {
		shown = printable
	}
	branch := ""
	for _, file := range files {
		text := file.Patch
		if file.Omitted != "" {
			text = fmt.Sprintf("# %q is not shown: %s\n", file.Path, file.Omitted)
		}
		if file.Branch != branch {
			branch = file.Branch
			text = "# on the branch " + branch + "\n" + text
		}
		if _, err := fmt.Print(shown(text)); err != nil {
			return err
		}
	}
	return nil
}

func runsUndoCommand(c *cli) *cobra.Command {
	var except []string
	cmd := &cobra.Command{
		Use:   "undo RUN_ID",
		Short: "Put back the files that a run changed",
		Long: `Put back the files that a run changed, or that 'runs apply' changed for it.

If one of them has been edited since, it is named, and nothing is changed.`,
		Example: `  mcp-agent-proxy runs undo RUN_ID
  mcp-agent-proxy runs undo RUN_ID --except src/main.go`,
		Args:              oneRunID,
		ValidArgsFunction: firstArg(c.completeRuns(hasEnded)),
		RunE: func(cmd *cobra.Command, args []string) error {
			for i := range except {
				except[i] = cleanPath(except[i])
			}
			return c.withApp(func(a *app.App) error {
				done, err := a.Engine.Undo(cmd.Context(), terminal, args[0], except)
				if errors.As(err, new(*changes.Refusal)) {
					return fmt.Errorf("%w\nTo undo the rest, name each of these with --except PATH", err)
				}
				if err != nil {
					return err
				}
				return c.printWritten(done, "Put back", "There is nothing to undo.")
			})
		},
	}
	cmd.Flags().StringArrayVar(&except, "except", nil, "leave this file or folder as it is, by its `PATH` from the workspace (repeatable)")
	return cmd
}

func runsApplyCommand(c *cli) *cobra.Command {
	var branch string
	var redo bool
	cmd := &cobra.Command{
		Use:   "apply RUN_ID",
		Short: "Merge a run's branch into your files",
		Long: `Merge a run's branch into your files, keeping your uncommitted edits.

On a conflict nothing is changed. Nothing is staged or committed, and 'runs undo' takes it back.
For a run that worked in the workspace itself, it redoes what 'runs undo' took back.
If such a run has branches too, that takes --redo.`,
		Example: `  mcp-agent-proxy runs apply RUN_ID
  mcp-agent-proxy runs apply RUN_ID --branch NAME`,
		Args:              oneRunID,
		ValidArgsFunction: firstArg(c.completeRuns(hasEnded)),
		RunE: func(cmd *cobra.Command, args []string) error {
			if redo && branch != "" {
				return usagef("--redo merges no branch; give --redo or --branch")
			}
			return c.withApp(func(a *app.App) (err error) {
				var done []task.Change
				if redo {
					done, err = a.Engine.Redo(cmd.Context(), terminal, args[0])
				} else {
					done, err = a.Engine.ApplyBranch(cmd.Context(), terminal, args[0], branch)
				}
				if errors.As(err, new(*changes.Refusal)) {
					return fmt.Errorf("%w\nSet your edits to these aside, and try again. To see the run's: %s", err, c.commandLine("runs", "diff", args[0]))
				}
				if err != nil {
					return err
				}
				return c.printWritten(done, "Changed", "There is nothing left to apply.")
			})
		},
	}
	cmd.Flags().StringVar(&branch, "branch", "", "apply the run's branch of this `NAME`, not the one that its result leads with")
	cmd.Flags().BoolVar(&redo, "redo", false, "merge no branch, but redo the run's changes in the workspace that 'runs undo' took back")
	return cmd
}

func cleanPath(name string) string { return path.Clean(filepath.ToSlash(cmp.Or(name, "."))) }

// printWritten says which files a command has written, or else prints none.
func (c *cli) printWritten(files []task.Change, verb, none string) error {
	switch {
	case c.json:
		return printJSON(struct {
			Changes []task.Change `json:"changes"`
		}{append([]task.Change{}, files...)})
	case len(files) == 0:
		return printText(none)
	}
	return printText(describeChanges(verb, files))
}

// describeChanges lists files under a heading that begins with verb.
func describeChanges(verb string, files []task.Change) string {
	const most = 100
	lines := []string{verb + " " + task.Count(len(files), "file") + ":"}
	for _, file := range files[:min(len(files), most)] {
		if oneLine(file.Path, len(file.Path)) != file.Path { // or it would read as another file's
			file.Path = strconv.Quote(file.Path)
		}
		lines = append(lines, file.String())
	}
	if len(files) > most {
		lines = append(lines, fmt.Sprintf("and %d more, which --json lists", len(files)-most))
	}
	return strings.Join(lines, "\n  ")
}

// changeRemarks lists a run's changed files and its branches, the one to apply first.
func (c *cli) changeRemarks(r *report.Report) (lines []string) {
	if len(r.Changes) > 0 {
		lines = append(lines, describeChanges("changed", r.Changes), "  to see them: "+c.commandLine("runs", "diff", r.RunID))
	}
	for i, b := range r.Branches {
		title := fmt.Sprintf("branch %s (%s)", b.Name, oneLine(b.Label, 80))
		if b.PartOf != "" {
			lines = append(lines, title+" is part of "+b.PartOf)
			continue
		}
		lines = append(lines, title, indent(b.Diffstat))
		if args := r.ApplyArgs(i); args != nil {
			lines = append(lines, "  to apply it: "+c.commandLine(args...))
		}
	}
	return lines
}
