package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"mcp-agent-proxy/internal/run"
	"mcp-agent-proxy/internal/task"
)

// answerOf is a run's result for people: a string as it is, and any other value as indented JSON.
func answerOf(r *run.Report) string {
	var indented bytes.Buffer
	if answer := r.Answer(); answer != string(r.Result) || json.Indent(&indented, r.Result, "", "  ") != nil {
		return answer
	}
	return indented.String()
}

// remarksOn lists what a run has to say besides its result, with its error last.
func remarksOn(r *run.Report) (lines []string) {
	for _, note := range r.Notes {
		lines = append(lines, "note: "+note)
	}
	for _, fault := range r.CheckpointErrors {
		lines = append(lines, "not journalled: "+fault)
	}
	for _, b := range r.Branches {
		lines = append(lines, fmt.Sprintf("branch %s (%s)", b.Name, oneLine(b.Label, 80)), indent(b.Diffstat))
		if b.Apply != "" { // none if nothing could be committed
			lines = append(lines, "  to apply it: "+b.Apply)
		}
	}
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

// tally says in one line how a run stands and what it took.
func tally(r *run.Report) string {
	parts := []string{string(r.Status), duration(time.Duration(r.DurationMS) * time.Millisecond)}
	if r.AgentReport != nil {
		parts = append(parts, counted(int64(r.StepCount), "step"))
	}
	if r.WorkflowReport != nil {
		for _, status := range slices.Sorted(maps.Keys(r.Tasks)) {
			parts = append(parts, counted(int64(r.Tasks[status]), "task")+" "+string(status))
		}
	}
	return strings.Join(append(parts, counted(r.Usage.Total(), "token")), " · ")
}

// describeStep shows one step, whole or with each part on one line.
func describeStep(number int, step task.Step, whole bool) string {
	lines := []string{fmt.Sprintf("Step %d (%s)", number, duration(time.Duration(step.DurationMS)*time.Millisecond))}
	for _, part := range [][2]string{{"thought", step.Thought}, {"action", step.Action}, {"observation", step.Observation}} {
		switch name, text := part[0], part[1]; {
		case text == "":
		case whole:
			lines = append(lines, "  "+name+":", indent(indent(text)))
		default:
			lines = append(lines, "  "+name+": "+oneLine(text, 140))
		}
	}
	return strings.Join(lines, "\n")
}

func indent(text string) string {
	return "  " + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n  ")
}

func counted(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// duration rounds d to what a reader cares about.
func duration(d time.Duration) string {
	switch {
	case d >= time.Minute:
		return d.Round(time.Second).String()
	case d >= time.Second:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Millisecond).String()
}
