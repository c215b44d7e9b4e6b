package run

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/run/record"
	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

var delegateDefinition = task.Tool{
	Name: "delegate",
	Description: "Hand a self-contained part of the task to a new agent, and wait for its answer. It sees only the prompt, " +
		"has your tools unless you narrow them, and spends your budget. Worth it when the part needs much reading and has a short answer. " +
		"Those that only read run side by side.",
	InputSchema: json.RawMessage(`{"type":"object","properties":{"prompt":{"type":"string"},` +
		`"role":{"type":"string","description":"scout, planner, reviewer, verifier or builder"},` +
		`"allowed_tools":{"type":"array","items":{"type":"string"}},"write_roots":{"type":"array","items":{"type":"string"}},` +
		`"max_steps":{"type":"integer"},"token_budget":{"type":"integer"}},"required":["prompt"]}`),
	Resumable: true,
}

// delegateTool is the tool by which the agent r starts a child.
func delegateTool(r *activeRun) task.Func {
	return task.Func{
		Tool: delegateDefinition,
		Kind: grant.Inner,
		Call: func(ctx context.Context, args json.RawMessage) (task.ToolResult, error) {
			return delegate(ctx, r, args)
		},
	}
}

// delegateOnlyReads reports whether the child that args ask for could change nothing. Granted are its parent's tools.
func delegateOnlyReads(r *activeRun, granted []task.Tool, args json.RawMessage) bool {
	o, err := parseDelegate(r, args)
	if err != nil {
		return false
	}
	const anyID = "00000000"
	s, err := r.children.Resolve(store.Run{ID: anyID, Lineage: r.row.Lineage.Child(anyID)}, o)
	if err != nil || s.External || !s.Grant.Write.Empty() {
		return false
	}
	// Without a write scope, the file tools and the shell change nothing.
	return !slices.ContainsFunc(granted, func(t task.Tool) bool {
		switch {
		case t.ReadOnly:
			return false
		case t.Server != "":
			return s.Grant.Allows(grant.Tool{Name: t.Name, Kind: grant.Upstream})
		}
		return strings.HasPrefix(t.Name, commandPrefix) && s.Grant.Allows(grant.Tool{Name: t.Name, Kind: grant.Command})
	})
}

func parseDelegate(r *activeRun, args json.RawMessage) (task.Options, error) {
	o, err := task.Parse(args)
	o.InheritScope, o.Phase = true, r.spec.Options.Phase
	return o, err
}

// delegate drives the child within its parent's call, so it needs no slot,
// worker or claim that the parent could be keeping from it.
func delegate(ctx context.Context, r *activeRun, args json.RawMessage) (task.ToolResult, error) {
	child, err := r.children.Find(ctx, task.CallKey(ctx))
	if err != nil {
		return task.ToolResult{}, err
	}
	if child.Opening == 0 || child.Status == task.Interrupted || child.Status == task.Cancelled {
		if child, err = openDelegate(ctx, r, child, args); err != nil {
			return task.ToolResult{}, err
		}
	}
	res, err := r.children.driveHere(ctx, jobOf(child), r.from.pause)
	if errors.Is(err, errPaused) || errors.Is(err, store.ErrFenced) {
		r.lease.stop(err)
	}
	if err != nil {
		return task.ToolResult{}, err
	}
	r.totals.addChild(res)
	r.journal.WriteLater(record.Facts{Usage: res.Work.Usage}.Entry())

	text := res.Text
	if res.Branch != nil {
		text += fmt.Sprintf("\n\nIts changes are on the branch %s:\n%s", res.Branch.Name, res.Branch.Diffstat)
	}
	if res.Status.IsError() {
		return task.ErrorResult("%s", strings.TrimSpace(fmt.Sprintf("The delegate ended %s: %s\n\n%s", res.Status, res.Error, text))), nil
	}
	return task.TextResult(text), nil
}

func openDelegate(ctx context.Context, r *activeRun, child store.Run, args json.RawMessage) (store.Run, error) {
	o, err := parseDelegate(r, args)
	if err != nil {
		return child, err
	}
	if o.Base != "" {
		if o.Base, o.Origin, err = delegateBase(ctx, r, o.Base); err != nil {
			return child, fmt.Errorf("base: %w", err)
		}
	}
	s, err := r.children.Resolve(child, o)
	if err != nil {
		return child, err
	}
	return r.children.Open(ctx, child, s)
}

// delegateBase takes a name for a branch of the run, or else for a git revision.
func delegateBase(ctx context.Context, r *activeRun, name string) (base, origin string, err error) {
	branches, err := report.Branches(ctx, r.store, r.row.Lineage.Root())
	if err != nil {
		return "", "", err
	}
	if i := slices.IndexFunc(branches, func(b task.Branch) bool { return b.Name == name }); i >= 0 {
		return name, branches[i].Base, nil
	}
	repo, err := r.spec.OpenRepo(ctx, r.session.Config())
	if err != nil {
		return "", "", err
	}
	commit, err := repo.Commit(ctx, name)
	return commit, commit, err
}
