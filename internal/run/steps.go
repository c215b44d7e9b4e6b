package run

import (
	"context"
	"encoding/json"
	"slices"

	"mcp-agent-proxy/internal/agent"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/task"
)

func (r *Report) addJournal(entries []task.Entry, steps bool) {
	if r.AgentReport != nil {
		sum := sumFacts(entries)
		r.MemoryHits, r.GraphLookups = sum.MemoryHits, sum.GraphLookups
	}
	if steps {
		r.Steps = orEmpty(stepsOf(entries))
	}
}

// stepsOf reads the steps in a journal, which is an agent's or a script's.
func stepsOf(entries []task.Entry) []task.Step {
	steps := agent.Steps(entries)
	for _, e := range entries {
		var o outcomeRecord
		if e.Kind == outcomeKind && json.Unmarshal(e.Data, &o) == nil {
			steps = append(steps, o.step())
		}
	}
	return steps
}

// ReportAt describes a run as it stood after one of its steps, counting from 1.
func (e *Engine) ReportAt(ctx context.Context, who grant.Caller, id string, step int) (*Report, error) {
	now, err := e.Report(ctx, who, id, true)
	switch {
	case err != nil:
		return nil, err
	case step < 1 || step > len(now.Steps):
		return nil, refuse("the run has %d steps, so there is no step %d", len(now.Steps), step)
	case step == len(now.Steps):
		return now, nil
	}
	entries, err := e.store.Journal(ctx, id)
	if err != nil {
		return nil, err
	}
	seen := 0
	entries = entries[:slices.IndexFunc(entries, func(e task.Entry) bool {
		seen += len(stepsOf([]task.Entry{e}))
		return seen > step
	})]
	r := &Report{
		RunID: id, Status: task.Running, Result: json.RawMessage("null"), Usage: sumFacts(entries).Usage,
		Notes: []string{}, CheckpointErrors: []string{}, Summary: now.Summary, Workspace: now.Workspace,
	}
	if now.AgentReport != nil {
		r.AgentReport = &AgentReport{AgentID: now.AgentID, StepCount: step}
	}
	r.addJournal(entries, true)
	for _, s := range r.Steps {
		r.DurationMS += s.DurationMS
	}
	return r, nil
}
