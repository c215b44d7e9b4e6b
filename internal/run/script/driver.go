package script

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"mcp-agent-proxy/internal/run/record"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/workflow"
)

var (
	errScriptEnded = errors.New("the script has ended")
	errDiverged    = errors.New("the script took another path than its journal, perhaps under other limits; resume the run again, to reuse its finished work")
)

// A driver is the workflow.Driver of one attempt. It answers from the journal
// while that lasts, and then passes requests on to tasks and calls. The sandbox
// calls it from one goroutine, so it has no lock.
type driver struct {
	runID    string
	maxTasks int
	// takenOver is set if another worker has driven this opening of the run before.
	takenOver bool

	journal  Journal
	branches Branches
	budget   Budget
	notes    *record.Notes
	saved    func(name string) (string, error)
	fileOf   func(tool string, args json.RawMessage) string
	replayed func(ctx context.Context, tool string, args json.RawMessage, res task.ToolResult)
	announce func(task.Event)

	past     *history
	requests *requests
	work     *workGroup
	inbox    *inbox
	tasks    *taskRunner
	calls    *callRunner
}

func newDriver(ctx context.Context, a Attempt, past *history) *driver {
	work, inbox := newWorkGroup(ctx), newInbox(a.Journal, a.Announce)
	return &driver{
		runID:     a.Run.ID,
		maxTasks:  a.Limits.MaxTasks,
		takenOver: !a.Run.Started.IsZero(),
		journal:   a.Journal,
		branches:  a.Branches,
		budget:    a.Budget,
		notes:     a.Notes,
		saved:     a.Saved,
		fileOf:    a.FileOf,
		replayed:  a.Replayed,
		announce:  a.Announce,
		past:      past,
		requests:  newRequests(),
		work:      work,
		inbox:     inbox,
		tasks:     newTaskRunner(a, work, inbox),
		calls:     newCallRunner(a, work, inbox),
	}
}

// mistake is the refusal of a request that is wrong in itself.
func mistake(err error) error {
	return &task.Refusal{Status: task.Failed, Message: err.Error(), Mistake: true}
}

// StartTask admits a task.
func (d *driver) StartTask(ctx context.Context, id int, o task.Options) error {
	var refusal error
	if d.requests.tasks >= d.maxTasks {
		message := fmt.Sprintf("the run has reached its limit of %d tasks; start fewer, or raise limits.maxTasks", d.maxTasks)
		d.notes.Add(message) // in a replay too
		refusal = &task.Refusal{Status: task.Failed, Message: message}
	}
	if o.Base != "" {
		base, err := d.resolveBase(ctx, o.Base)
		if err != nil {
			refusal = mistake(err)
		} else {
			o.Base, o.Origin = base.Name, base.Origin
			o.Worktree = true
		}
	}

	// Names and limits do not make it another task, so a resume may change them.
	identity := o
	identity.Label, identity.Phase = "", ""
	identity.MaxSteps, identity.WallTimeSecs, identity.TokenBudget, identity.MaxCost = 0, 0, 0, 0
	r := d.requests.next(id, taskRequest, o.Title(), identity)
	r.Phase, r.Isolated = o.Phase, o.Worktree
	r.Base, r.Origin = o.Base, o.Origin
	return d.admit(r, func() error {
		if refusal != nil {
			return refusal
		}
		return d.tasks.start(ctx, r, o)
	})
}

// CallTool admits a tool call. One that changes things is made at most once in the run's life.
func (d *driver) CallTool(ctx context.Context, id int, call workflow.Call) error {
	if call.Base != "" {
		return d.callOnBase(ctx, id, call)
	}
	r := d.requests.next(id, toolRequest, call.Name, []any{call.Name, call.Args})
	r.File = d.fileOf(call.Name, call.Args)
	if earlier := d.past.answers[r.ID]; earlier.key == r.Key && earlier.tool != nil {
		d.replayed(ctx, call.Name, call.Args, *earlier.tool)
	}
	return d.admit(r, func() error { return d.startCall(r, call.Args, nil) })
}

func (d *driver) callOnBase(ctx context.Context, id int, call workflow.Call) error {
	base, err := d.resolveBase(ctx, call.Base)
	r := d.requests.next(id, toolRequest, call.Name, []any{call.Name, call.Args, base.Name})
	return d.admit(r, func() error {
		if err != nil {
			return mistake(fmt.Errorf("tools.%s(): %w", call.Name, err))
		}
		return d.startCall(r, call.Args, &base)
	})
}

// startCall makes a call, on base unless that is nil, if no earlier attempt's outcome stands for it.
func (d *driver) startCall(r request, args json.RawMessage, base *Base) error {
	if earlier, made := d.past.changes[r.Key]; made {
		d.calls.repeat(r, earlier)
		return nil
	}
	if earlier := d.past.reads.kept[r.Key]; earlier != nil {
		d.calls.repeat(r, earlier)
		return nil
	}
	return d.calls.startTool(r, toolCall{key: d.past.nextCall(r), args: args, base: base})
}

// Merge admits a merge of branches that the script has seen finished.
func (d *driver) Merge(_ context.Context, id int, labels []string) error {
	branches, err := d.requests.branches(labels)
	r := d.requests.next(id, mergeRequest, "merge", branches)
	return d.admit(r, func() error {
		if err != nil {
			return mistake(fmt.Errorf("merge(): %w", err))
		}
		// Named by what goes in, so that a task based on it is another task if that changes.
		d.calls.startMerge(r, spec.BranchName(d.runID, "merge", spec.Digest(branches)), branches)
		return nil
	})
}

// admit answers a request as the journal did, or else as start does.
func (d *driver) admit(r request, start func() error) error {
	if refusal := d.past.refusals[r.ID]; refusal != nil {
		if refusal.Status == task.BudgetExhausted {
			d.tasks.exhausted.Store(true)
		}
		return refusal
	}
	earlier, answered := d.past.answers[r.ID]
	if answered && earlier.key != r.Key {
		return errDiverged
	}
	if !answered {
		err := start()
		refusal, refused := errors.AsType[*task.Refusal](err)
		switch {
		case refused && r.ID <= d.past.admitted:
			// The script has been past this point, and must get there again.
			d.inbox.post(outcomeRecord{request: r}, task.Completion{Status: refusal.Status, Error: refusal.Message})
		case refused:
			_ = d.journal.Write(entry(refusalKind, refusalRecord{r.ID, *refusal}))
			return refusal
		case err != nil:
			return err
		}
	}
	d.inbox.admitted.Store(int64(r.ID))
	d.requests.admit(r)
	return nil
}

// endReplay starts the requests that the journal has no outcome for.
func (d *driver) endReplay() {
	d.work.endReplay()
	d.tasks.openSlots()
}

// Next gives the journal's outcomes, and then new ones.
func (d *driver) Next(ctx context.Context) (workflow.Outcome, error) {
	if len(d.past.outcomes) > 0 {
		o := shift(&d.past.outcomes)
		delete(d.past.answers, o.ID)
		o.Reused = true
		return d.deliver(o), nil
	}
	if d.work.replaying {
		d.endReplay()
	}
	o, err := d.inbox.next(ctx)
	if err != nil {
		return workflow.Outcome{}, err
	}
	if o.holdsCall {
		d.calls.slots.Release(1)
	}
	return d.deliver(o), nil
}

// deliver takes note of an outcome that the script is about to get.
func (d *driver) deliver(o outcomeRecord) workflow.Outcome {
	d.requests.finish(o)
	d.notes.Add(o.Notes...)
	if o.Effect == effectUnknown {
		d.notes.AddUnknownOutcome(o.Label)
	}
	if o.Exhausted {
		d.tasks.exhausted.Store(true)
	}
	if o.Kind == mergeRequest {
		d.past.addBranch(o.Branch)
	}
	return o.Outcome
}

// Budget gives the journal's readings, and then live ones.
func (d *driver) Budget(ctx context.Context) (workflow.Budget, error) {
	if len(d.past.readings) > 0 {
		return shift(&d.past.readings), nil
	}
	row, err := d.budget.Read(ctx)
	if err != nil {
		return workflow.Budget{}, err
	}
	reading := workflow.Budget{Total: row.Budget, Spent: row.Usage.Total() + row.Reserved}
	_ = d.journal.Write(entry(readingKind, readingRecord{reading, int(d.inbox.admitted.Load())}))
	return reading, nil
}

// Saved gives a workflow's source as the attempt first read it.
func (d *driver) Saved(_ context.Context, name string) (string, error) {
	if text, ok := d.past.saved[name]; ok {
		return text, nil
	}
	text, err := d.saved(name)
	if err != nil {
		return "", mistake(err)
	}
	d.past.saved[name] = text
	_ = d.journal.Write(entry(savedKind, spec.Source{Name: name, Text: text}))
	return text, nil
}

// Progress publishes a script's own events, but not again on a worker that took the run over.
func (d *driver) Progress(event task.Event) {
	if !d.takenOver || !d.work.replaying {
		d.announce(event)
	}
}

// CancelAll ends what runs in this process. Run stops the tasks that are elsewhere.
func (d *driver) CancelAll() { d.work.cancel(errScriptEnded) }
