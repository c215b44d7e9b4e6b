package report

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"math"

	"mcp-agent-proxy/internal/agent"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/run/record"
	"mcp-agent-proxy/internal/run/script"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

const (
	// LastStep stands for a run's last step, however many it has.
	LastStep = math.MaxInt32
	// maxStepBatch bounds how many steps are in memory at once.
	maxStepBatch = 16
)

// Steps yields a run's steps from first to last, counting from 1. It reads them in growing
// batches, so a caller that stops early has paid for at most twice what it took.
func (rd *Reader) Steps(ctx context.Context, who grant.Caller, id string, first, last int) iter.Seq2[task.Step, error] {
	return func(yield func(task.Step, error) bool) {
		if _, err := rd.Find(ctx, who, id); err != nil {
			yield(task.Step{}, err)
			return
		}
		next := max(first, 1)
		cursor := store.StepCursor{Skip: next - 1}
		for size := 1; next <= last; size = min(2*size, maxStepBatch) {
			count := min(size, last-next+1)
			entries, rest, err := rd.store.StepEntries(ctx, id, cursor, count)
			if err != nil {
				yield(task.Step{}, err)
				return
			}
			// A journal is an agent's or a script's, and each reader skips the other's entries.
			steps := append(agent.Steps(entries), script.Steps(entries)...)
			for _, step := range steps {
				if !yield(step, nil) {
					return
				}
			}
			if len(entries) == 0 {
				return
			}
			next, cursor = next+count, rest
		}
	}
}

// Collect gathers steps into a list that is [] in JSON when it is empty.
func Collect(steps iter.Seq2[task.Step, error]) ([]task.Step, error) {
	all := []task.Step{}
	for step, err := range steps {
		if err != nil {
			return nil, err
		}
		all = append(all, step)
	}
	return all, nil
}

// ReportAt describes a run as it stood after one of its steps, counting from 1. It has the
// steps from first to that one. Unless that is the run's last, its duration is theirs.
func (rd *Reader) ReportAt(ctx context.Context, who grant.Caller, id string, first, step int) (*Report, error) {
	now, err := rd.Report(ctx, who, id, false)
	if err != nil {
		return nil, err
	}
	total := now.Summary.Steps
	if step < 1 || step > total {
		return nil, &spec.RequestError{Err: fmt.Errorf("the run has %d steps, so there is no step %d", total, step)}
	}
	now.Steps, err = Collect(rd.Steps(ctx, who, id, first, step))
	if err != nil || step == total {
		return now, err
	}
	facts, err := record.ReadFacts(ctx, rd.store, id, step)
	if err != nil {
		return nil, err
	}
	usage, err := rd.store.UsageThrough(ctx, id, step)
	if err != nil {
		return nil, err
	}
	usage.Add(facts.Usage)

	r := &Report{
		RunID:            id,
		Status:           task.Running,
		Result:           json.RawMessage("null"),
		Usage:            usage,
		Notes:            []string{},
		CheckpointErrors: []string{},
		Steps:            now.Steps,
		Summary:          now.Summary,
		Workspace:        now.Workspace,
	}
	if now.AgentReport != nil {
		r.AgentReport = &AgentReport{AgentID: now.AgentID, StepCount: step, MemoryHits: facts.MemoryHits, GraphLookups: facts.GraphLookups}
	}
	for _, s := range r.Steps {
		r.DurationMS += s.DurationMS
	}
	return r, nil
}
