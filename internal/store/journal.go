package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"mcp-agent-proxy/internal/task"
)

// A Fence is the right to write one run, from Acquire until the run ends or is
// acquired again. Calls of Append and Reserve under one Fence must not overlap.
type Fence struct {
	Lineage Lineage
	epoch   int64
	known   runState // what this process expects to be stored; Append checks
}

// A runState is what Append must know of a run's row.
type runState struct {
	entries  int // the journal's length
	unread   int // messages
	reserved reservation
}

var errUnexpectedState = errors.New("the run is not in the expected state")

// Entries returns the journal's length. It must not overlap an Append.
func (f *Fence) Entries() int { return f.known.entries }

// SawMessages reports whether the run had unread messages at the last Acquire or Append. It must not overlap an Append.
func (f *Fence) SawMessages() bool { return f.known.unread > 0 }

// check fails if f is stale. It returns the run's state as it is stored.
func (f *Fence) check(ctx context.Context, q querier) (s runState, err error) {
	err = q.QueryRowContext(ctx, `SELECT entries, unread, `+reservationColumns+` FROM runs WHERE id = $1 AND epoch = $2`,
		f.Lineage.ID(), f.epoch).Scan(&s.entries, &s.unread, &s.reserved.input, &s.reserved.output, &s.reserved.cost)
	return s, noRowsMeans(ErrFenced, err)
}

// Append adds entries to the journal and settles the usage that they carry, all
// or nothing. active is the run's time so far. After an error, the next call must
// begin with the same entries: any that did arrive are then skipped.
func (s *Store) Append(ctx context.Context, f *Fence, active time.Duration, entries ...task.Entry) error {
	options := f.Lineage.lock()
	options.sync = slices.ContainsFunc(entries, func(e task.Entry) bool { return e.Sync })
	var after runState
	err := s.write(ctx, options, func(ctx context.Context, q querier) (err error) {
		after, err = f.appendTo(ctx, q, f.known, active, entries)
		if !errors.Is(err, errUnexpectedState) {
			return err
		}
		// The fence may still hold, if a message has come or the answer to a write was lost.
		stored, err := f.check(ctx, q)
		if err != nil {
			return err
		}
		arrived := stored.entries - f.known.entries
		if arrived < 0 { // the store has been restored from an older copy
			return ErrFenced
		}
		after, err = f.appendTo(ctx, q, stored, active, entries[min(arrived, len(entries)):])
		return err
	})
	if err == nil {
		f.known = after
	}
	return err
}

// appendTo appends entries to a run that is in the state before. If it is not, or f is stale,
// it changes nothing and returns errUnexpectedState.
func (f *Fence) appendTo(ctx context.Context, q querier, before runState, active time.Duration, entries []task.Entry) (after runState, err error) {
	var (
		steps    int
		used     task.Usage
		hasUsage bool
	)
	after = before
	after.entries += len(entries)
	for _, e := range entries {
		if e.Step {
			steps++
		}
		if e.Usage != nil && !e.Settled {
			hasUsage = true
			used.Add(*e.Usage)
		}
		if e.Message != 0 {
			after.unread--
		}
	}
	id, reserved := f.Lineage.ID(), before.reserved
	matched, err := updated(ctx, q, `UPDATE runs SET entries = $1, unread = $2, steps = steps + $3, active_ms = $4
		WHERE id = $5 AND epoch = $6 AND entries = $7 AND unread = $8 AND open_input = $9 AND open_output = $10 AND open_cost = $11`,
		after.entries, after.unread, steps, active.Milliseconds(),
		id, f.epoch, before.entries, before.unread, reserved.input, reserved.output, int64(reserved.cost))
	if !matched {
		return after, cmp.Or(err, errUnexpectedState)
	}
	if err := insertEntries(ctx, q, id, before.entries, entries); err != nil || !hasUsage {
		return after, err
	}
	after.reserved = reservation{}
	return after, settle(ctx, q, f.Lineage, reserved, used)
}

func insertEntries(ctx context.Context, q querier, id string, from int, entries []task.Entry) error {
	for i, e := range entries {
		if err := insertEntry(ctx, q, id, from+i, e); err != nil {
			return err
		}
	}
	return nil
}

func insertEntry(ctx context.Context, q querier, id string, seq int, e task.Entry) error {
	if e.Usage == nil {
		return exec(ctx, q, `INSERT INTO journal (run, seq, kind, data) VALUES ($1, $2, $3, $4)`, id, seq, e.Kind, blob(e.Data))
	}
	u := e.Usage
	return exec(ctx, q, `INSERT INTO journal (run, seq, kind, data, input_tokens, output_tokens, cached_tokens, cost, unpriced, estimated)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`,
		id, seq, e.Kind, blob(e.Data), u.InputTokens, u.OutputTokens, u.CachedInputTokens, int64(u.Cost.Known), u.Cost.Unknown, u.Estimated)
}

// Journal returns a run's entries, in order.
func (s *Store) Journal(ctx context.Context, id string) ([]task.Entry, error) {
	return list(ctx, s, scanEntry, `SELECT kind, data FROM journal WHERE run = $1 ORDER BY seq`, id)
}
