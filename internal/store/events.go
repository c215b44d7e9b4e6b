package store

import (
	"context"

	"mcp-agent-proxy/internal/task"
)

// An Event is one piece of a tree's progress.
type Event struct {
	Seq  int64
	Data []byte // a task.Event, in JSON
}

// AddEvents adds progress to the tree that a run belongs to. It is kept until the tree is resumed.
func (s *Store) AddEvents(ctx context.Context, l Lineage, events ...task.Event) error {
	return s.write(ctx, l.lock(), func(ctx context.Context, q querier) error {
		for _, e := range events {
			if err := exec(ctx, q, `INSERT INTO events (root, data, notable) VALUES ($1, $2, $3)`, l.Root(), blob(task.Encode(e)), e.IsNotable()); err != nil {
				return err
			}
		}
		return nil
	})
}

// Events returns a tree's progress after seq.
func (s *Store) Events(ctx context.Context, root string, after int64) ([]Event, error) {
	return list(ctx, s, scanEvent, `SELECT seq, data FROM events WHERE root = $1 AND seq > $2 ORDER BY seq`, root, after)
}

// NotableEvents returns a tree's logs and failures. Among those that an older release stored, there are other events too.
func (s *Store) NotableEvents(ctx context.Context, root string) ([]Event, error) {
	return list(ctx, s, scanEvent, selectNotableEvents, root)
}

const selectNotableEvents = `SELECT seq, data FROM events WHERE root = $1 AND notable = TRUE ORDER BY seq`

func scanEvent(row scanner) (e Event, err error) {
	err = row.Scan(&e.Seq, &e.Data)
	return e, err
}

// LastEvent returns the Seq of a tree's newest event, or 0.
func (s *Store) LastEvent(ctx context.Context, root string) (seq int64, err error) {
	err = s.read(ctx, func(ctx context.Context, q querier) error {
		return q.QueryRowContext(ctx, `SELECT coalesce(max(seq), 0) FROM events WHERE root = $1`, root).Scan(&seq)
	})
	return seq, err
}
