// Package agent is the think, act, observe loop.
//
// An agent is its journal. Run reads the entries so far and carries on, and
// every change to its state is an entry, so a resumed conversation is the one
// that an unbroken run would have had. A model's turn is journalled as soon as
// it arrives, and is never asked for again. A call that changes things is
// journalled before it is sent, and is never repeated: if no outcome follows it
// in the journal, the model is told that the outcome is unknown.
//
// Rights, time limits and token pools belong to the caller, behind Tools,
// Budget and the context.
package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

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
}

// A Budget admits model calls.
type Budget interface {
	// Reserve waits for room for one call and returns its output limit, which
	// may be below output. With no room left, its error matches task.ErrBudget.
	// The next entry that has a Usage settles the reservation.
	Reserve(ctx context.Context, input, output int64) (granted int64, err error)
}

// A Spec is one agent's job and means.
type Spec struct {
	ID    string
	Model model.Model
	// Options are resolved. The loop reads Prompt, Role, Thinking,
	// Dependencies, Acceptance, MaxSteps and ResponseSchema.
	Options      task.Options
	Instructions string // the profile's
	Setting      string // the folder and write scope, in words
	// Memory, if set, returns what the agent recalls. It is called once in a
	// run's life, at the very start.
	Memory func(ctx context.Context) (string, error)

	History []task.Entry // the journal so far
	Journal Journal
	Tools   Tools
	Budget  Budget

	// Pause, once closed, makes Run return as Interrupted between two steps.
	Pause    <-chan struct{}
	Progress func(task.Event) // may be nil
	Log      *zap.Logger      // may be nil
}

var errPaused = errors.New("paused between two steps")

type agent struct {
	Spec
	state

	granted      []task.Tool // today's, which a resume may have narrowed
	checker      task.Checker
	answerSchema *task.Schema
	memo         model.Memo
	maxOutput    int64
}

// Run starts or resumes an agent and drives it to an end. If ctx ends first,
// the status is Cancelled, and the work that did finish is in the journal.
func Run(ctx context.Context, spec Spec) task.Completion {
	a := &agent{Spec: spec, granted: spec.Tools.List(), maxOutput: outputLimit(spec.Options.Thinking)}
	a.Log = cmp.Or(a.Log, zap.NewNop())
	end, err := a.run(ctx)
	switch {
	case err == nil:
		return end
	case ctx.Err() != nil:
		return a.stopped(task.Cancelled, context.Cause(ctx).Error())
	case errors.Is(err, errPaused):
		return a.stopped(task.Interrupted, err.Error())
	case errors.Is(err, task.ErrBudget):
		return a.stopped(task.BudgetExhausted, err.Error())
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
		case a.open != nil:
			err = a.act(ctx)
		case a.final != nil:
			if end, ended := a.conclude(ctx); ended {
				return end, nil
			}
		case a.steps >= a.Options.MaxSteps:
			err = fmt.Errorf("reached max_steps (%d) without an answer; resume the run to go on", a.Options.MaxSteps)
		default:
			err = a.think(ctx)
		}
		if err != nil {
			return task.Completion{}, err
		}
	}
}

// prepare replays the journal, and opens the conversation if that has none.
func (a *agent) prepare(ctx context.Context) (err error) {
	if len(a.Options.ResponseSchema) > 0 {
		if a.answerSchema, err = task.CompileSchema(a.Options.ResponseSchema); err != nil {
			return fmt.Errorf("response_schema: %w", err)
		}
	}
	for i, e := range a.History {
		rec, err := decode(e)
		if err == nil && rec != nil {
			err = rec.apply(&a.state)
		}
		if err != nil {
			return fmt.Errorf("cannot resume: journal entry %d (%s) is damaged: %w; start a new run", i+1, e.Kind, err)
		}
	}
	a.History = nil
	if a.start != nil {
		return nil
	}
	var recalled string
	if a.Memory != nil {
		if recalled, err = a.Memory(ctx); err != nil {
			a.Log.Warn("memory could not be read", zap.Error(err))
			recalled = "Your memory of earlier runs could not be read. Say so if that bears on your answer."
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	start := &startRecord{Opening: opening(a.Options, recalled)}
	start.offer(a.granted)
	start.System = a.systemPrompt(start)
	a.note(ctx, start, task.Entry{})
	return nil
}

// record applies rec to the state and journals it, with the instructions of
// entry. It writes even if ctx has ended, since the work has been done.
func (a *agent) record(ctx context.Context, rec record, entry task.Entry) error {
	if err := rec.apply(&a.state); err != nil {
		panic(err) // only a damaged journal holds a record that does not fit
	}
	entry.Kind, entry.Data = rec.kind(), task.Encode(rec)
	return a.Journal.Append(context.WithoutCancel(ctx), entry)
}

// note is record for entries whose loss must not cost the answer.
func (a *agent) note(ctx context.Context, rec record, entry task.Entry) {
	if err := a.record(ctx, rec, entry); err != nil {
		a.Log.Debug("going on without a checkpoint", zap.String("kind", rec.kind()), zap.Error(err))
	}
}

func (a *agent) progress(format string, args ...any) {
	if a.Progress != nil {
		a.Progress(task.Event{Kind: task.StepEvent, Message: fmt.Sprintf(format, args...)})
	}
}

// stopped is the ending of an agent that has no answer.
func (a *agent) stopped(status task.Status, why string) task.Completion {
	return task.Completion{Status: status, Text: a.partial(), Error: why}
}
