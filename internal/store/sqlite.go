package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the driver
)

// sqlite writes through one connection, so that this process's writers queue in
// order here rather than poll for the file's lock.
type sqlite struct {
	dir     string
	pool    *sql.DB
	readers *prepared
	conn    *sql.Conn
	writer  *prepared     // on conn
	turn    chan struct{} // held while conn is in use
	self    *flock.Flock
}

func openSQLite(ctx context.Context, _, stateDir string) (database, error) {
	db := &sqlite{dir: filepath.Join(stateDir, "store"), turn: make(chan struct{}, 1)}
	if err := db.open(ctx); err != nil {
		if db.pool != nil {
			_ = db.pool.Close()
		}
		return nil, fmt.Errorf("open the store in %s: %w", db.dir, err)
	}
	return db, nil
}

func (db *sqlite) open(ctx context.Context) (err error) {
	if err := os.MkdirAll(filepath.Join(db.dir, "holders"), 0o700); err != nil {
		return err
	}
	// Two processes cannot both switch a new file to WAL, or both migrate it.
	opening := flock.New(filepath.Join(db.dir, "open.lock"))
	if _, err := opening.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return err
	}
	defer func() { _ = opening.Close() }()

	// Make the file ourselves, since SQLite's would be readable by all; it gives
	// the journal files the same mode. Never open one that exists: closing a
	// descriptor drops the locks that this process holds on the file.
	path := filepath.Join(db.dir, "runs.db")
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			return err
		}
	}
	source := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: "_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(NORMAL)&_pragma=foreign_keys(1)",
	}
	if db.pool, err = sql.Open("sqlite", source.String()); err != nil {
		return err
	}
	db.pool.SetMaxOpenConns(5)
	db.pool.SetMaxIdleConns(5)
	if err := migrate(ctx, db.pool, goose.DialectSQLite3, "sqlite"); err != nil {
		return err
	}
	if db.conn, err = db.pool.Conn(ctx); err != nil {
		return err
	}
	db.readers, db.writer = &prepared{on: db.pool}, &prepared{on: db.conn}
	// Each write adds a few pages to the log, mostly the same ones. So a checkpoint, with
	// its two syncs, costs little more after 16 MB than after SQLite's default of 4.
	return exec(ctx, db.conn, `PRAGMA wal_autocheckpoint = 4000; PRAGMA cache_size = -8000`)
}

// Statements are short, and one that can be cancelled costs a goroutine, so the
// context ends only the wait for a turn.

func (db *sqlite) read(ctx context.Context, do work) error {
	return do(context.WithoutCancel(ctx), db.readers)
}

func (db *sqlite) write(ctx context.Context, options txOptions, do work) (err error) {
	select {
	case db.turn <- struct{}{}:
		defer func() { <-db.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	ctx = context.WithoutCancel(ctx)
	if options.sync {
		// A pragma acts when it is prepared, so these two bypass the cache.
		if err := exec(ctx, db.conn, `PRAGMA synchronous = FULL`); err != nil {
			return err
		}
		defer func() { _ = exec(ctx, db.conn, `PRAGMA synchronous = NORMAL`) }()
	}
	if err := exec(ctx, db.writer, `BEGIN IMMEDIATE`); err != nil {
		return err
	}
	committed := false
	defer func() {
		if !committed {
			_ = exec(ctx, db.writer, `ROLLBACK`) // some errors have rolled back already
		}
	}()
	if err := do(ctx, db.writer); err != nil {
		return err
	}
	err = exec(ctx, db.writer, `COMMIT`)
	committed = err == nil
	return err
}

// A process lives for as long as it holds the lock on its file: the system frees
// it however the process ends.
func (db *sqlite) holderFile(id string) string { return filepath.Join(db.dir, "holders", id+".lock") }

func (db *sqlite) enrol(_ context.Context, id string) error {
	db.self = flock.New(db.holderFile(id))
	return db.self.Lock()
}

func (db *sqlite) alive(_ context.Context, id string) (bool, error) {
	// A shared lock, so that two processes that both look do not see each other.
	probe := flock.New(db.holderFile(id), flock.SetFlag(os.O_RDONLY))
	free, err := probe.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if free {
		err = probe.Close()
		_ = os.Remove(probe.Path())
	}
	return !free, err
}

func (db *sqlite) close() error {
	db.turn <- struct{}{}
	defer func() { <-db.turn }()
	db.writer.close()
	err := errors.Join(db.conn.Close(), db.pool.Close())
	if db.self != nil {
		err = errors.Join(err, db.self.Close())
		_ = os.Remove(db.self.Path()) // whoever saw it unlocked may have been first
	}
	return err
}
