package run

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/workspace"
	"mcp-agent-proxy/upstream"
)

// CallTool admits a script's call. One that changes things is made at most once in the run's life.
func (s *script) CallTool(_ context.Context, id int, name string, args json.RawMessage) error {
	r := s.request(id, toolRequest, name, []any{name, args})
	return s.admit(r, func() error {
		if earlier, made := s.past.changes[r.Key]; made && earlier != nil {
			o := outcomeRecord{request: r, Outcome: *earlier, Reused: true}
			if earlier.Tool != nil && earlier.Tool.IsError {
				o.Notes = []string{name + " gave its error before the resume. It can change things, so it was not called again; a new run would call it"}
			}
			s.post(o, earlier.Completion)
			return nil
		} else if made {
			s.post(outcomeRecord{request: r, Effect: effectUnknown}, task.Completion{Status: task.Failed,
				Error: "the outcome of this call is unknown: it was sent before the run was resumed, and may or may not have taken effect, so it is not repeated"})
			return nil
		}
		readOnly, err := s.tools.check(name)
		if err != nil {
			return mistake(err)
		}
		s.spawnCall(r, func(o *outcomeRecord) error { return s.call(o, args, readOnly) })
		return nil
	})
}

// spawnCall carries out a tool call or a merge, when its turn comes.
func (s *script) spawnCall(r request, do func(*outcomeRecord) error) {
	s.spawn(func() {
		if s.calls.Acquire(s.live, 1) != nil || s.changes.Acquire(s.live, 1) != nil {
			return
		}
		defer s.changes.Release(1)
		began := time.Now()
		o := outcomeRecord{request: r, holdsCall: true}
		o.Outcome.Status = task.Completed
		err := do(&o)
		if s.live.Err() != nil && (err != nil || o.Outcome.Tool != nil && o.Outcome.Tool.IsError) {
			return // cut short, which says nothing of what it did
		}
		if err != nil {
			o.Outcome.Status, o.Outcome.Error = task.Failed, err.Error()
		}
		o.MS = time.Since(began).Milliseconds()
		s.post(o, o.Outcome.Completion)
	})
}

func (s *script) call(o *outcomeRecord, args json.RawMessage, readOnly bool) error {
	if !readOnly {
		o.Effect = effectNone
		intent := entry(intentKind, intentRecord{o.Key})
		intent.Sync = true
		if err := s.record(intent); err != nil {
			return fmt.Errorf("the call was not made, since it changes things and the journal could not be written first: %w", err)
		}
	}
	res, err := s.tools.Call(s.live, o.Key, o.Label, args)
	switch {
	case readOnly:
	case err == nil:
		o.Effect = effectDone
	case errors.Is(err, upstream.ErrUnknownOutcome):
		o.Effect = effectUnknown
	}
	if err == nil {
		o.Outcome.Tool = &res
	}
	return err
}

// Merge admits a merge of branches that the script has seen finished.
func (s *script) Merge(_ context.Context, id int, labels []string) error {
	branches, err := s.branchesOf(labels)
	r := s.request(id, mergeRequest, "merge", branches)
	// Named by what goes in, so that a task based on it is another task if that changes.
	name := branchName(s.row.ID, "merge", digest(branches))
	return s.admit(r, func() error {
		if err != nil {
			return mistake(fmt.Errorf("merge(): %w", err))
		}
		s.spawnCall(r, func(o *outcomeRecord) error { return s.merge(o, name, branches) })
		return nil
	})
}

func (s *script) merge(o *outcomeRecord, name string, branches []task.Branch) error {
	value := struct {
		Branch    *string              `json:"branch"`
		Conflicts []workspace.Conflict `json:"conflicts"`
	}{Conflicts: []workspace.Conflict{}}
	if len(branches) > 0 {
		repo, snapshot, err := s.repo(s.live)
		if err == nil {
			o.Branch, value.Conflicts, err = repo.Merge(s.live, name, snapshot, branches)
		}
		if err != nil {
			return err
		}
	}
	if o.Branch != nil {
		value.Branch = &o.Branch.Name
	}
	o.Outcome.Value = task.Encode(value)
	return nil
}

// branchesOf returns the branches that labels name, in their order. With none it
// takes those of all completed tasks, in script order: half-done work is merged only by name.
func (s *script) branchesOf(labels []string) (branches []task.Branch, err error) {
	var chosen []outcomeRecord
	if labels == nil {
		chosen = s.isolated(func(o outcomeRecord) bool { return o.Kind == taskRequest && o.Outcome.Status == task.Completed })
	}
	for _, label := range labels {
		named, err := s.named(label)
		if err != nil {
			return nil, err
		}
		chosen = append(chosen, named...)
	}
	for _, o := range chosen {
		if o.Branch != nil && !slices.Contains(branches, *o.Branch) {
			branches = append(branches, *o.Branch)
		}
	}
	return branches, nil
}

// isolated lists, in script order, the finished worktree tasks and merges that keep accepts.
func (s *script) isolated(keep func(outcomeRecord) bool) (all []outcomeRecord) {
	for _, o := range s.finished {
		if (o.Isolated || o.Branch != nil) && keep(o) {
			all = append(all, o)
		}
	}
	slices.SortFunc(all, func(a, b outcomeRecord) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// named finds finished work by its task's label, or by its branch.
func (s *script) named(name string) ([]outcomeRecord, error) {
	found := s.isolated(func(o outcomeRecord) bool { return o.Label == name || o.Branch != nil && o.Branch.Name == name })
	if len(found) > 0 {
		return found, nil
	}
	for _, r := range s.waiting {
		if r.Label == name {
			return nil, fmt.Errorf("the task %q has not finished; await it first", name)
		}
	}
	var labels []string
	for _, o := range s.isolated(func(outcomeRecord) bool { return true }) {
		labels = append(labels, o.Label)
	}
	return nil, fmt.Errorf("%q is neither a branch of this run nor the label of one of its worktree tasks%s", name, task.Suggest(name, labels))
}

// base resolves a task's base to a branch, or to "" for the run's snapshot.
func (s *script) base(name string) (string, error) {
	found, err := s.named(name)
	if err != nil {
		return name, fmt.Errorf("base: %w", err)
	}
	last := found[len(found)-1]
	if last.Branch == nil { // it changed nothing
		return last.Base, nil
	}
	return last.Branch.Name, nil
}
