package script

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/sync/semaphore"

	"mcp-agent-proxy/internal/gateway"
	"mcp-agent-proxy/internal/git"
	"mcp-agent-proxy/internal/question"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/workflow"
)

// maxLiveCalls bounds a script's tool calls and merges whose outcome it has not taken yet.
const maxLiveCalls = 32

// A callRunner carries out a script's tool calls and merges.
type callRunner struct {
	tools     Tools
	onBranch  BranchTools
	branches  Branches
	ask       question.Asker
	beginCall func() (end func())
	journal   Journal
	work      *workGroup
	inbox     *inbox

	slots    *semaphore.Weighted // of maxLiveCalls
	underWay *semaphore.Weighted // each call holds one, and a pause takes all
}

func newCallRunner(a Attempt, work *workGroup, inbox *inbox) *callRunner {
	return &callRunner{
		tools:     a.Tools,
		onBranch:  a.OnBranch,
		branches:  a.Branches,
		ask:       a.Ask,
		beginCall: a.BeginCall,
		journal:   a.Journal,
		work:      work,
		inbox:     inbox,
		slots:     semaphore.NewWeighted(maxLiveCalls),
		underWay:  semaphore.NewWeighted(math.MaxInt64),
	}
}

// pauseWhenAsked calls leave after pause is closed, once no call is under way. No other starts then.
func (c *callRunner) pauseWhenAsked(ctx context.Context, pause <-chan struct{}, leave func()) {
	select {
	case <-pause:
		if c.underWay.Acquire(ctx, math.MaxInt64) == nil {
			leave()
		}
	case <-ctx.Done():
	}
}

// repeat answers a call that must not be made again with its outcome then. nil means unknown.
func (c *callRunner) repeat(r request, earlier *workflow.Outcome) {
	if earlier == nil {
		c.inbox.post(outcomeRecord{request: r, Effect: effectUnknown}, task.Completion{
			Status: task.Failed,
			Error:  "the outcome of this call is unknown: it was sent before the run was resumed, and may or may not have taken effect, so it is not repeated",
		})
		return
	}
	o := outcomeRecord{request: r, Outcome: *earlier, Reused: true}
	if earlier.Tool != nil && earlier.Tool.IsError {
		o.Notes = []string{r.Label + " gave its error before the resume. It can change things, so it was not called again; a new run would call it"}
	}
	c.inbox.post(o, earlier.Completion)
}

// A toolCall is one call for a request, whose Label is the tool's name.
type toolCall struct {
	key  string // under which its questions are asked
	args json.RawMessage
	base *Base // nil for the workspace
}

func (c *callRunner) startTool(r request, call toolCall) error {
	readOnly, err := c.tools.Check(r.Label)
	if err == nil && call.base != nil {
		err = c.onBranch.Check(r.Label)
	}
	if err != nil {
		c.tools.Refused(r.Label, call.args, err.Error())
		return mistake(err)
	}
	var refusal error
	check := func(ctx context.Context) { refusal = c.checkCall(ctx, r, call) }
	c.start(r, check, func(ctx context.Context, o *outcomeRecord) error {
		if !readOnly {
			o.Effect = effectNone
		}
		if refusal != nil {
			return refusal
		}
		return c.callTool(ctx, o, call, readOnly)
	})
	return nil
}

func (c *callRunner) startMerge(r request, name string, branches []task.Branch) {
	c.start(r, func(context.Context) {}, func(ctx context.Context, o *outcomeRecord) error { return c.merge(ctx, o, name, branches) })
}

// start has do fill in a request's outcome when its turn comes, and posts that.
// Before that comes prepare, which may wait for a person, and during which the run may move.
func (c *callRunner) start(r request, prepare func(context.Context), do func(context.Context, *outcomeRecord) error) {
	c.work.startAfterReplay(func(ctx context.Context) {
		if c.slots.Acquire(ctx, 1) != nil {
			return
		}
		prepare(ctx)
		if c.underWay.Acquire(ctx, 1) != nil {
			return
		}
		defer c.underWay.Release(1)
		defer c.beginCall()()
		began := time.Now()
		o := outcomeRecord{request: r, holdsCall: true}
		err := do(ctx, &o)
		failed := err != nil || o.Outcome.Tool != nil && o.Outcome.Tool.IsError
		if failed && ctx.Err() != nil {
			return // cut short, which says nothing of what it did
		}
		o.Outcome.Status = task.Completed
		if err != nil {
			o.Outcome.Status, o.Outcome.Error = task.Failed, err.Error()
		}
		o.MS = time.Since(began).Milliseconds()
		c.inbox.post(o, o.Outcome.Completion)
	})
}

// checkCall says why a call is not to be made: its arguments are wrong, or a person has not approved it.
func (c *callRunner) checkCall(ctx context.Context, r request, call toolCall) error {
	if problem := c.tools.CheckSchema(r.Label, call.args); problem != "" {
		c.tools.Refused(r.Label, call.args, problem)
		return errors.New(problem)
	}
	if call.base != nil {
		return c.onBranch.Approve(ctx, *call.base, call.key, r.Label, call.args)
	}
	return c.tools.Approve(ctx, call.key, r.Label, call.args)
}

func (c *callRunner) callTool(ctx context.Context, o *outcomeRecord, call toolCall, readOnly bool) error {
	if !readOnly {
		intent := entry(intentKind, intentRecord{Key: o.Key, File: o.File})
		intent.Sync = true
		if err := c.journal.Write(intent); err != nil {
			return fmt.Errorf("the call was not made, since it changes things and the journal could not be written first: %w", err)
		}
	}
	var res task.ToolResult
	var err error
	if call.base == nil {
		res, err = c.tools.Call(ctx, call.key, o.Label, call.args)
	} else {
		res, err = c.onBranch.Call(ctx, *call.base, call.key, o.Label, call.args)
	}
	switch {
	case readOnly:
	case err == nil:
		o.Effect = effectDone
	case errors.Is(err, gateway.ErrUnknownOutcome):
		o.Effect = effectUnknown
	}
	if err == nil {
		o.Outcome.Tool = &res
	}
	return err
}

func (c *callRunner) merge(ctx context.Context, o *outcomeRecord, name string, branches []task.Branch) (err error) {
	value := struct {
		Branch    *string        `json:"branch"`
		Conflicts []git.Conflict `json:"conflicts"`
	}{Conflicts: []git.Conflict{}}
	if len(branches) > 0 {
		if o.Branch, value.Conflicts, err = c.branches.Merge(ctx, name, branches); err != nil {
			return err
		}
	}
	if o.Branch != nil {
		value.Branch = &o.Branch.Name
	}
	o.Outcome.Value = task.Encode(value)
	return nil
}
