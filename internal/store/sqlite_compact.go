package store

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// compact rewrites the database. Nothing less removes every trace of a row:
// moving one leaves a copy in the unused part of its old page.
func (db *sqlite) compact(ctx context.Context) error {
	err := db.vacuum(ctx)
	if !errors.Is(err, ErrDiskFull) {
		return err
	}
	next := "run `mcp-agent-proxy runs prune` again when there is free space the size of " + db.files.database
	var incremental bool
	err = db.withWriter(ctx, time.Now(), func() error {
		return db.conn.QueryRowContext(ctx, `SELECT auto_vacuum = 2 FROM pragma_auto_vacuum`).Scan(&incremental)
	})
	if err != nil {
		return err
	}
	if !incremental { // until its first vacuum, a file of format 2 cannot shrink in place
		return &Error{Cause: errors.New("the disk has no room to rewrite the store"), Next: next}
	}
	if err := db.shrink(ctx); err != nil {
		return err
	}
	err = db.vacuum(ctx)
	if errors.Is(err, ErrDiskFull) {
		return &Error{Cause: fmt.Errorf("%w: there is no room to rewrite the store", ErrFragments), Next: next}
	}
	return err
}

// vacuum needs free space the size of the rows that remain.
func (db *sqlite) vacuum(ctx context.Context) error {
	// The pragma converts a file that was made without it.
	err := db.withWriter(ctx, time.Now(), func() error { return exec(ctx, db.conn, `PRAGMA auto_vacuum = INCREMENTAL; VACUUM`) })
	// Even a failed attempt has filled the log.
	checkpointErr := db.checkpoint(ctx)
	if err != nil {
		return err
	}
	return checkpointErr
}

// shrink cuts the free pages off the file, in steps so small that the reserve holds one.
func (db *sqlite) shrink(ctx context.Context) error {
	for more := true; more; {
		err := db.withWriter(ctx, time.Now(), func() error {
			// It frees a page for each row that is read.
			if _, err := collect(ctx, db.conn, func(scanner) (bool, error) { return true, nil }, `PRAGMA incremental_vacuum(24)`); err != nil {
				return err
			}
			return db.conn.QueryRowContext(ctx, `SELECT freelist_count > 0 FROM pragma_freelist_count`).Scan(&more)
		})
		if err != nil {
			return err
		}
	}
	return db.checkpoint(ctx)
}

func (db *sqlite) checkpoint(ctx context.Context) error {
	return db.withWriter(ctx, time.Now(), func() error { return db.emptyWAL(ctx) })
}

// emptyWAL copies the write-ahead log into the database, and cuts both files to size.
// The caller holds db.writeLock.
func (db *sqlite) emptyWAL(ctx context.Context) error {
	var busy bool
	err := db.conn.QueryRowContext(context.WithoutCancel(ctx), `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, new(int), new(int))
	if err != nil {
		return err
	}
	if busy {
		return errCheckpointBusy
	}
	db.files.walSize.Store(0)
	return nil
}
