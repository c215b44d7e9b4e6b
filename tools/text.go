package tools

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/proc"
	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/task"
)

// listsOf renders the lists of a report that can grow long.
func listsOf(r *report.Report) string {
	var failures, changes, branches, steps, log []string
	if r.WorkflowReport != nil {
		for _, f := range r.Failures {
			text := fmt.Sprintf("%s (%s): %s", f.Label, f.Status, f.Error)
			if f.RunID != "" {
				text += " [run_id " + f.RunID + "]"
			}
			failures = append(failures, text)
		}
		log = r.Log
	}
	for _, change := range r.Changes {
		changes = append(changes, change.String())
	}
	for i, b := range r.Branches {
		text := fmt.Sprintf("%s: %s\n%s", b.Label, b.Name, b.Diffstat)
		if b.PartOf != "" {
			text = fmt.Sprintf("%s: %s, part of %s", b.Label, b.Name, b.PartOf)
		}
		if args := r.ApplyArgs(i); args != nil {
			text += "\nto apply: " + commandLine(r, args...)
		}
		branches = append(branches, text)
	}
	for i, s := range r.Steps {
		steps = append(steps, stepText(i+1, s))
	}
	return paragraphs(section("failures", failures), section("branches", branches), section("changes", changes), section("steps", steps), section("log", log))
}

// footer says how the run stands, and what to do next.
func (p page) footer() string {
	var lines []string
	add := func(name string, values ...string) {
		for _, value := range values {
			if value != "" {
				lines = append(lines, name+": "+value)
			}
		}
	}
	add("error", p.Error)
	add("note", p.Notes...)
	add("checkpoint error", p.CheckpointErrors...)
	add("run_id", p.RunID)
	add("status", string(p.Status))
	add("waiting_for", waitingLines(p.Report)...)
	if p.WorkflowReport != nil {
		add("tasks", tally(p.Tasks))
	}
	if p.Usage.Total() > 0 {
		add("tokens", p.Usage.TokensText())
	}
	if p.Usage != (task.Usage{}) {
		add("cost", p.Usage.CostText())
	}
	add("review", p.Review)
	add("next", p.Next)
	return strings.Join(lines, "\n")
}

// tally reads as "1 of 5 completed, 4 of 5 failed".
func tally(counts map[task.Status]int) string {
	var total int
	for _, n := range counts {
		total += n
	}
	var parts []string
	for _, status := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d of %d %s", counts[status], total, status))
	}
	return strings.Join(parts, ", ")
}

func section(title string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return title + ":\n- " + strings.Join(items, "\n- ")
}

func paragraphs(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(p string) bool { return p == "" }), "\n\n")
}

// nextCall is the call that takes a run further. A model makes it as it is
// written, so it must not be one that is sure to end the same way.
func nextCall(r *report.Report) string {
	resume := fmt.Sprintf(`run_%s {"resume": %q`, r.Summary.Kind, r.RunID)
	switch {
	case len(r.WaitingFor) > 0:
		return nextWhileWaiting(r)
	case r.Status == task.Running:
		return fmt.Sprintf(`get_run {"run_id": %q} waits again`, r.RunID)
	case r.Status == task.Completed || r.Summary.ParentID != "" || r.Refused:
		return ""
	case r.OutOfMoney:
		return fmt.Sprintf(`%s, "max_cost_usd": N} carries on; N is the new total, which was %s`, resume, task.Encode(r.MaxCost))
	case r.Status == task.BudgetExhausted:
		return fmt.Sprintf(`%s, "token_budget": N} carries on; N is the new total, which was %d`, resume, r.Budget)
	case r.Status == task.Degraded:
		return resume + `} tries the failed work again, and reuses the rest`
	case r.Status == task.Failed && r.Summary.Kind == spec.Workflow:
		return resume + `} tries again, and reuses finished work. If the script or its args are at fault, add the mended "script" (or "name") or "args". More rights need a new run`
	}
	return resume + `} carries on, without repeating finished work`
}

func reviewAdvice(r *report.Report) string {
	if len(r.Changes) == 0 || r.Status == task.Running {
		return ""
	}
	advice := "the user can see the changes with `" + commandLine(r, "runs", "diff", r.RunID) + "`"
	if len(r.Branches) > 0 {
		return advice
	}
	return advice + ", and take them back with undo in place of diff"
}

// commandLine is a command about r for the user's terminal.
func commandLine(r *report.Report, args ...string) string {
	return proc.ShellLine(slices.Concat([]string{"mcp-agent-proxy"}, args, r.CommandFlags)...)
}

// waitingLines tell a model what a run waits for.
func waitingLines(r *report.Report) (lines []string) {
	for _, q := range r.WaitingFor {
		lines = append(lines, fmt.Sprintf("%s [question %s]", task.OneLine(q.Text(), 1000), q.ID))
	}
	return lines
}

func nextWhileWaiting(r *report.Report) string {
	return fmt.Sprintf("only the user can answer, never you: in the editor's form, on the status page, or in their own terminal, starting with "+
		"`%s`. Tell them. get_run {\"run_id\": %q} waits again", commandLine(r, "runs", "questions", r.RunID), r.RunID)
}
