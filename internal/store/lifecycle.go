package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"mcp-agent-proxy/internal/task"
)

var (
	// ErrTooManyRuns means that the limit on live top-level runs has been reached.
	ErrTooManyRuns = errors.New("too many live runs")
	// ErrTooManyOwnRuns is an ErrTooManyRuns for the limit on one owner's.
	ErrTooManyOwnRuns = fmt.Errorf("%w of your own", ErrTooManyRuns)
	// ErrRunning means that a run cannot be opened, because someone else has opened it.
	ErrRunning = errors.New("the run is already running")
	// ErrFenced means that a run has ended or has passed to someone else.
	ErrFenced = errors.New("the run has ended or moved to another process")
)

// queueLock serialises the writes that involve other trees: admissions and claims.
const queueLock = "mcp-agent-proxy queue"

// An Opening starts or resumes a run.
type Opening struct {
	// Run gives Lineage, Kind, Owner, Label, Phase, Holder, Attempt, Budget and MaxCost.
	// Its Opening is the number that the caller last read, or 0 for a new run.
	Run
	Spec []byte
	// Entries are appended to the journal.
	Entries []task.Entry
	// Claims queue the run behind others; see Blocker.
	Claims []string
	// MaxRuns limits the live top-level runs in the whole store.
	MaxRuns int
	// MaxOwnRuns limits those of the run's Owner, unless it is 0.
	MaxOwnRuns int
	// Parent is the fence of the run that opens this one, if any.
	Parent *Fence
	// Caller is the client that opens a top-level run, or nil for the terminal.
	Caller *Caller
}

// Open makes a run running, and queued until someone acquires it. Of several
// callers that saw the same state, one succeeds and the rest get ErrRunning.
func (s *Store) Open(ctx context.Context, o Opening) error {
	options := o.Lineage.lock()
	if o.Parent == nil || len(o.Claims) > 0 {
		options.locks = []string{queueLock, o.Lineage.Root()}
	}
	// An orphan may be the run to resume, or may hold a claim or a place under the limit.
	if err := s.releaseOrphans(ctx); err != nil {
		return err
	}
	return s.writeAsHolder(ctx, options, func(ctx context.Context, q querier) error {
		if err := admit(ctx, q, o); err != nil {
			return err
		}
		open := create
		if o.Opening > 0 {
			open = reopen
		}
		if err := open(ctx, q, o); err != nil {
			return err
		}
		if err := putCaller(ctx, q, o); err != nil {
			return err
		}
		for _, path := range o.Claims {
			if err := exec(ctx, q, `INSERT INTO claims (run, path) VALUES ($1, $2)`, o.Lineage.ID(), blob(path)); err != nil {
				return err
			}
		}
		return nil
	})
}

// admit checks a child's parent fence, or a top-level run against MaxRuns and MaxOwnRuns.
func admit(ctx context.Context, q querier, o Opening) error {
	if o.Parent != nil {
		_, err := o.Parent.check(ctx, q)
		return err
	}
	var live, own int
	err := q.QueryRowContext(ctx, `SELECT count(*), count(*) FILTER (WHERE owner = $1) FROM runs
		WHERE status = 'running' AND parent = '' AND id <> $2`, blob(o.Owner), o.Lineage.ID()).Scan(&live, &own)
	switch {
	case err != nil:
		return err
	case o.MaxOwnRuns > 0 && own >= o.MaxOwnRuns:
		return ErrTooManyOwnRuns
	case live >= o.MaxRuns:
		return ErrTooManyRuns
	}
	return nil
}

// create and reopen return ErrRunning if another caller was first.

func create(ctx context.Context, q querier, o Opening) error {
	l := o.Lineage
	created, err := updated(ctx, q, `INSERT INTO runs (id, parent, root, lineage, kind, owner, label, phase, status, holder, attempt, entries, budget, created_at, max_cost, unpriced)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 'running', $9, $10, $11, $12, $13, $14, FALSE) ON CONFLICT DO NOTHING`,
		l.ID(), l.Parent(), l.Root(), strings.Join(l, " "), o.Kind, blob(o.Owner), blob(o.Label), blob(o.Phase),
		o.Holder, o.Attempt, len(o.Entries), o.Budget, now(), int64(o.MaxCost))
	if !created {
		return cmp.Or(err, ErrRunning)
	}
	if err := insertEntries(ctx, q, l.ID(), 0, o.Entries); err != nil {
		return err
	}
	return exec(ctx, q, `INSERT INTO bodies (run, spec) VALUES ($1, $2)`, l.ID(), o.Spec)
}

func reopen(ctx context.Context, q querier, o Opening) error {
	id := o.Lineage.ID()
	entries, err := emptyInbox(ctx, q, o)
	if err != nil {
		return noRowsMeans(ErrRunning, err)
	}
	var length int
	if err := q.QueryRowContext(ctx, `UPDATE runs SET status = 'running', opening = opening + 1, cancel = FALSE, started_at = 0, ended_at = 0,
		error = NULL, holder = $1, attempt = $2, budget = $3, label = $4, phase = $5, entries = entries + $6,
		max_cost = $9, unread = 0, inbox_closed = FALSE, retry_at = 0
		WHERE id = $7 AND opening = $8 AND status <> 'running' RETURNING entries`,
		o.Holder, o.Attempt, o.Budget, blob(o.Label), blob(o.Phase), len(entries), id, o.Opening, int64(o.MaxCost)).Scan(&length); err != nil {
		return noRowsMeans(ErrRunning, err)
	}
	if err := insertEntries(ctx, q, id, length-len(entries), entries); err != nil {
		return err
	}
	if err := exec(ctx, q, `DELETE FROM events WHERE root = $1`, id); err != nil {
		return err
	}
	return exec(ctx, q, `UPDATE bodies SET spec = $1, result = NULL WHERE run = $2`, o.Spec, id)
}

// HandOver leaves a running run to the cluster, so that it outlives this process.
func (s *Store) HandOver(ctx context.Context, id string) error {
	return s.write(ctx, Lineage{id}.lock(), statement(
		`UPDATE runs SET holder = $1 WHERE id = $2 AND holder = $3 AND status = 'running'`, Cluster, id, s.id))
}

// Acquire gives holder the right to write a running run, and takes it from any
// earlier holder, whose model call in flight is charged in full. A driver that
// acquires its own child passes its fence as parent.
func (s *Store) Acquire(ctx context.Context, r Run, holder string, parent *Fence) (*Fence, error) {
	f := &Fence{Lineage: r.Lineage}
	err := s.writeAsHolder(ctx, r.Lineage.lock(), func(ctx context.Context, q querier) error {
		if parent != nil {
			if _, err := parent.check(ctx, q); err != nil {
				return err
			}
		}
		var reserved reservation
		err := q.QueryRowContext(ctx, `UPDATE runs SET epoch = epoch + 1, holder = $1, started_at = CASE started_at WHEN 0 THEN $2 ELSE started_at END,
			inbox_closed = FALSE, retry_at = 0
			WHERE id = $3 AND opening = $4 AND status = 'running' RETURNING epoch, entries, unread, `+reservationColumns,
			holder, now(), r.ID, r.Opening).Scan(&f.epoch, &f.known.entries, &f.known.unread, &reserved.input, &reserved.output, &reserved.cost)
		if err != nil {
			return noRowsMeans(ErrFenced, err)
		}
		return settle(ctx, q, r.Lineage, reserved, reserved.inFull())
	})
	return f, err
}

// An Ending is how a run was finished.
type Ending struct {
	Status task.Status
	Error  string
	Result []byte
	Branch []byte // nil for none
	Active time.Duration
}

// Finish ends a run, and whatever still runs beneath it.
func (s *Store) Finish(ctx context.Context, f *Fence, e Ending) error {
	id := f.Lineage.ID()
	return s.write(ctx, f.Lineage.lock(), func(ctx context.Context, q querier) error {
		if _, err := f.check(ctx, q); err != nil {
			return err
		}
		if err := exec(ctx, q, `UPDATE bodies SET result = $1 WHERE run = $2`, e.Result, id); err != nil {
			return err
		}
		if err := exec(ctx, q, `UPDATE runs SET error = $1, branch = coalesce($2, branch), active_ms = $3 WHERE id = $4`,
			blob(task.Clip(e.Error, 500)), e.Branch, e.Active.Milliseconds(), id); err != nil {
			return err
		}
		return end(ctx, q, f.Lineage, e.Status)
	})
}

// end sets a running run's final status. It invalidates its fence, charges a call in flight, frees
// the claims, and ends the children in turn.
func end(ctx context.Context, q querier, l Lineage, status task.Status) error {
	var reserved reservation
	if err := q.QueryRowContext(ctx, `UPDATE runs SET status = $1, epoch = epoch + 1, cancel = FALSE, ended_at = $2
		WHERE id = $3 RETURNING `+reservationColumns, string(status), now(), l.ID()).Scan(&reserved.input, &reserved.output, &reserved.cost); err != nil {
		return err
	}
	if err := settle(ctx, q, l, reserved, reserved.inFull()); err != nil {
		return err
	}
	if err := exec(ctx, q, `DELETE FROM claims WHERE run = $1`, l.ID()); err != nil {
		return err
	}
	if status != task.Interrupted {
		status = task.Cancelled
	}
	return eachLiveChild(ctx, q, l, func(child Lineage) error { return end(ctx, q, child, status) })
}

func eachLiveChild(ctx context.Context, q querier, l Lineage, visit func(Lineage) error) error {
	// Without the cast, SQLite plans the query again for each value, in case a partial index fits it.
	ids, err := collect(ctx, q, column[string], `SELECT id FROM runs WHERE parent = CAST($1 AS TEXT) AND status = 'running'`, l.ID())
	if err != nil {
		return err
	}
	for _, id := range ids {
		if err := visit(l.Child(id)); err != nil {
			return err
		}
	}
	return nil
}

// Cancel asks a run to stop. One that is still queued is cancelled at once; any
// other is left to its driver, which stops its children.
func (s *Store) Cancel(ctx context.Context, l Lineage) error {
	return s.write(ctx, l.lock(), func(ctx context.Context, q querier) error { return cancel(ctx, q, l) })
}

// CancelChildren does the same for each live child of the fenced run.
func (s *Store) CancelChildren(ctx context.Context, f *Fence) error {
	return s.write(ctx, f.Lineage.lock(), func(ctx context.Context, q querier) error {
		if _, err := f.check(ctx, q); err != nil {
			return err
		}
		return eachLiveChild(ctx, q, f.Lineage, func(child Lineage) error { return cancel(ctx, q, child) })
	})
}

func cancel(ctx context.Context, q querier, l Lineage) error {
	r, err := getRun(ctx, q, l.ID())
	switch {
	case err != nil || r.Status != task.Running:
		return err
	case r.Started.IsZero():
		return end(ctx, q, l, task.Cancelled)
	}
	return exec(ctx, q, `UPDATE runs SET cancel = TRUE WHERE id = $1`, r.ID)
}
