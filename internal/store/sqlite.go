package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"mcp-agent-proxy/internal/wait"
)

// lockTimeout is how long an operation waits for another process's lock.
const lockTimeout = 10 * time.Second

// sqlite writes through one connection, so that this process's writers queue in
// order here rather than poll for the file's lock.
type sqlite struct {
	files    *sqliteFiles
	readOnly bool
	reserve  *reserve
	pool     *sql.DB
	readers  *prepared // on pool

	queue writeQueue
	// writeLock is held while the two fields below are in use.
	writeLock chan struct{}
	conn      *sql.Conn
	writer    *prepared // on conn

	releaseMachine func()
	lockOwner      lockOwner
	waiting        atomic.Int32                // operations that have found the file locked
	writes         atomic.Int32                // that are under way, or queued
	refused        atomic.Bool                 // the last transaction found the file locked
	holderLock     atomic.Pointer[flock.Flock] // nil before markAlive
	heartbeat      heartbeatFile
}

func (db *sqlite) usable(need access) error {
	if db.readOnly && need != reading {
		return errors.New("the store is open only for reading")
	}
	if need == updating && db.files.checkedRecently() {
		return nil
	}
	if db.files.replaced() {
		return ErrReplaced
	}
	return nil
}

// Statements are short, and one that can be cancelled costs a goroutine. So read
// and write let the context end only their waits for a lock.

func (db *sqlite) read(ctx context.Context, do queryFunc) error {
	return db.retryWhileLocked(ctx, time.Now(), func() error {
		return do(context.WithoutCancel(ctx), db.readers)
	})
}

// lookUp borrows the writer's connection if that is idle. Any other connection drops its cache of pages at each commit.
func (db *sqlite) lookUp(ctx context.Context, do queryFunc) error {
	if db.readOnly {
		return db.read(ctx, do)
	}
	return db.retryWhileLocked(ctx, time.Now(), func() error {
		select {
		case db.writeLock <- struct{}{}:
			defer func() { <-db.writeLock }()
			return do(context.WithoutCancel(ctx), db.writer)
		default:
			return do(context.WithoutCancel(ctx), db.readers)
		}
	})
}

func (db *sqlite) write(ctx context.Context, options txOptions, do queryFunc) error {
	began := time.Now()
	db.writes.Add(1)
	defer db.writes.Add(-1)
	if db.writeInBatch(ctx, options, do) {
		return nil
	}
	// Alone, it gets its own error, and waits out another process's lock.
	return db.withWriter(ctx, began, func() error { return db.transact(ctx, options, do) })
}

// withWriter calls do while it alone uses db.conn. It calls do again while the file
// is locked, and once more on a full disk if emptying the write-ahead log makes room.
// The wait for a lock counts from began.
func (db *sqlite) withWriter(ctx context.Context, began time.Time, do func() error) error {
	select {
	case db.writeLock <- struct{}{}:
		defer func() { <-db.writeLock }()
	case <-ctx.Done():
		return db.cancelled(ctx)
	}
	err := db.retryWhileLocked(ctx, began, do)
	if !errors.Is(err, ErrDiskFull) {
		return err
	}
	db.reserve.cover(0) // the rest of it is for this checkpoint
	if db.retryWhileLocked(ctx, began, func() error { return db.emptyWAL(ctx) }) == nil {
		err = db.retryWhileLocked(ctx, began, do)
	}
	if errors.Is(err, ErrDiskFull) {
		db.reserve.noteFull()
	}
	return err
}

// transact runs one transaction. The caller holds db.writeLock.
func (db *sqlite) transact(ctx context.Context, options txOptions, do queryFunc) error {
	if !db.reserve.cover(db.files.walSize.Load()) {
		return diskFullError(db.files.dir)
	}
	ctx = context.WithoutCancel(ctx)
	if options.sync {
		// A pragma acts when it is prepared, so these two bypass the cache.
		if err := exec(ctx, db.conn, `PRAGMA synchronous = FULL`); err != nil {
			return err
		}
		defer func() { _ = exec(ctx, db.conn, `PRAGMA synchronous = NORMAL`) }()
	}
	err := exec(ctx, db.writer, `BEGIN IMMEDIATE`)
	db.refused.Store(isLocked(err))
	if err != nil {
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

// retryWhileLocked calls try until it meets no other process's lock, ctx ends, or
// lockTimeout has passed since began. SQLite itself waits only briefly in each try.
func (db *sqlite) retryWhileLocked(ctx context.Context, began time.Time, try func() error) error {
	err := try()
	if isLocked(err) {
		db.waiting.Add(1)
		defer db.waiting.Add(-1)
	}
	for isLocked(err) {
		if time.Since(began) > lockTimeout {
			return db.blocked()
		}
		if !wait.Sleep(ctx, time.Millisecond) {
			return db.cancelled(ctx)
		}
		err = try()
	}
	return explainSQLite(db.files.dir, err)
}

func (db *sqlite) blocked() error {
	// When one write gives up, those behind it wait for the same lock, before any has tried it.
	if db.waiting.Load() == 0 && (db.writes.Load() == 0 || !db.refused.Load()) {
		return nil
	}
	return lockedError(db.lockOwner.pid(db.files.shm))
}

// cancelled is the error of a wait whose context has ended.
func (db *sqlite) cancelled(ctx context.Context) error {
	if locked := db.blocked(); locked != nil {
		return fmt.Errorf("%w: %w", context.Cause(ctx), locked)
	}
	return context.Cause(ctx)
}

func (db *sqlite) check(ctx context.Context) error {
	var verdict string
	err := db.retryWhileLocked(ctx, time.Now(), func() error {
		return db.pool.QueryRowContext(ctx, `PRAGMA quick_check(1)`).Scan(&verdict)
	})
	if err != nil {
		return err
	}
	if verdict != "ok" {
		return damagedError(db.files.dir, verdict)
	}
	if err := probeFolder(db.files.dir); err != nil {
		return explainSQLite(db.files.dir, err)
	}
	return db.write(ctx, txOptions{}, func(context.Context, querier) error { return nil })
}

// close is also for a database that was opened only in part.
func (db *sqlite) close() error {
	// While the files are open, no new one can have the same identity.
	db.files.removeOrphanedWAL()
	var errs []error
	if db.conn != nil {
		db.writer.close()
		errs = append(errs, db.conn.Close())
	}
	if db.pool != nil {
		errs = append(errs, db.pool.Close())
	}
	db.lockOwner.close()
	if _, err := os.Stat(db.files.wal); err != nil && db.files.walSize.Load() > 0 && !db.readOnly {
		db.reserve.cover(0) // the last connection has taken the log with it
	}
	db.releaseMachine()
	return errors.Join(append(errs, db.unmarkAlive())...)
}
