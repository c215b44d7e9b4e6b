// Package store keeps runs, their journals, budgets and claims, and agents'
// memory, in SQLite or PostgreSQL. Any number of processes may share one store.
//
// Each method is one transaction. A run is written only under a Fence, so a
// process that has lost a run cannot touch it again. The store does not read
// specs, results or journal entries: they are bytes, and come back whole.
//
// Queries are written once, with $N placeholders, for both databases. Foreign
// text is passed as []byte, since PostgreSQL's text refuses NUL and bad UTF-8.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/pressly/goose/v3"
)

//go:embed migrations
var migrations embed.FS

var (
	// ErrNotFound means that there is no such run.
	ErrNotFound = errors.New("no such run")
	// ErrUnavailable marks a failure that may pass: the database is out of reach.
	ErrUnavailable = errors.New("the store is unavailable")
	// ErrInDoubt marks, besides, a write that may have happened all the same.
	ErrInDoubt = errors.New("the commit was not confirmed")

	errClosed = errors.New("the store is closed")
)

// A querier runs statements, inside a transaction or not.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// A work is the body of a transaction or a read. It uses the context that it is given.
type work func(ctx context.Context, q querier) error

// txOptions tune one write.
type txOptions struct {
	// locks serialise writes that name the same one. Name queueLock before a run's root.
	locks []string
	// sync makes the write survive a power cut.
	sync bool
}

// A database is what differs between SQLite and PostgreSQL.
type database interface {
	read(context.Context, work) error
	write(context.Context, txOptions, work) error
	// enrol shows other processes that this one lives, until close.
	enrol(ctx context.Context, id string) error
	// alive reports whether the process that enrolled as id still lives.
	alive(ctx context.Context, id string) (bool, error)
	close() error
}

// A Store is safe for concurrent use.
type Store struct {
	id, url, stateDir string

	// turn is held while connecting or closing.
	turn   chan struct{}
	db     atomic.Pointer[database]
	closed atomic.Bool
}

// New returns the store at a postgres:// URL or, if url is empty, the SQLite
// file in stateDir. It connects and migrates on first use, and tries again on the
// next if that fails, so a store that is down holds up nothing else.
func New(url, stateDir string) *Store {
	return &Store{id: uuid.NewString(), url: url, stateDir: stateDir, turn: make(chan struct{}, 1)}
}

// ID names this process as the holder of runs.
func (s *Store) ID() string { return s.id }

// onPostgres tells the few queries that differ which form to take.
func (s *Store) onPostgres() bool { return s.url != "" }

// Ping reports whether the store can be used.
func (s *Store) Ping(ctx context.Context) error {
	return s.read(ctx, func(ctx context.Context, q querier) error {
		return q.QueryRowContext(ctx, `SELECT 1`).Scan(new(int))
	})
}

// Close records a clean shutdown and disconnects.
func (s *Store) Close() error {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	db := s.db.Load()
	if s.closed.Swap(true) || db == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	err := (*db).write(ctx, txOptions{}, statement(`UPDATE proxies SET stopped_at = $1 WHERE id = $2`, now(), s.id))
	return errors.Join(err, (*db).close())
}

func (s *Store) read(ctx context.Context, do work) error {
	db, err := s.connect(ctx)
	if err != nil {
		return err
	}
	return db.read(ctx, do)
}

func (s *Store) write(ctx context.Context, options txOptions, do work) error {
	db, err := s.connect(ctx)
	if err != nil {
		return err
	}
	return db.write(ctx, options, do)
}

func (s *Store) connect(ctx context.Context) (database, error) {
	if db := s.db.Load(); db != nil && !s.closed.Load() {
		return *db, nil
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if s.closed.Load() {
		return nil, errClosed
	}
	if db := s.db.Load(); db != nil {
		return *db, nil
	}
	open := openSQLite
	if s.onPostgres() {
		open = openPostgres
	}
	db, err := open(ctx, s.url, s.stateDir)
	if err != nil {
		return nil, err
	}
	if err := s.enrol(ctx, db); err != nil {
		return nil, errors.Join(err, db.close())
	}
	s.db.Store(&db)
	return db, nil
}

// migrate brings db to this release's format. The caller keeps other processes out.
func migrate(ctx context.Context, db *sql.DB, dialect goose.Dialect, folder string) error {
	files, err := fs.Sub(migrations, "migrations/"+folder)
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, db, files)
	if err != nil {
		return err
	}
	have, want, err := provider.GetVersions(ctx)
	switch {
	case err != nil:
		return err
	case have > want:
		return fmt.Errorf("it has format %d, from a newer release, and this one reads up to %d; upgrade mcp-agent-proxy", have, want)
	case have < want:
		_, err = provider.Up(ctx)
	}
	return err
}
