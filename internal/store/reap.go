package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"mcp-agent-proxy/internal/task"
)

// reapTimeout bounds Reap's writes, which a command that only reads waits for.
const reapTimeout = time.Second

const selectRunsOfHolder = selectRun + `WHERE status = 'running' AND parent = '' AND holder = $1`

// Release marks an opening of a top-level run interrupted, if holder still has it.
func (s *Store) Release(ctx context.Context, id string, opening int, holder string) error {
	return s.write(ctx, Lineage{id}.lock(), release(id, opening, holder))
}

func release(id string, opening int, holder string) queryFunc {
	return func(ctx context.Context, q querier) error {
		r, err := getRun(ctx, q, id)
		if errors.Is(err, ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		if r.Status != task.Running || r.Opening != opening || r.Holder != holder {
			return nil
		}
		return end(ctx, q, r.Lineage, statusAfterRelease(r))
	}
}

func statusAfterRelease(r Run) task.Status {
	if r.Cancel {
		return task.Cancelled
	}
	return task.Interrupted
}

// interruptRunsOf releases every run of one holder.
func interruptRunsOf(ctx context.Context, db database, holder string) error {
	return db.write(ctx, txOptions{}, func(ctx context.Context, q querier) error {
		runs, err := collect(ctx, q, newRunScanner().scan, selectRunsOfHolder, holder)
		if err != nil {
			return err
		}
		for _, r := range runs {
			if err := release(r.ID, r.Opening, holder)(ctx, q); err != nil {
				return err
			}
		}
		return nil
	})
}

// Reap releases the runs of processes that have died. If the store cannot be
// written, this process reads those runs as released all the same.
func (s *Store) Reap(ctx context.Context) error {
	holders, err := list(ctx, s, column[string], `SELECT holder FROM runs
		WHERE status = 'running' AND parent = '' AND holder NOT IN ($1, $2)`, s.id, Cluster)
	if err != nil {
		return err
	}
	slices.Sort(holders) // for DISTINCT, SQLite would build a table at each call
	for _, holder := range slices.Compact(holders) {
		alive, err := s.alive(ctx, holder)
		if err != nil {
			return err
		}
		if alive {
			continue
		}
		runs, err := list(ctx, s, newRunScanner().scan, selectRunsOfHolder, holder)
		if err != nil {
			return err
		}
		s.orphans.add(runs)
	}
	if !s.onPostgres() { // whose writers do not share one lock
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, reapTimeout)
		defer cancel()
	}
	_ = s.releaseOrphans(ctx) // they stay in s.orphans for the next try
	return nil
}

func (s *Store) releaseOrphans(ctx context.Context) error {
	for _, r := range s.orphans.all() {
		if err := s.Release(ctx, r.ID, r.Opening, r.Holder); err != nil {
			return err
		}
		s.orphans.remove(r.ID)
	}
	return nil
}

// orphans are the top-level runs whose holder has died, and which are still stored as running.
type orphans struct {
	mu   sync.Mutex
	byID map[string]Run
}

func (o *orphans) add(runs []Run) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byID == nil {
		o.byID = map[string]Run{}
	}
	for _, r := range runs {
		o.byID[r.ID] = r
	}
}

func (o *orphans) remove(id string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.byID, id)
}

func (o *orphans) all() []Run {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Values(o.byID))
}

// mark gives the runs that a read has returned their statusOf, and passes its error on.
func (o *orphans) mark(runs []Run, err error) ([]Run, error) {
	for i := range runs {
		runs[i].Status = o.statusOf(runs[i])
	}
	return runs, err
}

// statusOf returns the status that a run will have once the orphans are released.
func (o *orphans) statusOf(r Run) task.Status {
	if r.Status != task.Running {
		return r.Status
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	// A run that another process has resumed since has that process as its holder.
	if root, ok := o.byID[r.Lineage.Root()]; ok && root.Holder == r.Holder {
		return statusAfterRelease(root)
	}
	return r.Status
}
