package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the driver
)

const (
	readWriteParameters = "mode=rw&_pragma=busy_timeout(50)&_pragma=synchronous(NORMAL)&_pragma=foreign_keys(1)"
	// With readonly_shm, SQLite indexes the write-ahead log in memory if the -shm file is not in use.
	// Filling that file is all that a reader would need disk space for.
	readOnlyParameters = "mode=ro&readonly_shm=1&_pragma=busy_timeout(50)"
)

// openSQLite opens the store in dir. For reading, it settles for a read-only
// connection, with no migration, if the disk is full or the write lock is held.
func openSQLite(ctx context.Context, dir string, reserve *reserve, need access) (database, error) {
	db, err := openSQLiteAs(ctx, dir, reserve, false)
	if need != reading || !errors.Is(err, ErrDiskFull) && !errors.Is(err, ErrUnavailable) {
		return db, err
	}
	db, readOnlyErr := openSQLiteAs(ctx, dir, reserve, true)
	if readOnlyErr != nil {
		return nil, err
	}
	return db, nil
}

func openSQLiteAs(ctx context.Context, dir string, reserve *reserve, readOnly bool) (database, error) {
	releaseMachine, err := claimForMachine(dir)
	if err != nil {
		return nil, fmt.Errorf("open the store in %s: %w", dir, err)
	}
	db := &sqlite{
		releaseMachine: releaseMachine,
		files:          newSQLiteFiles(dir),
		readOnly:       readOnly,
		writeLock:      make(chan struct{}, 1),
		reserve:        reserve,
	}
	if err := db.open(ctx); err != nil {
		_ = db.close()
		return nil, fmt.Errorf("open the store in %s: %w", dir, explainSQLite(dir, err))
	}
	return db, nil
}

func (db *sqlite) open(ctx context.Context) (err error) {
	source := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(db.files.database), "/"),
		RawQuery: readWriteParameters,
	}
	if db.readOnly {
		source.RawQuery = readOnlyParameters
	}
	db.pool, err = sql.Open("sqlite", source.String())
	if err != nil {
		return err
	}

	if err := db.setUp(ctx, source.String()); err != nil {
		return err
	}
	db.pool.SetMaxOpenConns(5)
	db.pool.SetMaxIdleConns(5)
	db.readers = &prepared{on: db.pool}
	if !db.readOnly {
		if err := db.retryWhileLocked(ctx, time.Now(), func() error { return db.openWriter(ctx) }); err != nil {
			return err
		}
	}
	return db.files.remember()
}

func (db *sqlite) openWriter(ctx context.Context) error {
	if db.conn == nil {
		conn, err := db.pool.Conn(ctx)
		if err != nil {
			return err
		}
		db.conn = conn
		db.writer = &prepared{on: conn}
	}
	// Each write adds a few pages to the log, mostly the same ones. So a checkpoint, with
	// its two syncs, costs little more after 16 MB than after SQLite's default of 4.
	// FAST zeroes a deleted row in a page that is written anyway.
	return exec(ctx, db.conn, `PRAGMA wal_autocheckpoint = 4000; PRAGMA cache_size = -8000; PRAGMA secure_delete = FAST`)
}

// setUp creates or migrates the database. It takes no lock if there is nothing to do.
func (db *sqlite) setUp(ctx context.Context, source string) error {
	migrator, err := newMigrator(db.pool, goose.DialectSQLite3, "sqlite")
	if err != nil {
		return err
	}
	version, err := db.version(ctx)
	if err != nil {
		return err
	}
	needed, err := needsMigration(migrator, version)
	switch {
	case err != nil || !needed:
		return err
	case db.readOnly && version == 0:
		return os.ErrNotExist
	case db.readOnly:
		pool, err := openUnmigrated(ctx, source, db.pool)
		if err != nil {
			return err
		}
		old := db.pool
		db.pool = pool
		return old.Close()
	}

	// Two processes cannot both switch a new file to WAL, or both migrate it.
	unlock, err := lockSetUp(ctx, db.files.dir)
	if err != nil {
		return err
	}
	defer unlock()
	if err := db.files.create(); err != nil {
		return err
	}
	return db.retryWhileLocked(ctx, time.Now(), func() error {
		if version == 0 {
			// Incremental vacuum lets the file shrink on a disk that has no room for a copy of it.
			if err := exec(ctx, db.pool, `PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL`); err != nil {
				return err
			}
		}
		return migrate(ctx, migrator)
	})
}

// version returns the last migration applied, or 0.
func (db *sqlite) version(ctx context.Context) (version int64, err error) {
	if !db.files.hasContent() {
		return 0, nil
	}
	err = db.retryWhileLocked(ctx, time.Now(), func() error {
		migrated, err := column[bool](db.pool.QueryRowContext(ctx, `SELECT count(*) FROM sqlite_schema WHERE name = 'goose_db_version'`))
		if err != nil || !migrated {
			return err
		}
		return db.pool.QueryRowContext(ctx, selectVersion).Scan(&version)
	})
	return version, err
}

func lockSetUp(ctx context.Context, dir string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	lock := flock.New(filepath.Join(dir, "open.lock"))
	_, err = lock.TryLockContext(limited, 5*time.Millisecond)
	switch {
	case err == nil:
		return func() { _ = lock.Close() }, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case limited.Err() != nil:
		return nil, lockedError(0)
	}
	return nil, err
}
