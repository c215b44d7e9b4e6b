package run

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wait"
)

// A result is how a run ended. It is stored with the run.
type result struct {
	task.Completion
	Notes            []string     `json:"notes,omitempty"`
	CheckpointErrors []string     `json:"checkpoint_errors,omitempty"`
	Branch           *task.Branch `json:"branch,omitempty"`
	Work             Work         `json:"work,omitzero"` // with its descendants'

	// Of a workflow.
	Tasks    map[task.Status]int `json:"tasks,omitzero"` // empty, not nil, once a script has ended
	Failures []task.Failure      `json:"failures,omitempty"`
	Branches []task.Branch       `json:"branches,omitempty"` // those that are no task's
	Unused   []string            `json:"unused,omitempty"`   // branches that only earlier attempts wanted
	Log      []string            `json:"log,omitempty"`
}

func failed(err error) *result {
	return &result{Completion: task.Completion{Status: task.Failed, Error: err.Error()}}
}

// body reads a run's spec and its result. A run that was ended from outside has
// only its status to show.
func (e *Engine) body(ctx context.Context, row store.Run) (*spec, *result, error) {
	rawSpec, rawResult, err := e.store.Body(ctx, row.ID)
	if err != nil {
		return nil, nil, err
	}
	s, res := new(spec), new(result)
	if err = json.Unmarshal(rawSpec, s); err == nil && rawResult != nil && row.Status != task.Running {
		err = json.Unmarshal(rawResult, res)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("the record of run %s is damaged: %w; start a new run", row.ID, err)
	}
	res.Status = row.Status
	switch {
	case res.Error != "":
	case row.Status == task.Interrupted && row.Started.IsZero():
		res.Error = "the run was interrupted before any process had taken it up"
	case row.Status == task.Interrupted:
		res.Error = "the process that drove the run has ended"
	case row.Status == task.Cancelled:
		res.Error = errCancelled.Error()
	}
	return s, res, nil
}

// resultOf reads the result of a run that has ended.
func (e *Engine) resultOf(ctx context.Context, id string) (res *result, err error) {
	err = patiently(ctx, func(ctx context.Context) error {
		row, err := e.store.Run(ctx, id)
		if err == nil {
			_, res, err = e.body(ctx, row)
		}
		return err
	})
	return res, err
}

// finish records a run's result.
func (d *driver) finish(res *result) (*result, error) {
	d.flush()
	cfg := d.config.Load()
	res.Error, res.CheckpointErrors, res.Work = cfg.Redact(res.Error), d.checkpointErrors.all, d.done.snapshot().Work
	res.Notes = append(res.Notes, d.notes.all...)
	ending := store.Ending{Status: res.Status, Error: res.Error, Result: task.Encode(res), Active: d.active()}
	if t := d.spec.Tree; t != nil && !t.Borrowed && res.Status != task.Interrupted {
		ending.Branch = task.Encode(res.Branch) // null withdraws an earlier attempt's
	}
	tried := false
	save := func(ctx context.Context) error {
		err := d.store.Finish(ctx, d.fence, ending)
		if tried && errors.Is(err, store.ErrFenced) { // perhaps by the try whose answer was lost
			if row, err := d.store.Run(ctx, d.row.ID); err != nil || row.Status == res.Status {
				return err
			}
		}
		tried = true
		return err
	}
	err := d.write(save)
	if errors.Is(err, store.ErrFenced) || err != nil && d.cluster != nil {
		return nil, err
	}
	if err != nil {
		res.CheckpointErrors = append(res.CheckpointErrors, "the result could not be saved: "+err.Error())
	}
	level := zap.DebugLevel
	if d.top() {
		level = zap.InfoLevel
		if err != nil {
			d.keep(res, save)
		}
		if d.cluster == nil {
			d.counters.end(res.Status)
		}
	}
	d.log.Log(level, "run ended", zap.String("status", string(res.Status)), zap.Duration("took", ending.Active))
	d.watchers.tell(store.Run{ID: d.row.ID, Status: res.Status})
	return res, nil
}

// keep serves a result from memory for as long as the store will not take it.
// Such runs still count against limits.maxRuns, which bounds them.
func (d *driver) keep(res *result, save func(context.Context) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unsaved[d.row.ID] = res
	d.work.Go(func() {
		for wait.Sleep(d.life, time.Second) {
			if err := save(d.grace); err == nil || errors.Is(err, store.ErrFenced) {
				d.mu.Lock()
				defer d.mu.Unlock()
				delete(d.unsaved, d.row.ID)
				return
			}
		}
	})
}

// kept returns a result that the store has not taken yet.
func (e *Engine) kept(id string) *result {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.unsaved[id]
}

const maxRemarks = 20

// remarks gather the first few distinct lines of a list in the result.
type remarks struct {
	mu  sync.Mutex
	all []string
}

// add reports whether any of lines was kept.
func (r *remarks) add(lines ...string) (kept bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, line := range lines {
		if len(r.all) > maxRemarks || slices.Contains(r.all, line) {
			continue
		}
		if len(r.all) == maxRemarks {
			line = "more are left out; each task's own run has its own"
		}
		r.all, kept = append(r.all, line), true
	}
	return kept
}
