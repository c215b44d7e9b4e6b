package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

// ErrFragments means that rows are deleted, but the disk may still hold parts of them.
var ErrFragments = errors.New("fragments of what was deleted may remain on the disk")

// Erase calls remove, which deletes runs or memory, and then removes the deleted
// rows from the disk and frees their space. It works on a full disk. It takes time
// in proportion to the store's size, and other processes' writes wait meanwhile.
func (s *Store) Erase(ctx context.Context, remove func() error) error {
	if !s.onPostgres() {
		restore := s.reserve.release(ctx)
		defer restore()
	}
	// A checkpoint needs room before it frees any, so it must have the reserve first.
	if err := s.use(ctx, writing, func(db database) error { return db.checkpoint(ctx) }); err != nil {
		return adviseOnFullDisk(err)
	}
	removeErr := remove()
	if errors.As(removeErr, new(*Error)) {
		return adviseOnFullDisk(removeErr)
	}
	// After any other failure, the store still works, and some rows may be gone.
	err := s.deleteHidden(ctx)
	if err == nil {
		err = s.use(ctx, writing, func(db database) error { return db.compact(ctx) })
	}
	switch {
	case removeErr != nil:
		return removeErr
	case err != nil && !errors.Is(err, ErrFragments):
		return fmt.Errorf("what was deleted is still in the store's files: %w", adviseOnFullDisk(err))
	}
	return err
}

// adviseOnFullDisk replaces the advice to prune, which is what has just failed.
func adviseOnFullDisk(err error) error {
	if failure, ok := errors.AsType[*Error](err); ok && errors.Is(err, ErrDiskFull) {
		return &Error{Cause: failure.Cause, Next: "deleting needs a little room too, so free 20 MB on that disk, and try again"}
	}
	return err
}

// EndedBefore lists the top-level runs that had ended by a time.
func (s *Store) EndedBefore(ctx context.Context, before time.Time) ([]Run, error) {
	if err := s.releaseOrphans(ctx); err != nil {
		return nil, err
	}
	return list(ctx, s, newRunScanner().scan, selectRun+`WHERE parent = '' AND status <> 'running' AND ended_at <= $1`, before.UnixMilli())
}

// Delete deletes a top-level run that has ended, with all beneath it. It reports
// false if the run has been resumed or deleted since r was read. Call it under Erase.
func (s *Store) Delete(ctx context.Context, r Run) (deleted bool, err error) {
	ifUnchanged := func(statements ...string) error {
		return s.write(ctx, r.Lineage.lock(), func(ctx context.Context, q querier) error {
			_, err := column[int](q.QueryRowContext(ctx, `SELECT 1 FROM runs WHERE id = $1 AND opening = $2 AND status <> 'running'`, r.ID, r.Opening))
			if err != nil {
				return err
			}
			for _, query := range statements {
				if err := exec(ctx, q, query, r.ID); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err = ifUnchanged(`DELETE FROM runs WHERE root = $1`)
	if errors.Is(err, ErrDiskFull) {
		// There is no room to log so large a transaction. Put the run out of reach
		// of lists and resumes, and leave the rest to deleteHidden.
		err = ifUnchanged(`UPDATE runs SET parent = 'deleted', opening = opening + 1 WHERE id = $1`, `DELETE FROM bodies WHERE run = $1`)
	}
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	return err == nil, err
}

// deleteHidden deletes, in many small transactions, the trees that Delete could only hide.
func (s *Store) deleteHidden(ctx context.Context) error {
	// Each root comes after its tree, so an interrupted call leaves the rest for the next.
	ids, err := list(ctx, s, column[string], `SELECT id FROM runs
		WHERE root IN (SELECT id FROM runs WHERE parent = 'deleted') ORDER BY id = root`)
	if err != nil {
		return err
	}
	for _, id := range ids {
		for _, query := range []string{
			`DELETE FROM journal WHERE run = $1 AND seq IN (SELECT seq FROM journal WHERE run = $1 LIMIT 16)`,
			`DELETE FROM events WHERE seq IN (SELECT seq FROM events WHERE root = $1 LIMIT 16)`,
			`DELETE FROM runs WHERE id = $1`,
		} {
			if err := s.repeatUntilNoRows(ctx, query, id); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) repeatUntilNoRows(ctx context.Context, query string, args ...any) error {
	for more := true; more; {
		err := s.write(ctx, txOptions{}, func(ctx context.Context, q querier) (err error) {
			more, err = updated(ctx, q, query, args...)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
