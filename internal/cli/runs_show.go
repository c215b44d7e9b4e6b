package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mcp-agent-proxy/internal/app"
	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/internal/task"
)

// A shownRun is a run's report, with what only the user at the terminal gets to see.
type shownRun struct {
	*report.Report
	Kind      string           `json:"kind"`
	Label     string           `json:"label"`
	Workspace string           `json:"workspace"`
	Children  []report.Summary `json:"children,omitempty"`

	skipped int // steps before the first of Steps
}

// shownSteps is how many of a run's last steps are read for text. JSON has them all.
const shownSteps = 50

// readRun reads a run with its tasks, and its last steps or all.
func readRun(ctx context.Context, reports *report.Reader, id string, allSteps bool) (r shownRun, err error) {
	if r.Report, err = reports.Report(ctx, terminal, id, false); err != nil {
		return r, err
	}
	if !allSteps {
		r.skipped = max(0, r.Summary.Steps-shownSteps)
	}
	if r.Steps, err = report.Collect(reports.Steps(ctx, terminal, id, r.skipped+1, report.LastStep)); err != nil {
		return r, err
	}
	r.Children, err = reports.Tasks(ctx, terminal, id)
	return r, err
}

func runsShowCommand(c *cli) *cobra.Command {
	var step int
	cmd := &cobra.Command{
		Use:   "show RUN_ID",
		Short: "Show a run's steps, tasks and result",
		Long: `Show a run's steps, tasks and result.

A task's id can be shown in turn. A workflow's steps are its tasks and tool calls, as they ended.
It shows the last 50 steps, or those that lead to --step; --json has them all.`,
		Example: `  mcp-agent-proxy runs show RUN_ID
  mcp-agent-proxy runs show RUN_ID --step 3`,
		Args:              oneRunID,
		ValidArgsFunction: firstArg(c.completeRuns(anyRun)),
		RunE: func(cmd *cobra.Command, args []string) error {
			return c.withApp(func(a *app.App) (err error) {
				var r shownRun
				ctx := cmd.Context()
				if cmd.Flags().Changed("step") {
					if !c.json {
						r.skipped = max(0, step-shownSteps)
					}
					r.Report, err = a.Engine.Reports.ReportAt(ctx, terminal, args[0], r.skipped+1, step)
				} else {
					r, err = readRun(ctx, a.Engine.Reports, args[0], c.json)
				}
				if err != nil {
					return err
				}
				r.Kind = r.Summary.Kind
				r.Label = r.Summary.Label
				r.Workspace = r.Report.Workspace
				if c.json {
					return printJSON(r)
				}
				return printText(r.describe(step, c.runRemarks(r.Report)))
			})
		},
	}
	cmd.Flags().IntVar(&step, "step", 0, "show the run as it stood after step `N`, and that step in full")
	return cmd
}

// describe lays the run out in paragraphs, and shows step number fullStep in full.
func (r shownRun) describe(fullStep int, remarks []string) string {
	status := statusLine(r.Report)
	if r.skipped > 0 && fullStep > 0 && fullStep < r.Summary.Steps { // its duration would need the steps that were not read
		status = fmt.Sprintf("%s · %s · %s", r.Status, task.Count(fullStep, "step"), task.Count(r.Usage.Total(), "token"))
	}
	facts := [][]string{
		{"Run", r.RunID},
		{strings.ToUpper(r.Kind[:1]) + r.Kind[1:], r.Label},
		{"Status", status},
		{"Created", r.Summary.Created.Local().Format(time.DateTime)},
		{"Workspace", cmp.Or(r.Workspace, "none")},
	}
	if r.Summary.ParentID != "" {
		facts = append(facts, []string{"Parent", r.Summary.ParentID})
	}
	paragraphs := []string{table(facts)}
	add := func(lines ...string) {
		if len(lines) > 0 {
			paragraphs = append(paragraphs, strings.Join(lines, "\n"))
		}
	}
	if len(r.Children) > 0 {
		rows := [][]string{{"TASK", "PHASE", "STATUS", "STEPS", "TOKENS", "CACHED", "COST", "LABEL"}}
		for _, c := range r.Children {
			rows = append(rows, []string{c.ID, cmp.Or(oneLine(c.Phase, 24), "-"), c.StatusText(), fmt.Sprint(c.Steps),
				fmt.Sprint(c.Usage.Total()), fmt.Sprint(c.Usage.CachedInputTokens), c.Usage.CostText(), oneLine(c.Label, 50)})
		}
		add(table(rows))
	}
	var steps []string
	if r.skipped > 0 {
		steps = append(steps, fmt.Sprintf("(%s before these; --step %d shows the last of them)", task.Count(r.skipped, "step"), r.skipped))
	}
	for i, step := range r.Steps {
		number := r.skipped + i + 1
		steps = append(steps, describeStep(number, step, number == fullStep))
	}
	add(steps...)
	if r.WorkflowReport != nil && len(r.Log) > 0 {
		add("Log", indent(strings.Join(r.Log, "\n")))
	}
	add(remarks...)
	if answer := r.IndentedAnswer(); answer != "" {
		add("Result", indent(answer))
	}
	return strings.Join(paragraphs, "\n\n")
}

// describeStep shows one step, whole or with each part on one line.
func describeStep(number int, step task.Step, whole bool) string {
	lines := []string{fmt.Sprintf("Step %d (%s)", number, duration(time.Duration(step.DurationMS)*time.Millisecond))}
	for _, part := range [][2]string{{"thought", step.Thought}, {"action", step.Action}, {"observation", step.Observation}} {
		name, text := part[0], part[1]
		switch {
		case text == "":
		case whole:
			lines = append(lines, "  "+name+":", indent(indent(text)))
		default:
			lines = append(lines, "  "+name+": "+oneLine(text, 140))
		}
	}
	return strings.Join(lines, "\n")
}
