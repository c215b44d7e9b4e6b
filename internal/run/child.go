package run

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

// findChild returns the child that the request key names. Its Opening is 0 if there is none yet.
func (d *driver) findChild(ctx context.Context, key string) (row store.Run, err error) {
	id := childID(d.row.ID, key)
	err = patiently(ctx, func(ctx context.Context) error {
		row, err = d.store.Run(ctx, id)
		return err
	})
	if errors.Is(err, ErrNotFound) {
		return store.Run{ID: id, Lineage: d.row.Lineage.Child(id)}, nil
	}
	return row, err
}

// childSpec resolves a child's options, and makes the checks that need no wait.
func (d *driver) childSpec(row store.Run, o task.Options) (*spec, error) {
	cfg, above := d.config.Load(), *d.spec
	above.Grant = above.rights(cfg)
	s, err := d.agentSpec(cfg, &above, row.Lineage, o)
	if err != nil {
		return nil, err
	}
	if d.cluster != nil && !s.External { // unlike the admitting proxy, a worker has the keys
		if _, _, err := modelSettings(cfg, s.Model); err != nil {
			return nil, fmt.Errorf("on %s, %w", d.place(), err)
		}
	}
	if s.Options.Cwd != "" && s.Tree == nil {
		if err := d.folder(cfg, s, s.Workspace).CheckCwd(); err != nil {
			return nil, err
		}
	}
	if s.Unchecked {
		err = d.checkNamed(cfg, s, false)
	}
	return s, err
}

// openChild starts the child row, or opens it again to go on from its own journal.
func (d *driver) openChild(ctx context.Context, row store.Run, s *spec) (Job, error) {
	var entries []task.Entry
	if row.Opening > 0 {
		var was *spec
		if err := patiently(ctx, func(ctx context.Context) (err error) {
			was, _, err = d.body(ctx, row)
			return err
		}); err != nil {
			return Job{}, err
		}
		s.Tree, s.TimeUsed = was.Tree, was.TimeUsed
		entries = s.again(row, "")
	}
	row.Kind, row.Owner, row.Label, row.Phase = Agent, d.row.Owner, s.label(), s.Options.Phase
	row.Holder, row.Attempt, row.Budget = d.holder(), d.row.Attempt, s.Options.TokenBudget
	opening := store.Opening{Run: row, Spec: task.Encode(s), Entries: entries, Claims: s.Claims, Parent: d.fence}
	err := d.write(func(ctx context.Context) error { return d.store.Open(ctx, opening) })
	if errors.Is(err, store.ErrRunning) { // by a try whose answer was lost: only this driver opens it
		err = nil
	}
	return Job{ID: row.ID, Kind: Agent, Opening: row.Opening + 1}, err
}

// driveChild drives a child in this process, to its end.
func (d *driver) driveChild(ctx context.Context, job Job, from lead) (*result, error) {
	from.parent = d.fence
	res, err := d.drive(ctx, job, from)
	if res != nil || err != nil {
		return res, err
	}
	// It had ended already, or is another driver's.
	if res, err = d.resultOf(ctx, job.ID); err == nil && res.Status == task.Running {
		return nil, store.ErrFenced
	}
	return res, err
}

// adopt takes a child's work and notes into the run's own.
func (d *driver) adopt(res *result) {
	d.done.add(res.Work)
	d.notes.add(res.Notes...)
	d.checkpointErrors.add(res.CheckpointErrors...)
}

const delegateName = "delegate"

var delegateTool = task.Tool{
	Name: delegateName,
	Description: "Hand a self-contained part of the task to a new agent, and wait for its answer. It sees only the prompt, " +
		"has your tools unless you narrow them, and spends your budget. Worth it when the part needs much reading and has a short answer.",
	InputSchema: json.RawMessage(`{"type":"object","properties":{"prompt":{"type":"string"},` +
		`"role":{"type":"string","description":"scout, planner, reviewer, verifier or builder"},` +
		`"allowed_tools":{"type":"array","items":{"type":"string"}},"write_roots":{"type":"array","items":{"type":"string"}},` +
		`"max_steps":{"type":"integer"},"token_budget":{"type":"integer"}},"required":["prompt"]}`),
	Resumable: true,
}

// delegate runs a child agent on this driver's own goroutine, so it needs no slot,
// worker or claim that its parent could be keeping from it.
func (d *driver) delegate(ctx context.Context, key string, args json.RawMessage) (task.ToolResult, error) {
	row, err := d.findChild(ctx, key)
	if err != nil {
		return task.ToolResult{}, err
	}
	job := Job{ID: row.ID, Kind: Agent, Opening: row.Opening}
	if row.Opening == 0 || row.Status == task.Interrupted || row.Status == task.Cancelled {
		s, err := d.delegateSpec(ctx, row, args)
		if err != nil {
			return task.ToolResult{}, err
		}
		if job, err = d.openChild(ctx, row, s); err != nil {
			return task.ToolResult{}, err
		}
	}
	res, err := d.driveChild(ctx, job, d.lead)
	if errors.Is(err, errPaused) || errors.Is(err, store.ErrFenced) {
		d.stop(err)
	}
	if err != nil {
		return task.ToolResult{}, err
	}
	d.adopt(res)
	d.later(entry(factsKind, facts{Usage: res.Work.Usage}))
	text := res.Text
	if res.Branch != nil {
		text += fmt.Sprintf("\n\nIts changes are on the branch %s:\n%s", res.Branch.Name, res.Branch.Diffstat)
	}
	if res.Status.IsError() {
		return task.ErrorResult("%s", strings.TrimSpace(fmt.Sprintf("The delegate ended %s: %s\n\n%s", res.Status, res.Error, text))), nil
	}
	return task.TextResult(text), nil
}

func (d *driver) delegateSpec(ctx context.Context, row store.Run, args json.RawMessage) (*spec, error) {
	o, err := task.Parse(args)
	if err != nil {
		return nil, err
	}
	o.InheritScope, o.Phase = true, d.spec.Options.Phase
	if o.Base != "" {
		branches, err := d.branches(ctx, row.Lineage.Root())
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(branches, func(b task.Branch) bool { return b.Name == o.Base }) {
			return nil, fmt.Errorf("base %q is not a branch of this run", o.Base)
		}
	}
	return d.childSpec(row, o)
}
