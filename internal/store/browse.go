package store

import (
	"context"
	"math"
	"time"

	"mcp-agent-proxy/internal/task"
)

// A RunFilter selects top-level runs. Its zero value selects all.
type RunFilter struct {
	Owner  *string
	Status task.Status
	Kind   string
	// Before, if set, selects the runs that are listed after that one.
	Before Place
}

// A Place is where a run stands in the list of runs. It stays valid as runs come and go.
type Place struct {
	Created time.Time
	ID      string
}

// TopRuns lists the top-level runs that f selects, newest first. They
// have what a list shows: no Owner, Opening, Attempt, limits, Reserved or Unread.
func (s *Store) TopRuns(ctx context.Context, f RunFilter, limit int) ([]Run, error) {
	created := int64(math.MaxInt64)
	if f.Before.ID != "" {
		created = f.Before.Created.UnixMilli()
	}
	query := selectListed + `WHERE parent = '' AND created_at <= $1 AND (created_at < $1 OR id < $2) AND $3 IN ('', status) AND $4 IN ('', kind)`
	args := []any{created, f.Before.ID, string(f.Status), f.Kind, limit}
	if f.Owner != nil {
		query += ` AND owner = $6`
		args = append(args, blob(*f.Owner))
	}
	return s.orphans.mark(list(ctx, s, newListedScanner().scan, query+` ORDER BY created_at DESC, id DESC LIMIT $5`, args...))
}

// LiveRuns lists the top-level runs that are running, in no order. The limit on live runs bounds it.
func (s *Store) LiveRuns(ctx context.Context) ([]Run, error) {
	return s.listRuns(ctx, selectRun+`WHERE parent = '' AND status = 'running'`)
}
