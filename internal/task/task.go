// Package task holds the types that runs, agents and scripts share: options,
// statuses, tools, journal entries and completions.
//
// It is plain data and its validation. It does no I/O and imports nothing else
// of this module.
package task

import (
	"encoding/json"
	"errors"
)

// Status is where a run stands.
type Status string

// The statuses of a run.
const (
	Running         Status = "running"
	Completed       Status = "completed"
	Degraded        Status = "degraded" // a script returned, but some of its work failed
	Failed          Status = "failed"
	Cancelled       Status = "cancelled"
	BudgetExhausted Status = "budget_exhausted"
	Interrupted     Status = "interrupted" // its process ended; the journal can be resumed
)

// IsError reports whether a caller should treat s as a failed call.
func (s Status) IsError() bool { return s != Running && s != Completed && s != Degraded }

// ErrBudget is matched by every error that says a budget, of tokens or of money, has no room left.
var ErrBudget = errors.New("budget exhausted")

// A Completion is how an agent ended.
type Completion struct {
	Status Status `json:"status"`
	// Text is the whole answer or, if the agent did not complete, its work so far.
	Text string `json:"text,omitempty"`
	// Value is the answer as JSON, when the task had a response schema.
	Value json.RawMessage `json:"value,omitempty"`
	Error string          `json:"error,omitempty"`
	// BadAnswer marks a failure where the answer still broke its schema after repair.
	BadAnswer bool `json:"bad_answer,omitempty"`
}

// A Refusal says why a task or tool call was not admitted.
type Refusal struct {
	Status  Status `json:"status"`
	Message string `json:"message"`
	// Mistake marks an error in the request itself, which no retry can fix. A
	// fan-out throws it, where it turns other refusals into null.
	Mistake bool `json:"mistake,omitempty"`
}

func (r *Refusal) Error() string { return r.Message }

// A Failure is one task or fan-out slot of a workflow that gave no result.
type Failure struct {
	Label  string `json:"label"`
	Status Status `json:"status"`
	Error  string `json:"error"`
	RunID  string `json:"run_id,omitempty"`
}

// A Branch is the committed work of a worktree task or of a merge.
type Branch struct {
	Label    string `json:"label"`
	Name     string `json:"branch"`
	Diffstat string `json:"diffstat"`
	// Apply is the shell command that brings the changes into the user's checkout.
	Apply string `json:"apply"`
	// Base is the commit that the changes were made to, unless that was the checkout as it stood.
	Base string `json:"base,omitempty"`

	// These two are stored, but a report leaves them out.
	Changes []Change `json:"changes,omitempty"`
	From    []string `json:"from,omitempty"` // the run's branches that it has merged, or has grown from

	// Only a report sets these.
	PartOf string `json:"part_of,omitempty"` // another branch, which has all of this one's work
	Unused bool   `json:"-"`                 // only an earlier attempt wanted it
}

// Equal reports whether two records are of the same work, under the same label.
func (b Branch) Equal(other Branch) bool {
	return b.Name == other.Name && b.Label == other.Label && b.Diffstat == other.Diffstat
}

// A Step is one turn of an agent, as people read it.
type Step struct {
	Thought     string `json:"thought"`
	Action      string `json:"action"`
	Observation string `json:"observation"`
	DurationMS  int64  `json:"step_duration_ms"`
}

// An Entry is one record of a run's journal. Its writer defines Kind and Data,
// and a reader skips the kinds that it does not know.
type Entry struct {
	Kind string
	Data json.RawMessage

	// The fields below instruct the write. An entry that is read back does not have them.

	// Usage, if set, is what the entry's model call or task used. It settles the run's open budget reservation in the same write.
	Usage *Usage
	// Settled says that the budget has been charged with Usage already.
	Settled bool
	// Message, if set, is the id of the message to the run that this entry delivers.
	Message int64
	// Step counts this entry as one step of the run.
	Step bool
	// Sync asks for the entry to survive a power cut: a change is about to be made.
	Sync bool
}

// EventKind says what an Event is about.
type EventKind string

// The kinds of progress.
const (
	PhaseEvent EventKind = "phase" // a script entered the phase Message
	LogEvent   EventKind = "log"   // a script logged Message
	TaskEvent  EventKind = "task"  // the task Label reached Status
	StepEvent  EventKind = "step"  // an agent is doing Message
)

// An Event is one piece of progress. Its texts come from scripts and models.
type Event struct {
	Kind    EventKind `json:"kind"`
	Message string    `json:"message,omitempty"`
	Label   string    `json:"label,omitempty"`
	Phase   string    `json:"phase,omitempty"`
	Status  Status    `json:"status,omitempty"`
	RunID   string    `json:"run_id,omitempty"`
}

// IsNotable reports whether e is a log or a failure, which a run's report shows.
func (e Event) IsNotable() bool {
	return e.Kind == LogEvent || e.Kind == TaskEvent && e.Status.IsError()
}

// String renders e as one message for a person.
func (e Event) String() string {
	switch {
	case e.Kind == PhaseEvent:
		return "phase: " + e.Message
	case e.Kind == TaskEvent && e.Message != "":
		return e.Label + ": " + string(e.Status) + ": " + e.Message
	case e.Kind == TaskEvent:
		return e.Label + ": " + string(e.Status)
	}
	return e.Message
}
