package report

import (
	"context"
	"encoding/json"
	"slices"

	"mcp-agent-proxy/internal/run/record"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

// addDescendants adds the branches and tasks beneath a run.
func addDescendants(ctx context.Context, db *store.Store, r *Report, row store.Run, res *record.Result) error {
	if row.Lineage.Parent() != "" {
		if res.Branch != nil {
			r.Branches = []task.Branch{*res.Branch}
		}
		return nil
	}
	branches, err := Branches(ctx, db, row.ID)
	if err != nil {
		return err
	}
	for _, own := range res.Branches {
		if !slices.ContainsFunc(branches, func(b task.Branch) bool { return b.Name == own.Name }) {
			branches = append(branches, own)
		}
	}
	r.Branches = branches
	if r.WorkflowReport == nil {
		return nil
	}

	r.Branches = orEmpty(branches)
	for i, b := range r.Branches {
		if slices.Contains(res.Unused, b.Name) {
			r.Branches[i].Label += " (from before the resume, and not used since)"
		}
	}
	if r.Tasks != nil {
		return nil
	}
	return addProgress(ctx, db, r.WorkflowReport, row)
}

// addProgress fills in a workflow that has left no result, since it still runs or its process died.
func addProgress(ctx context.Context, db *store.Store, r *WorkflowReport, row store.Run) error {
	counts, err := db.CountChildren(ctx, row.ID)
	if err != nil {
		return err
	}
	r.Tasks = map[task.Status]int{}
	for _, c := range counts {
		if c.Status == task.Running && row.Status != task.Running { // its process has died, and the store cannot be told
			c.Status = row.Status
		}
		if c.Attempt == row.Attempt || c.Status == task.Completed && row.Status == task.Running {
			r.Tasks[c.Status] += c.Count
		}
	}
	events, err := db.NotableEvents(ctx, row.ID)
	for _, stored := range events {
		var event task.Event
		switch {
		case json.Unmarshal(stored.Data, &event) != nil:
		case event.Kind == task.LogEvent:
			r.Log = append(r.Log, event.Message)
		case event.Kind == task.TaskEvent && event.Status.IsError():
			r.Failures = append(r.Failures, task.Failure{Label: event.Label, Status: event.Status, Error: event.Message, RunID: event.RunID})
		}
	}
	return err
}

// Branches lists the work that the top-level run root and the agents beneath it have committed.
func Branches(ctx context.Context, db *store.Store, root string) (all []task.Branch, err error) {
	stored, err := db.Branches(ctx, root)
	for _, data := range stored {
		var b *task.Branch
		if json.Unmarshal(data, &b) == nil && b != nil {
			all = append(all, *b)
		}
	}
	return all, err
}
