package script

import (
	"cmp"
	"encoding/json"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/workflow"
)

// The kinds of entry in a script's journal, and the type of their data.
const (
	attemptKind  = "run.attempt"  // attemptRecord
	intentKind   = "run.intent"   // intentRecord
	outcomeKind  = "run.outcome"  // outcomeRecord
	refusalKind  = "run.refusal"  // refusalRecord
	readingKind  = "run.reading"  // readingRecord
	branchKind   = "run.branch"   // task.Branch, of a task that a resume did not carry on
	revisionKind = "run.revision" // revisionRecord
	savedKind    = "run.saved"    // spec.Source
)

func entry(kind string, data any) task.Entry { return task.Entry{Kind: kind, Data: task.Encode(data)} }

// An attemptRecord begins an attempt.
type attemptRecord struct {
	Number int      `json:"number"`
	Tools  []string `json:"tools"`
}

// An intentRecord says that a tool call is about to change things.
type intentRecord struct {
	Key  string `json:"key"`
	File string `json:"file,omitempty"` // that it changes, if it is a file tool
}

// A refusalRecord is a request that was not admitted.
type refusalRecord struct {
	ID int `json:"id"`
	task.Refusal
}

// A readingRecord is what the script was told of its budget.
type readingRecord struct {
	workflow.Budget
	Admitted int `json:"admitted"` // the last request before it
}

// The kinds of request.
const (
	taskRequest  = "task"
	toolRequest  = "tool"
	mergeRequest = "merge"
	askRequest   = "ask"
)

// What became of a tool call that changes things.
const (
	effectNone    = "none" // it never reached the tool
	effectDone    = "done"
	effectUnknown = "unknown"
)

// An outcomeRecord is how a request ended. It is journalled on arrival, and the
// script gets outcomes in that order.
type outcomeRecord struct {
	request
	Outcome  workflow.Outcome `json:"outcome"`
	Admitted int              `json:"admitted"` // the last request before it
	MS       int64            `json:"ms,omitempty"`
	Reused   bool             `json:"reused,omitempty"`

	Notes     []string     `json:"notes,omitempty"` // which are the run's too
	Effect    string       `json:"effect,omitempty"`
	Branch    *task.Branch `json:"branch,omitempty"`
	Exhausted bool         `json:"exhausted,omitempty"` // the task found the run's own budget spent

	holdsCall bool        // it counts against maxLiveCalls until the script takes it
	used      *task.Usage // by a task that has just run, which has charged the budget itself
}

// A request is one thing that the script asked for.
type request struct {
	ID   int    `json:"id"`
	Kind string `json:"kind"`
	// Key is the same for the same request on any attempt, wherever it stands in the script.
	Key   string `json:"key"`
	Label string `json:"label"`
	Phase string `json:"phase,omitempty"`
	// Isolated is set for a task in a worktree, and Base and Origin to where it starts from; see Base.
	Isolated bool   `json:"isolated,omitempty"`
	Base     string `json:"base,omitempty"`
	Origin   string `json:"origin,omitempty"`
	// File is the one that a file tool reads or changes in the workspace.
	File string `json:"file,omitempty"`
}

func (o outcomeRecord) step() task.Step {
	step := task.Step{Action: o.Kind + " " + o.Label, Observation: cmp.Or(o.Outcome.Text, string(o.Outcome.Value)), DurationMS: o.MS}
	switch tool := o.Outcome.Tool; {
	case tool != nil:
		step.Observation = tool.Text()
	case o.Outcome.Status.IsError():
		step.Observation = string(o.Outcome.Status) + ": " + o.Outcome.Error
	}
	return step
}

// Steps reads the tasks, calls and merges in a script's journal, in the order that they ended.
func Steps(entries []task.Entry) (steps []task.Step) {
	for _, e := range entries {
		var o outcomeRecord
		if e.Kind == outcomeKind && json.Unmarshal(e.Data, &o) == nil {
			steps = append(steps, o.step())
		}
	}
	return steps
}
