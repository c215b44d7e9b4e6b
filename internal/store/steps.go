package store

import (
	"context"
	"math"

	"mcp-agent-proxy/internal/task"
)

// stepStart is SQL for the place of a step in run $1's journal. Two parameters say which: the first step
// from a place on, and how many more to skip. Its condition on the kind is that of the index journal_steps.
// Without the cast, SQLite plans the query again for each value.
func stepStart(from, skip string) string {
	return `(SELECT seq FROM journal WHERE run = $1 AND seq >= ` + from + `
		AND (kind = 'agent.turn' OR kind = 'agent.step' OR kind = 'run.outcome')
		ORDER BY seq LIMIT 1 OFFSET CAST(` + skip + ` AS BIGINT))`
}

// A StepCursor is where a read of a run's steps begins. Its zero value is the first step.
type StepCursor struct {
	Skip int // how many steps to pass over

	seq int64 // where in the journal to count from
}

// StepEntries returns the part of a journal that holds count steps, and the cursor of the step after them.
// A step lasts from its own entry until the next step's. It reads no other entry.
func (s *Store) StepEntries(ctx context.Context, id string, from StepCursor, count int) ([]task.Entry, StepCursor, error) {
	var last int64
	entries, err := list(ctx, s, func(row scanner) (e task.Entry, err error) {
		err = row.Scan(&last, &e.Kind, (*[]byte)(&e.Data))
		return e, err
	}, `SELECT seq, kind, data FROM journal
		WHERE run = $1 AND seq >= `+stepStart("$2", "$3")+` AND seq < coalesce(`+stepStart("$2", "$4")+`, $5) ORDER BY seq`,
		id, from.seq, from.Skip, from.Skip+count, int64(math.MaxInt64))
	if len(entries) == 0 {
		return nil, from, err
	}
	return entries, StepCursor{seq: last + 1}, err
}

// EntriesOfKind returns a journal's entries of one kind, as far as the end of a step, counting from 1.
func (s *Store) EntriesOfKind(ctx context.Context, id, kind string, lastStep int) ([]task.Entry, error) {
	return list(ctx, s, scanEntry, `SELECT kind, data FROM journal
		WHERE run = $1 AND kind = $2 AND seq < coalesce(`+stepStart("0", "$3")+`, $4) ORDER BY seq`,
		id, kind, lastStep, int64(math.MaxInt64))
}

// UsageThrough adds up the Usage of a journal's entries, as far as the end of a step, counting from 1.
func (s *Store) UsageThrough(ctx context.Context, id string, lastStep int) (sum task.Usage, err error) {
	calls, err := list(ctx, s, func(row scanner) (u task.Usage, err error) {
		err = row.Scan(&u.InputTokens, &u.OutputTokens, &u.CachedInputTokens, &u.Cost.Known, &u.Cost.Unknown, &u.Estimated)
		return u, err
	}, `SELECT input_tokens, output_tokens, cached_tokens, cost, unpriced, estimated FROM journal
		WHERE run = $1 AND input_tokens IS NOT NULL AND seq < coalesce(`+stepStart("0", "$2")+`, $3)`,
		id, lastStep, int64(math.MaxInt64))
	for _, used := range calls {
		sum.Add(used)
	}
	return sum, err
}

func scanEntry(row scanner) (e task.Entry, err error) {
	err = row.Scan(&e.Kind, (*[]byte)(&e.Data))
	return e, err
}
