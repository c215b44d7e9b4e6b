package run

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"mcp-agent-proxy/internal/agent"
	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/run/record"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/task"
)

// adapters do an agent's thinking: a model's API, or a program of its own.
type adapters struct {
	openModel func(api string, settings model.Settings) model.Model
	acp       func(context.Context, agent.External) task.Completion
}

// runAgent drives an agent, in the workspace or in its worktree.
func runAgent(ctx context.Context, r *activeRun, with adapters) *record.Result {
	work := func(root string) *record.Result { return runAgentAt(ctx, r, with, root) }
	if r.spec.Tree != nil {
		return inWorktree(ctx, r, work)
	}
	return work(r.spec.Workspace)
}

// runAgentAt drives an agent whose files are at root.
func runAgentAt(ctx context.Context, r *activeRun, with adapters, root string) *record.Result {
	own := newAgentResources(r, root)
	defer own.close()
	if err := own.addTools(ctx, r); err != nil {
		return record.Failed(err)
	}
	resumed := len(r.history) > 0
	work := runLoop
	if r.spec.External {
		work = runExternal
	}
	end, err := work(ctx, r, with, own)
	if err != nil {
		return record.Failed(err)
	}
	return windUpAgent(r, own.memory, end, resumed)
}

// windUpAgent turns an agent's ending into its result. memory may be nil.
func windUpAgent(r *activeRun, memory *agentMemory, end task.Completion, resumed bool) *record.Result {
	if end.Status == task.Interrupted {
		r.lease.stop(errPaused)
	}
	if memory != nil && r.lease.mayWindUp(end.Status) {
		memory.remember(end)
	}
	if resumed { // the caller must hear too, not only the model, what an interruption left in doubt
		entries, _ := r.store.Journal(r.lease.grace, r.row.ID) // without it there is nothing to add
		for _, call := range agent.UnknownOutcomes(entries) {
			r.totals.notes.AddUnknownOutcome(call)
		}
	}
	if end.Status == task.BudgetExhausted {
		end.Error += "; " + r.budget.advice(r.budget.stoppedBy())
	}
	return &record.Result{Completion: end}
}

// runLoop runs our own agent loop.
func runLoop(ctx context.Context, r *activeRun, with adapters, own *agentResources) (task.Completion, error) {
	api, settings, err := spec.ModelSettings(r.session.Config(), r.spec.Model)
	if err != nil {
		return task.Completion{}, fmt.Errorf("on %s, %w", r.site.name, err)
	}
	var briefing func(context.Context) (string, error)
	if own.memory != nil {
		briefing = own.memory.briefing
	}
	tools, triedToRun := own.tools, false
	end := agent.Run(ctx, &agent.Spec{
		ID:           r.row.ID,
		Model:        traceModel(ctx, with.openModel(api, settings), settings),
		Options:      r.spec.Options,
		Instructions: tools.Masker().Text(r.spec.Instructions),
		Project:      own.project,
		Setting:      describeFolder(r.spec),
		Memory:       briefing,
		History:      r.takeHistory(),
		Journal:      r.journal,
		Tools:        tools,
		Approve:      tools.Approve,
		Budget:       newMeter(r.budget, r.spec.Model),
		Inbox:        newInbox(r),
		OnRetry:      func(retry task.Retry) { noteRetry(r, retry) },
		OnlyReads: func(tool string, args json.RawMessage) bool {
			return tool == delegateDefinition.Name && delegateOnlyReads(r, tools.List(), args)
		},
		OnUnknownTool: func(name string) { triedToRun = triedToRun || runsPrograms(name) },
		Deadline:      r.lease.clock.deadline,
		Pause:         r.from.pause,
		Progress:      r.progress.step,
		Log:           r.log,
	})
	noteMissingShell(r, tools.List(), triedToRun)
	return end, nil
}

// noteRetry lets reports say that the agent waits for its provider.
func noteRetry(r *activeRun, retry task.Retry) {
	reason := task.OneLine(r.session.Config().Redact(retry.Reason), 300)
	_ = r.store.NoteRetry(r.lease.ctx, r.lease.fence, retry.Until, reason, r.row.Label+": "+reason) // not worth waiting for a store that is down
}

// describeFolder tells an agent where it is. It leaves out a worktree's path, so that
// the agents of a fan-out share a prefix in the provider's cache.
func describeFolder(s *spec.Spec) string {
	if s.Workspace == "" {
		return ""
	}
	lines := []string{"The project is in " + s.Workspace + "."}
	if s.Tree != nil {
		lines = append(lines, describeWorktree(s))
	}
	lines = append(lines, fmt.Sprintf("Relative paths start at %q in the project.", cmp.Or(s.Options.Cwd, ".")))
	switch {
	case s.Grant.Write.Empty():
		lines = append(lines, "You cannot change its files.")
	case s.Grant.Write.HasTree("."):
		lines = append(lines, "Your write scope is all of it.")
	default:
		lines = append(lines, "Your write scope is only these of its paths: "+task.Clip(s.Grant.Write.String(), 4000))
	}
	return strings.Join(lines, " ")
}

// describeWorktree says how an agent's files differ from the checkout's.
func describeWorktree(s *spec.Spec) string {
	text := "You work in a git worktree of it"
	if base := cmp.Or(s.Tree.Base, s.Options.Base); base != "" {
		text += fmt.Sprintf(" that starts at %q", task.Clip(base, 200))
	}
	text += ", on a branch of its own. Files that git ignores were not copied to it."
	if !s.Grant.Write.Empty() {
		text += " Your changes are committed for you when you finish."
	}
	return text + " The file tools, git tools, commands and shell work there, so use relative paths; servers' tools see the checkout."
}
