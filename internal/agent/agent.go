// Package agent is the think, act, observe loop.
//
// An agent is its journal. Run reads the entries so far and carries on, and
// every change to its state is an entry, so a resumed conversation is the one
// that an unbroken run would have had. A model's turn is journalled as soon as
// it arrives, and is never asked for again. A call that changes things is
// journalled before it is sent, and is never repeated: if no outcome follows it
// in the journal, the model is told that the outcome is unknown.
//
// At a limit, the model gets a last turn without tools, to answer with what it has.
// Rights and token pools belong to the caller, behind Tools and Budget.
package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/task"
)

// A Journal keeps a run's entries in order. It is called from one goroutine.
// After a failed Append the agent goes on, but makes no change whose entry failed.
type Journal interface {
	Append(ctx context.Context, e task.Entry) error
}

// Tools are what an agent is granted.
type Tools interface {
	List() []task.Tool
	// Call may run beside other calls of read-only tools. The key is unique in
	// the run, and the same after a resume. The arguments have been checked
	// against the tool's schema. An error is shown to the model.
	Call(ctx context.Context, key, name string, args json.RawMessage) (task.ToolResult, error)
	// Refused is told of a call that was stopped before Call, for the call log.
	Refused(name string, args json.RawMessage, why string)
}

// A Budget admits model calls.
type Budget interface {
	// Reserve waits for room for one call and returns its output limit, from
	// least to most. With no room left, its error matches task.ErrBudget.
	// The next entry that has a Usage settles the reservation.
	Reserve(ctx context.Context, input, least, most int64) (granted int64, err error)
	// Cost is what the call that was last reserved has cost, having used that much.
	Cost(used model.Usage) task.Cost
}

// A Spec is one agent's task, and what it works with.
type Spec struct {
	ID    string
	Model model.Model
	// Options are resolved. The loop reads Prompt, Role, Thinking,
	// Dependencies, Acceptance, MaxSteps, WallTimeSecs and ResponseSchema.
	Options      task.Options
	Instructions string  // the profile's
	Setting      string  // the folder and write scope, in words
	Project      Project // may be nil
	// Memory, if set, returns what the agent recalls. It is called once in a
	// run's life, at the very start.
	Memory func(ctx context.Context) (string, error)

	History []task.Entry // the journal so far
	Journal Journal
	Tools   Tools
	Budget  Budget
	Inbox   Inbox // may be nil

	// Approve, if set, gets a person's approval for a call that needs one, before the call is journalled as sent.
	Approve func(ctx context.Context, key, name string, args json.RawMessage) error
	// OnlyReads, if set, says that a call of a tool that may change things will not, so that it can run beside others.
	OnlyReads func(tool string, args json.RawMessage) bool
	// OnRetry, if set, is told when the agent begins to wait out a rate limit or an outage.
	OnRetry func(task.Retry)
	// OnUnknownTool, if set, is told of each tool that the model asked for and does not have.
	OnUnknownTool func(name string)

	// Deadline returns when the wall time ends, and ctx with it. That moves while a person is asked. It may be nil.
	Deadline func() time.Time
	// Pause, once closed, makes Run return as Interrupted between two steps.
	Pause    <-chan struct{}
	Progress func(task.Event) // may be nil
	Log      *zap.Logger      // may be nil
}

var errPaused = errors.New("paused between two steps")

// An agent is one call of Run.
type agent struct {
	spec     *Spec
	state    *state
	recorder *recorder
	model    *modelCaller
	tools    *toolRunner

	answerSchema *task.Schema
	memo         model.Memo
	maxOutput    int64
}

func newAgent(spec *Spec) *agent {
	spec.Log = cmp.Or(spec.Log, zap.NewNop())
	state := new(state)
	recorder := &recorder{state: state, journal: spec.Journal, onProgress: spec.Progress, log: spec.Log}
	return &agent{
		spec:     spec,
		state:    state,
		recorder: recorder,
		model:    &modelCaller{model: spec.Model, budget: spec.Budget, pause: spec.Pause, recorder: recorder, onRetry: spec.OnRetry},
		tools: &toolRunner{
			tools:     spec.Tools,
			granted:   spec.Tools.List(),
			approve:   spec.Approve,
			onlyReads: spec.OnlyReads,
			onUnknown: spec.OnUnknownTool,
			state:     state,
			recorder:  recorder,
		},
		maxOutput: outputLimit(spec.Options.Thinking),
	}
}

// Run starts or resumes an agent and drives it to an end. If ctx ends first,
// the status is Cancelled, and the work that did finish is in the journal.
// It changes spec, which must not be used again.
func Run(ctx context.Context, spec *Spec) task.Completion {
	a := newAgent(spec)
	end, err := a.run(ctx)
	if errors.Is(err, task.ErrBudget) {
		err = errBudget(err)
	}
	limit, atLimit := errors.AsType[*limitError](err)
	if atLimit && ctx.Err() == nil {
		err = cmp.Or(a.takeLastTurn(ctx, limit), err)
	}
	switch {
	case err == nil:
		return end
	case ctx.Err() != nil:
		return a.stopped(task.Cancelled, context.Cause(ctx).Error())
	case errors.Is(err, errPaused):
		return a.stopped(task.Interrupted, err.Error())
	case atLimit:
		return a.stopped(limit.status, limit.Error())
	}
	return a.stopped(task.Failed, err.Error())
}

func (a *agent) run(ctx context.Context) (task.Completion, error) {
	if err := a.prepare(ctx); err != nil {
		return task.Completion{}, err
	}
	for {
		var err error
		switch {
		case a.state.open != nil:
			err = a.actInTime(ctx)
		case a.readInbox(ctx, false):
		case a.state.final != nil && a.state.final.ranOutOfBudget():
			err = a.state.final.errCutOff()
		case a.state.final != nil:
			if end, ended := a.conclude(ctx); ended && !a.readInbox(ctx, true) {
				return end, nil
			}
		case a.state.steps >= a.spec.Options.MaxSteps:
			err = errMaxSteps(a.spec.Options.MaxSteps)
		case a.isOutOfTime():
			err = errWallTime(a.spec.Options.WallTimeSecs)
		default:
			a.instruct(ctx)
			if err = a.checkRepeats(ctx); err == nil {
				err = a.think(ctx)
			}
		}
		if err != nil {
			return task.Completion{}, err
		}
	}
}

// prepare replays the journal, and opens the conversation if that has none.
func (a *agent) prepare(ctx context.Context) (err error) {
	if len(a.spec.Options.ResponseSchema) > 0 {
		if a.answerSchema, err = task.CompileSchema(a.spec.Options.ResponseSchema); err != nil {
			return fmt.Errorf("response_schema: %w", err)
		}
	}
	if err := a.replay(); err != nil || a.state.start != nil {
		return err
	}
	start, err := a.newStart(ctx)
	if err == nil {
		a.recorder.checkpoint(ctx, start, task.Entry{})
	}
	return err
}

func (a *agent) replay() error {
	for i, e := range a.spec.History {
		rec, err := decode(e)
		if err == nil && rec != nil {
			err = rec.apply(a.state)
		}
		if err != nil {
			return fmt.Errorf("cannot resume: journal entry %d (%s) is damaged: %w; start a new run", i+1, e.Kind, err)
		}
	}
	a.spec.History = nil
	a.maxOutput = max(a.maxOutput, a.state.raisedLimit)
	return nil
}

// newStart returns what a conversation opens with.
func (a *agent) newStart(ctx context.Context) (_ *startRecord, err error) {
	var recalled string
	if a.spec.Memory != nil {
		if recalled, err = a.spec.Memory(ctx); err != nil {
			a.spec.Log.Warn("memory could not be read", zap.Error(err))
			recalled = "Your memory of earlier runs could not be read. Say so if that bears on your answer."
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	start := &startRecord{Opening: opening(a.spec.Options, recalled)}
	start.chooseTools(a.tools.granted)
	start.System = a.systemPrompt(start)
	return start, nil
}

// stopped is the ending of an agent that has no answer.
func (a *agent) stopped(status task.Status, why string) task.Completion {
	return task.Completion{Status: status, Text: a.state.partial(), Error: why}
}
