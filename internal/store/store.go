// Package store keeps runs, their journals, budgets and claims, and agents'
// memory, in SQLite or PostgreSQL. Any number of processes may share one store.
//
// Each method is atomic, unless it says otherwise. A run is written only
// under a Fence, so a process that has lost a run cannot touch it again. The store
// does not read specs, results or journal entries: they are bytes, and come back whole.
//
// Reading needs neither the write lock nor free disk space. A wait for a lock ends
// with its context. A failure that the user can fix is an *Error, which says how.
//
// Queries are written once, with $N placeholders, for both databases. Text from
// outside is passed as []byte, since PostgreSQL's text refuses NUL and bad UTF-8.
package store

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"
)

// A querier runs statements, inside a transaction or not.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// A queryFunc is the body of a transaction or a read. It uses the context that it
// is given. It may be called on another goroutine, and again after an attempt that was rolled back.
type queryFunc func(ctx context.Context, q querier) error

// txOptions tune one write.
type txOptions struct {
	// locks serialise writes that name the same one. Name queueLock before a run's root.
	locks []string
	// sync makes the write survive a power cut.
	sync bool
}

// An access says what an operation needs of the database.
type access int

const (
	reading access = iota
	writing
	// updating is writing to what is already stored. If the files have just been
	// replaced, the next read says so, and nothing else depends on the write.
	updating
)

// A database is what differs between SQLite and PostgreSQL.
type database interface {
	read(context.Context, queryFunc) error
	// lookUp is read for one row that an index finds. Writes may wait for it.
	lookUp(context.Context, queryFunc) error
	write(context.Context, txOptions, queryFunc) error
	// usable fails if the database must be opened again before such an access.
	usable(access) error
	// blocked returns the error for a lock that an operation is waiting for, or nil.
	blocked() error
	// markAlive shows other processes that this one lives, until close. It may be called again.
	markAlive(ctx context.Context, id string) error
	// alive reports whether the process that called markAlive with id still lives.
	alive(ctx context.Context, id string) (bool, error)
	// lastSeen returns when that process last showed that it works, by this machine's clock, or zero if that is unknown.
	lastSeen(ctx context.Context, id string) (time.Time, error)
	// check looks for what would make reads or writes fail.
	check(context.Context) error
	// checkpoint moves what is logged into the database's own files.
	checkpoint(context.Context) error
	// compact removes deleted rows from the disk.
	compact(context.Context) error
	close() error
}

// exclusive is the weight that takes all of Store.gate.
const exclusive = math.MaxInt64

// A Store is safe for concurrent use.
type Store struct {
	id  string
	url string // of PostgreSQL; empty for SQLite
	dir string // of SQLite's files

	reserve *reserve
	orphans orphans
	// replaced is set once the SQLite files have been deleted or replaced while open.
	replaced atomic.Bool
	// registered is set once this process is in the table of proxies.
	registered atomic.Bool

	// gate guards the fields below. Each operation holds 1 of it. Connecting,
	// pausing and closing hold all of it, and so wait for the operations in flight.
	gate   *semaphore.Weighted
	db     database // nil while disconnected
	closed bool
}

// New returns the store at a postgres:// URL or, if url is empty, the SQLite
// file in stateDir. It connects and migrates on first use, and tries again on the
// next if that fails, so a store that is down holds up nothing else.
func New(url, stateDir string) *Store {
	dir := filepath.Join(stateDir, "store")
	return &Store{
		id:      uuid.NewString(),
		url:     url,
		dir:     dir,
		reserve: newReserve(dir),
		gate:    semaphore.NewWeighted(exclusive),
	}
}

// ID names this process as the holder of runs.
func (s *Store) ID() string { return s.id }

// onPostgres tells the few queries that differ which form to take.
func (s *Store) onPostgres() bool { return s.url != "" }

// Ping reports whether the store can be read.
func (s *Store) Ping(ctx context.Context) error {
	return s.read(ctx, func(ctx context.Context, q querier) error {
		return q.QueryRowContext(ctx, `SELECT 1`).Scan(new(int))
	})
}

// Check looks for damage, a full disk, and a write lock that is not given up.
// On SQLite it reads the whole file.
func (s *Store) Check(ctx context.Context) error {
	return s.use(ctx, writing, func(db database) error { return db.check(ctx) })
}

// Blocked returns the error that names the process whose lock an operation is
// waiting for, or nil if none is waiting. It does not wait itself.
func (s *Store) Blocked() error {
	if !s.gate.TryAcquire(1) {
		return nil
	}
	defer s.gate.Release(1)
	if s.db == nil {
		return nil
	}
	return s.db.blocked()
}

// Pause waits for the operations in flight, and holds back new ones until resume
// is called. In between this process holds no lock, so it can be suspended.
func (s *Store) Pause(ctx context.Context) (resume func(), err error) {
	if err := s.gate.Acquire(ctx, exclusive); err != nil {
		return nil, context.Cause(ctx)
	}
	return func() { s.gate.Release(exclusive) }, nil
}

// Close waits for the operations in flight, records a clean shutdown and disconnects.
func (s *Store) Close() error {
	resume, err := s.Pause(context.Background())
	if err != nil {
		return err
	}
	defer resume()
	s.closed = true
	db := s.db
	s.db = nil
	if db == nil {
		return nil
	}
	if s.registered.Load() && db.usable(writing) == nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		err = db.write(ctx, txOptions{}, statement(`UPDATE proxies SET stopped_at = $1 WHERE id = $2`, now(), s.id))
	}
	return errors.Join(err, db.close())
}

func (s *Store) read(ctx context.Context, do queryFunc) error {
	return s.use(ctx, reading, func(db database) error { return db.read(ctx, do) })
}

func (s *Store) lookUp(ctx context.Context, do queryFunc) error {
	return s.use(ctx, reading, func(db database) error { return db.lookUp(ctx, do) })
}

func (s *Store) write(ctx context.Context, options txOptions, do queryFunc) error {
	need := updating
	if options.sync {
		need = writing
	}
	return s.use(ctx, need, func(db database) error { return db.write(ctx, options, do) })
}

// use calls do with a connected database. do must not call the Store.
func (s *Store) use(ctx context.Context, need access, do func(database) error) error {
	for {
		if !s.gate.TryAcquire(1) && s.gate.Acquire(ctx, 1) != nil {
			return context.Cause(ctx)
		}
		if s.db != nil && s.db.usable(need) == nil {
			break
		}
		s.gate.Release(1)
		if err := s.connect(ctx, need); err != nil {
			return err
		}
	}
	defer s.gate.Release(1)
	return do(s.db)
}

// connect opens the database, in place of one that is no longer usable.
func (s *Store) connect(ctx context.Context, need access) error {
	resume, err := s.Pause(ctx)
	if err != nil {
		return err
	}
	defer resume()
	if s.closed {
		return errClosed
	}
	if s.db != nil {
		err := s.db.usable(need)
		if err == nil {
			return nil // another goroutine came first
		}
		if errors.Is(err, ErrReplaced) {
			s.replaced.Store(true)
		}
		_ = s.db.close() // nothing more is wanted from it
		s.db = nil
		s.registered.Store(false)
	}

	db, err := s.open(ctx, need)
	if err != nil {
		return err
	}
	if s.replaced.Load() {
		// A restored copy may hold an earlier state of this process's runs, which their drivers must not add to.
		if err := interruptRunsOf(ctx, db, s.id); err != nil {
			return errors.Join(err, db.close())
		}
	}
	s.db = db
	return nil
}

func (s *Store) open(ctx context.Context, need access) (database, error) {
	if s.onPostgres() {
		return openPostgres(ctx, s.url)
	}
	return openSQLite(ctx, s.dir, s.reserve, need)
}
