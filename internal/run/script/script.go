// Package script drives one attempt of a workflow. It answers the sandbox's
// requests for tasks, tool calls and merges, and journals each answer.
//
// A script's journal is a series of attempts. Each holds every answer that the
// script got, in the order that it got them, so giving the same answers again
// replays it. A later attempt starts afresh, and takes from the earlier ones only
// what must not be done twice: completed tasks, and calls that changed things.
// It also gets what the script read of a file that it then changed, or it would
// work out the same change again from the changed text.
//
// The package reaches the store, the tools and git only through the interfaces of
// an Attempt, and does not know where a task is driven.
package script

import (
	"context"
	"encoding/json"
	"time"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/git"
	"mcp-agent-proxy/internal/question"
	"mcp-agent-proxy/internal/run/record"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/workflow"
)

// An Attempt is one run of a script, and what it works with. All of its
// interfaces and functions must be safe for concurrent use.
type Attempt struct {
	Run     store.Run // as it was when it was acquired
	Source  spec.Source
	History []task.Entry // the journal so far
	Limits  config.Limits

	Journal  Journal
	Tools    Tools
	OnBranch BranchTools
	Tasks    Tasks
	Branches Branches
	Budget   Budget
	Notes    *record.Notes
	// Ask puts the script's questions to a person.
	Ask question.Asker
	// Saved reads a saved workflow.
	Saved func(name string) (string, error)
	// FileOf returns the one file that a call reads or changes, or "".
	FileOf func(tool string, args json.RawMessage) string
	// Replayed is told of each tool result that the journal gives in place of a call.
	Replayed func(ctx context.Context, tool string, args json.RawMessage, res task.ToolResult)
	// Announce publishes progress.
	Announce func(task.Event)
	// BeginCall is told of each tool call and merge, which keeps the run's clock going until end is called.
	BeginCall func() (end func())

	// Once Pause is closed, Leave is called at a moment when no change is under way. Pause may be nil.
	Pause <-chan struct{}
	Leave func()
	// Suspended reports whether the run has been stopped only for now, so that nothing should be wound up.
	Suspended func() bool
}

// A Journal is the run's journal.
type Journal interface {
	// Write appends entries. It lists a failure in the run's result itself.
	Write(...task.Entry) error
	// WriteLater keeps an entry for the next Write.
	WriteLater(task.Entry)
}

// Tools are the run's tools; see gateway.Toolbox.
type Tools interface {
	List() []task.Tool
	Check(name string) (readOnly bool, err error)
	CheckSchema(name string, args json.RawMessage) (problem string)
	// Approve gets a person's approval for a call that needs one, ahead of Call.
	Approve(ctx context.Context, key, name string, args json.RawMessage) error
	Call(ctx context.Context, key, name string, args json.RawMessage) (task.ToolResult, error)
	// Refused is told of a call that was stopped before Call, for the call log.
	Refused(name string, args json.RawMessage, why string)
}

// BranchTools run the same tools on a checkout of a branch or commit.
type BranchTools interface {
	// Check says why a tool cannot run there.
	Check(name string) error
	Approve(ctx context.Context, base Base, key, name string, args json.RawMessage) error
	Call(ctx context.Context, base Base, key, name string, args json.RawMessage) (task.ToolResult, error)
}

// Tasks are the run's children.
type Tasks interface {
	// Find returns the child that a request's key names. Its Opening is 0 if there is none yet.
	Find(ctx context.Context, key string) (store.Run, error)
	// Resolve returns a child's spec, or the mistake in its options.
	Resolve(child store.Run, o task.Options) (*spec.Spec, error)
	// Open starts a child, or opens it again to go on from its journal. It returns the child as opened.
	Open(ctx context.Context, child store.Run, s *spec.Spec) (store.Run, error)
	// HoldsClaims reports whether an open child is first in line for its paths and contracts.
	HoldsClaims(ctx context.Context, child store.Run) (bool, error)
	// AwaitClaims waits until it is. If another top-level run is in the way, it tells behind which.
	AwaitClaims(ctx context.Context, child store.Run, behind func(why string)) error
	// Run sees an open child to its end, or until ctx ends.
	Run(ctx context.Context, child store.Run) *record.Result
	// Result reads the result of a child that has ended.
	Result(ctx context.Context, id string) (*record.Result, error)
	// Stop winds up the children that outlast the context of their Run.
	Stop(children []store.Run)
}

// Branches are the git branches of the run's worktree tasks.
type Branches interface {
	// Merge combines branches into a new one called name.
	Merge(ctx context.Context, name string, branches []task.Branch) (*task.Branch, []git.Conflict, error)
	// Commit returns the id of the commit that a git revision names.
	Commit(ctx context.Context, revision string) (string, error)
	// CommitLeftovers commits the worktrees of tasks that were stopped before they could.
	CommitLeftovers() ([]task.Branch, error)
	// OfEarlierAttempts names the branches of the tasks that only earlier attempts opened, but for those with the given keys.
	OfEarlierAttempts(except []string) []string
}

// A Budget is the run's pools of tokens and money.
type Budget interface {
	// Read returns the run as it stands, with its usage.
	Read(context.Context) (store.Run, error)
	// HasRoom reports whether the pool can still pay for a model call with this prompt.
	HasRoom(ctx context.Context, prompt string) (bool, error)
	// Stopped reports whether a child that ran out was stopped by one of these pools, and not by its own.
	Stopped(child *record.Result) bool
	// Exhausted returns the error for a pool with no room, which says what to raise.
	Exhausted() error
}

// Run drives the attempt until its script ends, or ctx does.
func Run(ctx context.Context, a Attempt) *record.Result {
	past, err := readHistory(a.History, a.Run.Attempt)
	if err != nil {
		return record.Failed(err)
	}
	a.History = nil // it can be large

	d := newDriver(ctx, a, past)
	defer d.CancelAll()
	if len(past.outcomes) == 0 && !d.takenOver {
		d.endReplay()
	}
	if past.attempt == nil {
		past.attempt = &attemptRecord{Number: a.Run.Attempt}
		for _, t := range a.Tools.List() {
			past.attempt.Tools = append(past.attempt.Tools, t.Name)
		}
		a.Journal.WriteLater(entry(attemptKind, past.attempt))
	}
	if a.Pause != nil {
		d.work.start(func(ctx context.Context) { d.calls.pauseWhenAsked(ctx, a.Pause, a.Leave) })
	}

	ending := workflow.Run(ctx, workflow.Script{
		Name:   a.Source.Name,
		Source: a.Source.Text,
		Args:   a.Source.Args,
		Tools:  past.attempt.Tools,
		Limits: workflow.Limits{
			ScriptBytes: a.Limits.MaxScriptBytes,
			MemoryMB:    a.Limits.ScriptMemoryMB,
			FanOut:      a.Limits.MaxFanOut,
			ToolCalls:   a.Limits.MaxToolCalls,
			CPU:         time.Duration(a.Limits.ScriptCPUSecs) * time.Second,
		},
	}, d)
	d.work.wait()
	if !a.Suspended() {
		a.Tasks.Stop(d.tasks.queue.holders())
	}
	if resumed := a.Run.Opening > 1 || d.takenOver; resumed && !a.Suspended() {
		commitLeftovers(a, past)
	}
	return conclude(a, d, ending)
}
