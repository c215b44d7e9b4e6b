package cli

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"mcp-agent-proxy/internal/proc"
	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/task"
)

// runRemarks lists what a run has to say besides its result, with its error last.
func (c *cli) runRemarks(r *report.Report) (lines []string) {
	for _, q := range r.WaitingFor {
		lines = append(lines, "waiting for an answer to the question "+q.ID+":", describeQuestion(q.Question), "To answer: "+answerCommands(c, q))
	}
	for _, note := range r.Notes {
		lines = append(lines, "note: "+note)
	}
	for _, message := range r.CheckpointErrors {
		lines = append(lines, "not journalled: "+message)
	}
	lines = append(lines, c.changeRemarks(r)...)
	if r.WorkflowReport != nil {
		for _, f := range r.Failures {
			lines = append(lines, oneLine(fmt.Sprintf("%s: %s: %s", f.Status, f.Label, f.Error), 500))
		}
	}
	if r.Error != "" {
		lines = append(lines, "error: "+r.Error)
	}
	return lines
}

// statusLine gives a run's status, duration and usage in one line.
func statusLine(r *report.Report) string {
	parts := []string{string(r.Status), duration(time.Duration(r.DurationMS) * time.Millisecond)}
	if r.AgentReport != nil {
		parts = append(parts, task.Count(r.StepCount, "step"))
	}
	if r.WorkflowReport != nil {
		for _, status := range slices.Sorted(maps.Keys(r.Tasks)) {
			parts = append(parts, task.Count(r.Tasks[status], "task")+" "+string(status))
		}
	}
	tokens := task.Count(r.Usage.Total(), "token")
	if r.Usage.Estimated {
		tokens = "~" + tokens
	}
	if r.Usage.CachedInputTokens > 0 {
		tokens += " (" + task.Count(r.Usage.CachedInputTokens, "cached token") + ")"
	}
	return strings.Join(append(parts, tokens, "cost "+r.Usage.CostText()), " · ")
}

// printOutcome prints a run's result, and on standard error how it ended and how to go on.
func (c *cli) printOutcome(r *report.Report) (err error) {
	if c.json {
		err = printJSON(r)
	} else {
		if answer := r.IndentedAnswer(); answer != "" {
			err = printText(answer)
		}
		if r.Status == task.Interrupted {
			r.Error = "" // the user knows why
		}
		for _, line := range c.runRemarks(r) {
			c.stderr.printf("%s", line)
		}
	}
	c.stderr.printf("%s", statusLine(r))
	if r.Status == task.Completed || err != nil {
		return err
	}
	c.stderr.printf("%s", nextStep(c, r))
	return errReported
}

func nextStep(c *cli, r *report.Report) string {
	resume := c.commandLine("runs", "resume", r.RunID)
	switch r.Status {
	case task.BudgetExhausted:
		if r.OutOfMoney {
			return "To go on with a larger cap: " + resume + " --max-cost-usd N"
		}
		return "To go on with a larger budget: " + resume + " --token-budget N"
	case task.Failed, task.Degraded:
		again := "To try again, keeping what has finished: " + resume
		if r.Summary.Kind == spec.Workflow { // that command runs the stored script, whatever its file says now
			again += "\nOr with an edited script: " + c.commandLine("workflow", "FILE", "--resume", r.RunID)
		}
		return again
	}
	return "To go on: " + resume
}

// commandLine returns a command that finds the same config, servers and runs as this one.
func (c *cli) commandLine(args ...string) string {
	words := append([]string{os.Args[0]}, args...)
	add := func(flag string, values ...string) {
		for _, value := range values {
			if value != "" {
				words = append(words, flag, value)
			}
		}
	}
	add("--config", c.flags.Config)
	add("--import", c.flags.Imports...)
	add("--state-dir", c.flags.StateDir)
	return proc.ShellLine(words...)
}
