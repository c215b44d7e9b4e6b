package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

const (
	connections    = 10
	connectTimeout = 5 * time.Second
	// The server ends a transaction that has been idle for idleTimeout, so that a
	// frozen process cannot keep its locks. workTimeout outlasts that wait.
	idleTimeout = 5 * time.Second
	workTimeout = 20 * time.Second
	// A process that has not been seen for a lease is dead.
	heartbeat = 2 * time.Second
	lease     = 10 * time.Second

	// serverNow is the one clock that all machines share.
	serverNow = `(extract(epoch FROM clock_timestamp()) * 1000)::bigint`
)

type postgres struct {
	pool *sql.DB
	// A write takes each lock here before it does in the server. Otherwise one busy tree would
	// fill the pool with waiters, and a freeze would hold it up for an idleTimeout for each of them.
	turns turns

	stopBeating context.CancelFunc
	beating     sync.WaitGroup
}

func openPostgres(ctx context.Context, url, _ string) (database, error) {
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
	db := &postgres{pool: stdlib.OpenDB(*settings, limitIdling), turns: turns{byName: map[string]*turn{}}, stopBeating: func() {}}
	db.pool.SetMaxOpenConns(connections)
	db.pool.SetMaxIdleConns(connections)
	if err := db.migrate(ctx); err != nil {
		_ = db.pool.Close()
		return nil, fmt.Errorf("open the store: %w", classify(ctx, err))
	}
	return db, nil
}

// migrate holds a lock of its own, since goose makes its version table before it takes one.
func (db *postgres) migrate(ctx context.Context) error {
	conn, err := db.pool.Conn(ctx)
	if err != nil {
		return err
	}
	// Dropping the connection frees the lock, whatever went wrong.
	defer func() { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }()
	if err := exec(ctx, conn, `SELECT pg_advisory_lock(hashtextextended('mcp-agent-proxy migrations', 0))`); err != nil {
		return err
	}
	return migrate(ctx, db.pool, goose.DialectPostgres, "postgres")
}

func (db *postgres) read(ctx context.Context, do work) error {
	limited, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	return classify(ctx, do(limited, db.pool))
}

func (db *postgres) write(ctx context.Context, options txOptions, do work) error {
	return db.read(ctx, func(ctx context.Context, _ querier) error {
		for _, lock := range options.locks {
			release, err := db.turns.take(ctx, lock)
			if err != nil {
				return err
			}
			defer release()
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

// classify marks the errors that a later try may not meet.
func classify(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	passing := slices.ContainsFunc([]error{
		driver.ErrBadConn, pgconn.ErrConnClosed, sql.ErrTxDone, io.EOF, io.ErrUnexpectedEOF, context.DeadlineExceeded,
	}, func(target error) bool { return errors.Is(err, target) })
	if refused, ok := errors.AsType[*pgconn.PgError](err); ok {
		// Connection faults, rollbacks, shutdowns; too many clients, idle too long, now a standby.
		passing = slices.Contains([]string{"08", "40", "57"}, refused.Code[:2]) ||
			slices.Contains([]string{"53300", "25P03", "25006"}, refused.Code)
	} else if _, ok := errors.AsType[net.Error](err); ok || pgconn.SafeToRetry(err) {
		passing = true
	}
	if passing {
		return fmt.Errorf("%w; check that PostgreSQL is running, then try again (%w)", ErrUnavailable, err)
	}
	return err
}

func (db *postgres) enrol(ctx context.Context, id string) error {
	beat := statement(`INSERT INTO proxies (id, pid, seen_at) VALUES ($1, 0, `+serverNow+`)
		ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at`, id)
	if err := db.read(ctx, beat); err != nil {
		return err
	}
	ctx, db.stopBeating = context.WithCancel(context.WithoutCancel(ctx))
	db.beating.Go(func() {
		for tick := time.Tick(heartbeat); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				_ = db.read(ctx, beat) // the next beat tries again
			}
		}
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

func (db *postgres) close() error {
	db.stopBeating()
	db.beating.Wait()
	return db.pool.Close()
}
