package store

import (
	"context"
	"encoding/json"
	"time"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wait"
)

// A Caller is the client that last started or resumed a top-level run.
type Caller struct {
	// Request is a digest of what it asked for. It is "" once the client knows the run's id.
	Request string
	// Ticket names the call that is responsible for the run. It passes to a retry.
	Ticket string

	// Token is a salted digest of a named token's secret, a signed-in user's groups, or "" for the local user.
	Token string
	// Config is the path of the config that names the token.
	Config string
	// AllowedTools is the token's list as last seen. nil allows everything.
	AllowedTools []string
	// Revoked is set if the run was stopped because the token was removed.
	Revoked bool

	// These are filled in by reads.
	Run    string
	Holder string    // the run's
	Waiter string    // the process in which the call waits, or "" if its client has gone
	Since  time.Time // when the call came, or its client went
}

const selectCaller = `SELECT run, request, ticket, waiter, seen_at, token, config, allowed_tools, revoked, holder
	FROM callers JOIN runs ON id = run `

func scanCaller(row scanner) (Caller, error) {
	var (
		c     Caller
		since int64
		tools []byte
	)
	if err := row.Scan(&c.Run, &c.Request, &c.Ticket, &c.Waiter, &since, &c.Token, &c.Config, &tools, &c.Revoked, &c.Holder); err != nil {
		return c, err
	}
	c.Since = moment(since)
	return c, json.Unmarshal(tools, &c.AllowedTools)
}

// putCaller replaces the caller of a top-level run that is being opened.
func putCaller(ctx context.Context, q querier, o Opening) error {
	if o.Parent != nil {
		return nil
	}
	id, c := o.Lineage.ID(), o.Caller
	if err := exec(ctx, q, `DELETE FROM callers WHERE run = $1`, id); err != nil || c == nil {
		return err
	}
	return exec(ctx, q, `INSERT INTO callers (run, request, ticket, waiter, seen_at, token, config, allowed_tools) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
		id, c.Request, c.Ticket, o.Holder, now(), c.Token, blob(c.Config), blob(task.Encode(c.AllowedTools)))
}

// Of returns the caller of a top-level run, or the zero Caller if it has none.
func (table CallerTable) Of(ctx context.Context, run string) (Caller, error) {
	found, err := list(ctx, table.store, scanCaller, selectCaller+`WHERE run = $1`, run)
	if len(found) == 0 {
		return Caller{}, err
	}
	return found[0], nil
}

// Unanswered lists the callers that sent request and do not know their run's id,
// oldest first. A call that waited in a process that has died has no Waiter. It
// leaves out those for which neither the call nor the run has been active since a time.
func (table CallerTable) Unanswered(ctx context.Context, request string, since time.Time) ([]Caller, error) {
	asked := time.Now()
	callers, err := list(ctx, table.store, scanCaller, selectCaller+`WHERE request = $1
		AND (status = 'running' AND holder = $2 OR seen_at > $3 OR started_at + active_ms > $3) ORDER BY created_at`, request, Cluster, since.UnixMilli())
	if err != nil {
		return nil, err
	}
	for i, c := range callers {
		if c.Waiter == "" || c.Waiter == table.store.id {
			continue
		}
		alive, err := table.store.alive(ctx, c.Waiter)
		if alive && table.store.onPostgres() {
			alive, err = table.beatsAgain(ctx, c.Waiter, asked)
		}
		if err != nil {
			return nil, err
		}
		if !alive {
			callers[i].Waiter = ""
		}
	}
	return callers, nil
}

// beatsAgain waits to see whether a process has a heartbeat after a time. Its
// lease outlasts it by longer than a client takes to send a call again.
func (table CallerTable) beatsAgain(ctx context.Context, id string, after time.Time) (bool, error) {
	for {
		ages, err := list(ctx, table.store, column[int64], `SELECT CAST(`+serverNow+` - seen_at AS BIGINT) FROM proxies WHERE id = $1`, id)
		if len(ages) == 0 {
			return false, err
		}
		switch age := time.Duration(ages[0]) * time.Millisecond; {
		case age < time.Since(after):
			return true, nil
		case age > 2*heartbeat:
			return false, nil
		}
		if !wait.Sleep(ctx, 50*time.Millisecond) {
			return false, context.Cause(ctx)
		}
	}
}

// TakeOver passes a run from an unanswered call to ticket, which waits in this
// process. Of several that try, one gets true.
func (table CallerTable) TakeOver(ctx context.Context, from Caller, ticket string) (taken bool, err error) {
	err = table.store.writeAsHolder(ctx, Lineage{from.Run}.lock(), func(ctx context.Context, q querier) error {
		taken, err = updated(ctx, q, `UPDATE callers SET ticket = $1, waiter = $2, seen_at = $3
			WHERE run = $4 AND ticket = $5 AND request <> ''`, ticket, table.store.id, now(), from.Run, from.Ticket)
		return err
	})
	return taken, err
}

// MarkAnswered records that the client of a call knows its run's id. Like
// MarkGone, it does nothing if the run has passed to another call.
func (table CallerTable) MarkAnswered(ctx context.Context, run, ticket string) error {
	return table.store.write(ctx, Lineage{run}.lock(), statement(`UPDATE callers SET request = '' WHERE run = $1 AND ticket = $2`, run, ticket))
}

// MarkGone records that the client of a call went away without its reply. With
// stop it cancels the run in the same step, so that no retry joins it in between.
func (table CallerTable) MarkGone(ctx context.Context, run, ticket, request string, stop bool) error {
	return table.store.write(ctx, Lineage{run}.lock(), func(ctx context.Context, q querier) error {
		ours, err := updated(ctx, q, `UPDATE callers SET request = $1, waiter = '', seen_at = $2
			WHERE run = $3 AND ticket = $4`, request, now(), run, ticket)
		if err != nil || !ours || !stop {
			return err
		}
		return cancel(ctx, q, Lineage{run})
	})
}

// WithTokens lists the callers of the live runs that named tokens opened.
func (table CallerTable) WithTokens(ctx context.Context) ([]Caller, error) {
	return list(ctx, table.store, scanCaller, selectCaller+`WHERE status = 'running' AND parent = '' AND token <> ''`)
}

// Revoke cancels c's run because its token is gone, unless another token has opened it since.
func (table CallerTable) Revoke(ctx context.Context, c Caller) error {
	return table.store.write(ctx, Lineage{c.Run}.lock(), func(ctx context.Context, q querier) error {
		same, err := updated(ctx, q, `UPDATE callers SET revoked = TRUE WHERE run = $1 AND token = $2`, c.Run, c.Token)
		if err != nil || !same {
			return err
		}
		return cancel(ctx, q, Lineage{c.Run})
	})
}

// SetAllowedTools records the current list of c's token, for whichever process drives the run.
func (table CallerTable) SetAllowedTools(ctx context.Context, c Caller, tools []string) error {
	return table.store.write(ctx, Lineage{c.Run}.lock(), statement(
		`UPDATE callers SET allowed_tools = $1 WHERE run = $2 AND token = $3`, blob(task.Encode(tools)), c.Run, c.Token))
}
