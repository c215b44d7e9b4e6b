package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"mcp-agent-proxy/internal/wait"
)

const (
	connections    = 10
	connectTimeout = 5 * time.Second
	// The server ends a transaction that has been idle for idleTimeout, so that a
	// frozen process cannot keep its locks. queryTimeout is longer than that wait.
	idleTimeout  = 5 * time.Second
	queryTimeout = 20 * time.Second
	// A process that has not been seen for a lease is dead.
	heartbeat = 2 * time.Second
	lease     = 10 * time.Second

	// serverNow is the one clock that all machines share.
	serverNow = `(extract(epoch FROM clock_timestamp()) * 1000)::bigint`
)

type postgres struct {
	pool *sql.DB
	// A write takes each lock here before it does in the server. Otherwise one busy tree would
	// fill the pool with waiters, and if this process froze, each of them would hold the tree up for an idleTimeout.
	locks namedLocks

	startHeartbeat sync.Once
	stopHeartbeat  context.CancelFunc
	heartbeats     sync.WaitGroup
}

func openPostgres(ctx context.Context, url string) (database, error) {
	settings, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf(`the config's "store" is not a PostgreSQL URL: %w`, err) // pgx hides the password
	}
	if settings.ConnectTimeout == 0 {
		settings.ConnectTimeout = connectTimeout
	}
	// Not as a startup parameter, which PgBouncer refuses.
	limitIdling := stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, fmt.Sprint(`SET idle_in_transaction_session_timeout = `, idleTimeout.Milliseconds()))
		return err
	})
	db := &postgres{
		pool:          stdlib.OpenDB(*settings, limitIdling),
		locks:         namedLocks{byName: map[string]*namedLock{}},
		stopHeartbeat: func() {},
	}
	db.pool.SetMaxOpenConns(connections)
	db.pool.SetMaxIdleConns(connections)
	if err := db.migrate(ctx); err != nil {
		_ = db.pool.Close()
		return nil, fmt.Errorf("open the store: %w", explainPostgres(ctx, err))
	}
	return db, nil
}

// migrate takes no lock if there is nothing to do, so a process that is stopped as it starts holds up no other.
func (db *postgres) migrate(ctx context.Context) error {
	migrator, err := newMigrator(db.pool, goose.DialectPostgres, "postgres")
	if err != nil {
		return err
	}
	version, err := column[int64](db.pool.QueryRowContext(ctx, selectVersion))
	if err != nil && sqlState(err) != "42P01" { // a new database has no such table
		return err
	}
	needed, err := needsMigration(migrator, version)
	if err != nil || !needed {
		return err
	}

	// The lock is our own, since goose makes its version table before it takes one.
	conn, err := db.pool.Conn(ctx)
	if err != nil {
		return err
	}
	defer discard(conn) // which frees the lock, whatever went wrong
	if err := exec(ctx, conn, `SELECT pg_advisory_lock(hashtextextended('mcp-agent-proxy migrations', 0))`); err != nil {
		return err
	}
	return migrate(ctx, migrator)
}

// discard closes a connection, rather than give it back to the pool with its locks and settings.
func discard(conn *sql.Conn) {
	_ = conn.Raw(func(any) error { return driver.ErrBadConn })
}

func (db *postgres) read(ctx context.Context, do queryFunc) error {
	limited, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return explainPostgres(ctx, do(limited, db.pool))
}

func (db *postgres) lookUp(ctx context.Context, do queryFunc) error { return db.read(ctx, do) }

func (db *postgres) write(ctx context.Context, options txOptions, do queryFunc) error {
	return db.read(ctx, func(ctx context.Context, _ querier) error {
		for _, lock := range options.locks {
			unlock, err := db.locks.lock(ctx, lock)
			if err != nil {
				return err
			}
			defer unlock()
		}
		// At any other level, a transaction would not see what happened while it waited for its locks.
		tx, err := db.pool.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		for _, lock := range options.locks {
			if err := exec(ctx, tx, `SELECT pg_advisory_xact_lock(hashtextextended($1, 0))`, lock); err != nil {
				return err
			}
		}
		if err := do(ctx, tx); err != nil {
			return err
		}
		if err := tx.Commit(); err != nil {
			return fmt.Errorf("%w: %w", ErrInDoubt, err)
		}
		return nil
	})
}

// usable always succeeds, since the pool replaces its own broken connections.
func (db *postgres) usable(access) error { return nil }

// blocked has nothing to name, since the server ends a transaction that is left idle.
func (db *postgres) blocked() error { return nil }

// check leaves damage and disk space to the database's owner.
func (db *postgres) check(ctx context.Context) error {
	return db.write(ctx, txOptions{}, statement(`DELETE FROM proxies WHERE false`))
}

func (db *postgres) markAlive(ctx context.Context, id string) error {
	beat := statement(`INSERT INTO proxies (id, pid, seen_at) VALUES ($1, 0, `+serverNow+`)
		ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at`, id)
	if err := db.read(ctx, beat); err != nil {
		return err
	}
	db.startHeartbeat.Do(func() {
		ctx, db.stopHeartbeat = context.WithCancel(context.WithoutCancel(ctx))
		db.heartbeats.Go(func() {
			for wait.Sleep(ctx, heartbeat) {
				_ = db.read(ctx, beat) // the next beat tries again
			}
		})
	})
	return nil
}

// alive gives every process a fresh lease after a restart of the server, since none could beat meanwhile.
func (db *postgres) alive(ctx context.Context, id string) (alive bool, err error) {
	err = db.read(ctx, func(ctx context.Context, q querier) error {
		return q.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM proxies WHERE id = $1 AND stopped_at = 0 AND
			greatest(seen_at, extract(epoch FROM pg_postmaster_start_time()) * 1000) > `+serverNow+` - $2)`,
			id, lease.Milliseconds()).Scan(&alive)
	})
	return alive, err
}

func (db *postgres) lastSeen(ctx context.Context, id string) (seen time.Time, err error) {
	err = db.read(ctx, func(ctx context.Context, q querier) error {
		ages, err := collect(ctx, q, column[int64], `SELECT (`+serverNow+` - seen_at)::bigint FROM proxies WHERE id = $1`, id)
		if len(ages) > 0 {
			seen = time.Now().Add(-time.Duration(ages[0]) * time.Millisecond)
		}
		return err
	})
	return seen, err
}

func (db *postgres) close() error {
	db.stopHeartbeat()
	db.heartbeats.Wait()
	return db.pool.Close()
}
