package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mcp-agent-proxy/internal/task"
)

// Cluster is the holder of the runs that a cluster schedules. It is never taken for dead.
const Cluster = "cluster"

// A Run is a run's status and counters, without its spec, result and journal.
type Run struct {
	ID string
	// Lineage lists the ids from the top-level run down to this one.
	Lineage             Lineage
	Kind                string
	Owner, Label, Phase string
	Status              task.Status
	// Holder is the ID of the Store whose process drives the run, or Cluster.
	Holder string
	// Opening counts the starts and resumes.
	Opening int
	// Attempt is the parent's attempt that last opened this run.
	Attempt int
	// Cancel is set while a running run has been asked to stop.
	Cancel bool
	Steps  int
	// Budget and MaxCost are the run's own limits on tokens and money, or 0. Usage and Reserved include descendants.
	Budget   int64
	MaxCost  task.USD
	Usage    task.Usage
	Reserved int64
	// Active is the time spent neither queued nor interrupted, as of the last write.
	Active time.Duration
	// Started is zero while the run is queued, and Ended while it is running.
	Created, Started, Ended time.Time
	Error                   string
	// Unread counts the messages that are not yet in the journal.
	Unread int

	retry task.Retry
}

// Retrying returns the model call that the run, or one beneath it, waits to make again, or nil.
func (r Run) Retrying() *task.Retry {
	if r.Status != task.Running || !time.Now().Before(r.retry.Until) {
		return nil
	}
	return &r.retry
}

// A Lineage is the ids of a run's ancestors, top first, and then its own.
type Lineage []string

// Root returns the id of the top-level run.
func (l Lineage) Root() string { return l[0] }

// ID returns the run's own id.
func (l Lineage) ID() string { return l[len(l)-1] }

// Parent returns the parent's id, or "".
func (l Lineage) Parent() string {
	if len(l) == 1 {
		return ""
	}
	return l[len(l)-2]
}

// Child returns the lineage of the child id.
func (l Lineage) Child(id string) Lineage { return append(l[:len(l):len(l)], id) }

// lock makes a write wait for the others in the same tree, which share budgets.
func (l Lineage) lock() txOptions { return txOptions{locks: []string{l.Root()}} }

// listRuns runs a selectRun query.
func (s *Store) listRuns(ctx context.Context, query string, args ...any) ([]Run, error) {
	return s.orphans.mark(list(ctx, s, newRunScanner().scan, query, args...))
}

func notFound(err error) error { return noRowsMeans(ErrNotFound, err) }

func getRun(ctx context.Context, q querier, id string) (Run, error) {
	return newRunScanner().scan(q.QueryRowContext(ctx, selectRun+`WHERE id = $1`, id))
}

// Run returns one run.
func (s *Store) Run(ctx context.Context, id string) (r Run, err error) {
	err = s.lookUp(ctx, func(ctx context.Context, q querier) error {
		r, err = getRun(ctx, q, id)
		r.Status = s.orphans.statusOf(r)
		return err
	})
	if errors.Is(err, ErrNotFound) && s.replaced.Load() {
		err = &Error{Cause: fmt.Errorf("%w: %w", ErrNotFound, ErrReplaced), Next: "a run that began before that is lost, so start it again"}
	}
	return r, err
}

// Body returns what a run was asked to do and, once it has been finished, its result.
func (s *Store) Body(ctx context.Context, id string) (spec, result []byte, err error) {
	err = s.lookUp(ctx, func(ctx context.Context, q querier) error {
		return notFound(q.QueryRowContext(ctx, `SELECT spec, result FROM bodies WHERE run = $1`, id).Scan(&spec, &result))
	})
	return spec, result, err
}

// Stalled lists the runs of a tree that have not completed and that nobody drives, oldest first.
func (s *Store) Stalled(ctx context.Context, root string) ([]Run, error) {
	return s.listRuns(ctx, selectRun+`WHERE root = $1 AND status <> 'completed' AND (status <> 'running' OR started_at = 0) ORDER BY created_at, id`, root)
}

// Branches returns the branches that the runs of a tree were finished with.
func (s *Store) Branches(ctx context.Context, root string) ([][]byte, error) {
	return list(ctx, s, column[[]byte], selectBranches, root)
}

const selectBranches = `SELECT branch FROM runs WHERE root = $1 AND branch IS NOT NULL ORDER BY created_at, id`

// Stopping returns those of the given runs that have ended or been asked to.
// A run that was lost with the store's files has only its ID and Status set.
func (s *Store) Stopping(ctx context.Context, ids []string) ([]Run, error) {
	const condition = `WHERE (cancel OR status <> 'running')`
	if s.onPostgres() {
		return list(ctx, s, newRunScanner().scan, selectRun+condition+` AND id = ANY ($1)`, ids)
	}
	// For IN, SQLite would first build an index of the ids.
	stopping, err := list(ctx, s, newRunScanner().scan, selectRun+`JOIN (SELECT value FROM json_each($1)) ON id = value `+condition, jsonList(ids))
	if err != nil || !s.replaced.Load() {
		return stopping, err
	}
	lost, err := list(ctx, s, func(row scanner) (Run, error) {
		id, err := column[string](row)
		return Run{ID: id, Status: task.Interrupted}, err
	}, `SELECT value FROM json_each($1) WHERE value NOT IN (SELECT id FROM runs)`, jsonList(ids))
	return slices.Concat(stopping, lost), err
}
