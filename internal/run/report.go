package run

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"mcp-agent-proxy/internal/agent"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

// A Report is a run as its caller sees it. Its JSON form is the run tools' result.
type Report struct {
	RunID  string      `json:"run_id"`
	Status task.Status `json:"status"`
	// Result is an agent's text as a string, or the value of a response schema or a
	// script. An agent that did not complete has its work so far.
	Result           json.RawMessage `json:"result"`
	Error            string          `json:"error,omitempty"`
	Usage            task.Usage      `json:"usage"`
	DurationMS       int64           `json:"duration_ms"`
	Notes            []string        `json:"notes"`
	CheckpointErrors []string        `json:"checkpoint_errors"`
	*AgentReport
	*WorkflowReport
	Branches []task.Branch `json:"branches,omitzero"`
	// Steps are there on request. A workflow's are its tasks and calls, as they ended.
	Steps []task.Step `json:"steps,omitzero"`

	Summary   Summary `json:"-"`
	Workspace string  `json:"-"`
	Budget    int64   `json:"-"` // in tokens; 0 for none
}

// An AgentReport is the part of a Report that only agents have.
type AgentReport struct {
	AgentID      string `json:"agent_id"`
	StepCount    int    `json:"step_count"`
	MemoryHits   int    `json:"memory_hits"`
	GraphLookups int    `json:"graph_lookups"`
}

// A WorkflowReport is the part of a Report that only workflows have.
type WorkflowReport struct {
	Tasks    map[task.Status]int `json:"tasks"`
	Failures []task.Failure      `json:"failures"`
	Log      []string            `json:"log"`
}

// Answer is the result as text: a string as it is, and any other value as JSON.
func (r *Report) Answer() string {
	var text string
	if json.Unmarshal(r.Result, &text) != nil {
		return string(r.Result)
	}
	return text
}

// A Summary is one line of a list of runs.
type Summary struct {
	ID       string      `json:"run_id"`
	ParentID string      `json:"parent_id,omitempty"`
	Kind     string      `json:"kind"`
	Label    string      `json:"label"`
	Phase    string      `json:"phase,omitempty"`
	Status   task.Status `json:"status"`
	Created  time.Time   `json:"created"`
	Started  time.Time   `json:"started,omitzero"` // zero while it is queued
	Ended    time.Time   `json:"ended,omitzero"`
	Usage    task.Usage  `json:"usage"`
	Steps    int         `json:"step_count"`
	Error    string      `json:"error,omitempty"`
}

func summarize(row store.Run) Summary {
	return Summary{
		ID: row.ID, ParentID: row.Lineage.Parent(), Kind: row.Kind, Label: row.Label, Phase: row.Phase, Status: row.Status,
		Created: row.Created, Started: row.Started, Ended: row.Ended, Usage: row.Usage, Steps: row.Steps, Error: row.Error,
	}
}

func summarizeAll(rows []store.Run, err error) ([]Summary, error) {
	all := make([]Summary, len(rows))
	for i, row := range rows {
		all[i] = summarize(row)
	}
	return all, err
}

// find reads one of who's runs. If its process has died, it shows as interrupted.
func (e *Engine) find(ctx context.Context, who grant.Caller, id string) (row store.Run, err error) {
	err = ErrNotFound
	if uuid.Validate(id) == nil {
		row, err = e.store.Run(ctx, id)
	}
	if errors.Is(err, ErrNotFound) || err == nil && !who.Terminal && row.Owner != who.Name {
		return store.Run{}, fmt.Errorf("%w: %q; give the whole run_id, as the list of runs shows it", ErrNotFound, task.Clip(id, 100))
	}
	if err == nil && row.Status == task.Running && row.Holder != e.store.ID() && row.Holder != store.Cluster {
		if err = e.store.Reap(ctx); err == nil {
			row, err = e.store.Run(ctx, id)
		}
	}
	if res := e.kept(id); res != nil {
		row.Status = res.Status
	}
	return row, err
}

// kept returns a result that the store has not taken yet.
func (e *Engine) kept(id string) *result {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.unsaved[id]
}

// List returns who's newest top-level runs, newest first.
func (e *Engine) List(ctx context.Context, who grant.Caller, limit int) ([]Summary, error) {
	if err := e.store.Reap(ctx); err != nil {
		return nil, err
	}
	owner := &who.Name
	if who.Terminal {
		owner = nil
	}
	return summarizeAll(e.store.Recent(ctx, owner, limit))
}

// Tasks returns the runs that a run has started, oldest first.
func (e *Engine) Tasks(ctx context.Context, who grant.Caller, id string) ([]Summary, error) {
	if _, err := e.find(ctx, who, id); err != nil {
		return nil, err
	}
	return summarizeAll(e.store.Children(ctx, id))
}

// Report describes a run as it stands, with its steps if asked.
func (e *Engine) Report(ctx context.Context, who grant.Caller, id string, steps bool) (*Report, error) {
	row, err := e.find(ctx, who, id)
	if err != nil {
		return nil, err
	}
	kept := e.kept(id)
	s, res, err := e.body(ctx, row)
	if err != nil {
		return nil, err
	}
	if kept != nil {
		res = kept
	} else if row.Status != task.Running {
		// A resume between the two reads has cleared the result that belongs to row.
		if now, err := e.store.Run(ctx, id); err == nil && now.Opening != row.Opening {
			return e.Report(ctx, who, id, steps)
		}
	}
	r := newReport(row, s, res)
	if why := e.holdUp(ctx, row); why != "" {
		r.Notes = append(r.Notes, why)
	}
	if err := e.addTree(ctx, r, row, res); err != nil {
		return nil, err
	}
	if steps || s.AgentID != "" {
		entries, err := e.store.Journal(ctx, id)
		if err != nil {
			return nil, err
		}
		r.addJournal(entries, steps)
	}
	return r, nil
}

func newReport(row store.Run, s *spec, res *result) *Report {
	r := &Report{
		RunID: row.ID, Status: res.Status, Result: res.Value, Error: res.Error, Usage: row.Usage, DurationMS: row.Active.Milliseconds(),
		Notes: orEmpty(res.Notes), CheckpointErrors: orEmpty(res.CheckpointErrors), Summary: summarize(row), Workspace: s.Workspace, Budget: row.Budget,
	}
	switch {
	case r.Result != nil:
	case res.Text != "" || s.Script == nil && res.Status == task.Completed:
		r.Result = task.Encode(res.Text)
	default:
		r.Result = json.RawMessage("null")
	}
	if row.Status == task.Running && !row.Started.IsZero() {
		r.DurationMS = max(r.DurationMS, time.Since(row.Started).Milliseconds())
	}
	if s.Script == nil {
		r.AgentReport = &AgentReport{AgentID: s.AgentID, StepCount: row.Steps}
	} else {
		r.WorkflowReport = &WorkflowReport{Tasks: res.Tasks, Failures: orEmpty(res.Failures), Log: orEmpty(res.Log)}
		r.Branches = []task.Branch{}
	}
	return r
}

// orEmpty returns a copy that is [] in JSON when it is empty.
func orEmpty[T any](list []T) []T { return append([]T{}, list...) }

// addTree adds what a run's descendants have to show.
func (e *Engine) addTree(ctx context.Context, r *Report, row store.Run, res *result) (err error) {
	if row.Lineage.Parent() != "" {
		if res.Branch != nil {
			r.Branches = []task.Branch{*res.Branch}
		}
		return nil
	}
	branches, err := e.branches(ctx, row.ID)
	own := slices.DeleteFunc(slices.Clone(res.Branches), func(b task.Branch) bool { return hasBranch(branches, b.Name) })
	if r.Branches = slices.Concat(branches, own); r.WorkflowReport == nil || err != nil {
		return err
	}
	for i, b := range r.Branches {
		if slices.Contains(res.Unused, b.Name) {
			r.Branches[i].Label += " (from before the resume, and not used since)"
		}
	}
	if r.Branches = orEmpty(r.Branches); r.Tasks != nil {
		return nil
	}
	return e.addSoFar(ctx, r.WorkflowReport, row)
}

// addSoFar fills in a workflow that has left no result, since it still runs or its process died.
func (e *Engine) addSoFar(ctx context.Context, r *WorkflowReport, row store.Run) error {
	children, err := e.store.Children(ctx, row.ID)
	if err != nil {
		return err
	}
	r.Tasks = map[task.Status]int{}
	for _, child := range children {
		if child.Attempt == row.Attempt || child.Status == task.Completed && row.Status == task.Running {
			r.Tasks[child.Status]++
		}
	}
	events, err := e.store.Events(ctx, row.ID, 0)
	for _, stored := range events {
		var event task.Event
		switch {
		case json.Unmarshal(stored.Data, &event) != nil:
		case event.Kind == task.LogEvent:
			r.Log = append(r.Log, event.Message)
		case event.Kind == task.TaskEvent && event.Status.IsError():
			r.Failures = append(r.Failures, task.Failure{Label: event.Label, Status: event.Status, Error: event.Message, RunID: event.RunID})
		}
	}
	return err
}

// branches lists the work that the agents of a tree have committed.
func (e *Engine) branches(ctx context.Context, root string) (all []task.Branch, err error) {
	stored, err := e.store.Branches(ctx, root)
	for _, data := range stored {
		var b *task.Branch
		if json.Unmarshal(data, &b) == nil && b != nil {
			all = append(all, *b)
		}
	}
	return all, err
}

func (r *Report) addJournal(entries []task.Entry, steps bool) {
	if r.AgentReport != nil {
		sum := sumFacts(entries)
		r.MemoryHits, r.GraphLookups = sum.MemoryHits, sum.GraphLookups
	}
	if steps {
		r.Steps = orEmpty(stepsOf(entries))
	}
}

// stepsOf reads the steps in a journal, which is an agent's or a script's.
func stepsOf(entries []task.Entry) []task.Step {
	steps := agent.Steps(entries)
	for _, e := range entries {
		var o outcomeRecord
		if e.Kind == outcomeKind && json.Unmarshal(e.Data, &o) == nil {
			steps = append(steps, o.step())
		}
	}
	return steps
}

// ReportAt describes a run as it stood after one of its steps, counting from 1.
func (e *Engine) ReportAt(ctx context.Context, who grant.Caller, id string, step int) (*Report, error) {
	now, err := e.Report(ctx, who, id, true)
	switch {
	case err != nil:
		return nil, err
	case step < 1 || step > len(now.Steps):
		return nil, refuse("the run has %d steps, so there is no step %d", len(now.Steps), step)
	case step == len(now.Steps):
		return now, nil
	}
	entries, err := e.store.Journal(ctx, id)
	if err != nil {
		return nil, err
	}
	seen := 0
	entries = entries[:slices.IndexFunc(entries, func(e task.Entry) bool {
		seen += len(stepsOf([]task.Entry{e}))
		return seen > step
	})]
	r := &Report{
		RunID: id, Status: task.Running, Result: json.RawMessage("null"), Usage: sumFacts(entries).Usage,
		Notes: []string{}, CheckpointErrors: []string{}, Summary: now.Summary, Workspace: now.Workspace,
	}
	if now.AgentReport != nil {
		r.AgentReport = &AgentReport{AgentID: now.AgentID, StepCount: step}
	}
	r.addJournal(entries, true)
	for _, s := range r.Steps {
		r.DurationMS += s.DurationMS
	}
	return r, nil
}
