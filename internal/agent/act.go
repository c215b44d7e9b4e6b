package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"mcp-agent-proxy/internal/task"
)

// maxParallelCalls bounds the read-only calls in flight for one agent.
const maxParallelCalls = 16

const unknownOutcome = "The run was interrupted after this call was sent, so its outcome is unknown: " +
	"it may or may not have taken effect. It was not sent again. " +
	"Check what happened before you repeat it; if you cannot, say so in your answer."

// A toolRunner answers the tool calls of the model's turns.
type toolRunner struct {
	tools     Tools
	granted   []task.Tool                                                             // as the run was started or resumed, which may be fewer than the model was shown
	onlyReads func(tool string, args json.RawMessage) bool                            // may be nil
	onUnknown func(name string)                                                       // may be nil
	approve   func(ctx context.Context, key, name string, args json.RawMessage) error // may be nil
	state     *state
	recorder  *recorder
}

// A plan says how one call of the open turn gets its answer.
type plan struct {
	call  int
	tool  task.Tool
	args  json.RawMessage
	ready *outcome // set if no tool needs to run
}

func (p plan) changes() bool { return p.ready == nil && !p.tool.ReadOnly }

// act answers the open turn's calls. Consecutive read-only calls run in
// parallel. Any other runs alone, after everything before it.
func (tr *toolRunner) act(ctx context.Context) error {
	var plans []plan
	for i := range tr.state.open.calls {
		if tr.state.open.unanswered(i) {
			plans = append(plans, tr.plan(i))
		}
	}
	for len(plans) > 0 && ctx.Err() == nil {
		n := slices.IndexFunc(plans, plan.changes)
		if n < 0 {
			n = len(plans)
		}
		batch := plans[:max(n, 1)]
		plans = plans[len(batch):]
		p := &batch[0]
		if p.changes() && !tr.state.open.sent[p.call] && tr.approve != nil {
			err := tr.approve(ctx, tr.state.key(p.call), p.tool.Name, p.args)
			if ctx.Err() != nil {
				break
			}
			if err != nil {
				p.ready = failure("%v", err)
			}
		}
		if p.changes() && !tr.state.open.sent[p.call] {
			err := tr.recorder.record(ctx, &intentRecord{p.call}, task.Entry{Sync: true})
			if err != nil {
				tr.recorder.log.Warn("a change was not made, since it could not be journalled", zap.String("tool", p.tool.Name), zap.Error(err))
				p.ready = failure("This call was not made: it changes things, and the run's journal could not be written first.")
			}
		}
		tr.runBatch(ctx, batch)
	}
	return ctx.Err()
}

func (tr *toolRunner) runBatch(ctx context.Context, batch []plan) {
	began := time.Now()
	outcomes := make([]*outcome, len(batch))
	var names []string
	var group errgroup.Group
	group.SetLimit(maxParallelCalls)
	for _, p := range batch {
		if p.ready == nil {
			names = append(names, p.tool.Name)
		}
	}
	if len(names) > 0 {
		tr.recorder.progress("step %d: %s", tr.state.turns, task.Clip(strings.Join(names, ", "), 200))
	}
	for i, p := range batch {
		switch {
		case p.ready != nil:
			outcomes[i] = p.ready
		case len(names) == 1: // a new goroutine would first have to grow its stack
			outcomes[i] = tr.invoke(ctx, p)
		default:
			group.Go(func() error {
				outcomes[i] = tr.invoke(ctx, p)
				return nil
			})
		}
	}
	_ = group.Wait() // failures are outcomes
	rec := &resultsRecord{MS: time.Since(began).Milliseconds()}
	for i, o := range outcomes {
		if o != nil {
			o.Call = batch[i].call
			rec.Outcomes = append(rec.Outcomes, tr.state.clip(*o))
		}
	}
	if len(rec.Outcomes) > 0 {
		tr.recorder.checkpoint(ctx, rec, task.Entry{})
	}
}

// invoke returns nil for a call that the end of ctx cut short: that says
// nothing of what the tool did, so it is left to a resume.
func (tr *toolRunner) invoke(ctx context.Context, p plan) *outcome {
	result, err := tr.tools.Call(ctx, tr.state.key(p.call), p.tool.Name, p.args)
	switch {
	case ctx.Err() != nil && (err != nil || result.IsError):
		return nil
	case err != nil:
		return failure("%v", err)
	}
	return observe(result)
}

func failure(format string, args ...any) *outcome {
	return &outcome{Text: fmt.Sprintf(format, args...), IsError: true}
}

func (tr *toolRunner) plan(i int) plan {
	p := tr.resolve(tr.state.open.calls[i])
	p.call = i
	if p.changes() && tr.onlyReads != nil && tr.onlyReads(p.tool.Name, p.args) {
		p.tool.ReadOnly = true
	}
	superseded := len(tr.state.open.userText) > 0
	switch {
	case tr.state.open.sent[i] && (superseded || p.ready != nil || !p.tool.Resumable):
		p.ready = &outcome{Text: unknownOutcome, IsError: true, Unknown: true}
	case superseded:
		p.ready = failure("This call was not made: the run was stopped, and a new message came.")
	}
	return p
}
