package store

import (
	"context"
	"slices"
	"time"

	"mcp-agent-proxy/internal/task"
)

// A Fence is the right to write one run, from Acquire until the run ends or is
// acquired again. Calls of Append under one Fence must not overlap.
type Fence struct {
	Lineage Lineage
	epoch   int64
	entries int // the journal's length
	unread  int // messages, as of the last Acquire or Append
}

// Entries returns the journal's length. It must not overlap an Append.
func (f *Fence) Entries() int { return f.entries }

// SawMessages reports whether the run had unread messages at the last Acquire or Append. It must not overlap an Append.
func (f *Fence) SawMessages() bool { return f.unread > 0 }

// check fails if f is stale. It returns what the run has reserved for its model call in flight.
func (f *Fence) check(ctx context.Context, q querier) (reserved reservation, err error) {
	err = q.QueryRowContext(ctx, `SELECT `+reservationColumns+` FROM runs WHERE id = $1 AND epoch = $2`,
		f.Lineage.ID(), f.epoch).Scan(&reserved.input, &reserved.output, &reserved.cost)
	return reserved, noRowsMeans(ErrFenced, err)
}

// Append adds entries to the journal and settles the usage that they carry, all
// or nothing. active is the run's time so far. After an error, the next call must
// begin with the same entries: any that did arrive are then skipped.
func (s *Store) Append(ctx context.Context, f *Fence, active time.Duration, entries ...task.Entry) error {
	options := f.Lineage.lock()
	options.sync = slices.ContainsFunc(entries, func(e task.Entry) bool { return e.Sync })
	id := f.Lineage.ID()
	var unread int
	err := s.write(ctx, options, func(ctx context.Context, q querier) error {
		var (
			length, steps int
			reserved      reservation
			used          task.Usage
			hasUsage      bool
		)
		if err := q.QueryRowContext(ctx, `SELECT entries, unread, `+reservationColumns+` FROM runs WHERE id = $1 AND epoch = $2`,
			id, f.epoch).Scan(&length, &unread, &reserved.input, &reserved.output, &reserved.cost); err != nil {
			return noRowsMeans(ErrFenced, err)
		}
		if length < f.entries { // the store has been restored from an older copy
			return ErrFenced
		}
		unwritten := entries[min(length-f.entries, len(entries)):]
		for _, e := range unwritten {
			if e.Step {
				steps++
			}
			if e.Usage != nil {
				hasUsage = true
				used.Add(*e.Usage)
			}
			if e.Message != 0 {
				unread--
			}
		}
		if err := exec(ctx, q, `UPDATE runs SET entries = $1, steps = steps + $2, active_ms = $3, unread = $4 WHERE id = $5`,
			length+len(unwritten), steps, active.Milliseconds(), unread, id); err != nil {
			return err
		}
		if err := insertEntries(ctx, q, id, length, unwritten); err != nil {
			return err
		}
		if !hasUsage {
			return nil
		}
		return settle(ctx, q, f.Lineage, reserved, used)
	})
	if err == nil {
		f.entries += len(entries)
		f.unread = unread
	}
	return err
}

func insertEntries(ctx context.Context, q querier, id string, from int, entries []task.Entry) error {
	for i, e := range entries {
		if err := exec(ctx, q, `INSERT INTO journal (run, seq, kind, data) VALUES ($1, $2, $3, $4)`, id, from+i, e.Kind, blob(e.Data)); err != nil {
			return err
		}
	}
	return nil
}

// Journal returns a run's entries, in order.
func (s *Store) Journal(ctx context.Context, id string) ([]task.Entry, error) {
	return list(ctx, s, scanEntry, `SELECT kind, data FROM journal WHERE run = $1 ORDER BY seq`, id)
}
