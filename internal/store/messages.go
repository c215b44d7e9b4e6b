package store

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"mcp-agent-proxy/internal/task"
)

// A message is a journal entry from someone who does not hold the run's fence. It
// waits in the run's inbox until the driver appends it, which marks it read in the
// same write. If the run ends first, its next opening appends it.

// maxUnread bounds a run's inbox.
const maxUnread = 32

var (
	// ErrInboxClosed means that a run has ended, or is about to, and so takes no message.
	ErrInboxClosed = errors.New("the run is ending")
	// ErrInboxFull means that a run has too many messages that it has not read.
	ErrInboxFull = errors.New("the agent has not read its earlier messages yet; wait for its next step, or cancel it")
	// ErrRepeated means that a message equals the last one, and is taken for that one sent again.
	ErrRepeated = errors.New("the run has this message already")
)

// Send puts an entry in the inbox of the opening r.
func (s *Store) Send(ctx context.Context, r Run, e task.Entry) error {
	options := r.Lineage.lock()
	options.sync = true
	return s.write(ctx, options, func(ctx context.Context, q querier) error {
		var (
			open   bool
			unread int
		)
		if err := q.QueryRowContext(ctx, `SELECT status = 'running' AND opening = $2 AND NOT cancel AND NOT inbox_closed, unread FROM runs WHERE id = $1`,
			r.ID, r.Opening).Scan(&open, &unread); err != nil {
			return notFound(err)
		}
		last, err := lastMessages(ctx, q, r.ID, 1)
		switch {
		case err != nil:
			return err
		case len(last) > 0 && sameEntry(last[0], e):
			return ErrRepeated
		case !open:
			return ErrInboxClosed
		case unread >= maxUnread:
			return ErrInboxFull
		}
		seq := int64(1)
		if len(last) > 0 {
			seq += last[0].Message
		}
		if err := exec(ctx, q, `INSERT INTO messages (run, seq, kind, data) VALUES ($1, $2, $3, $4)`, r.ID, seq, e.Kind, blob(e.Data)); err != nil {
			return err
		}
		return exec(ctx, q, `UPDATE runs SET unread = unread + 1 WHERE id = $1`, r.ID)
	})
}

// Receive returns the run's unread messages whose Message is above after, oldest first.
// If there are none and last is set, it closes the inbox until the run is acquired again.
func (s *Store) Receive(ctx context.Context, f *Fence, after int64, last bool) (messages []task.Entry, err error) {
	id := f.Lineage.ID()
	err = s.write(ctx, f.Lineage.lock(), func(ctx context.Context, q querier) error {
		stored, err := f.check(ctx, q)
		if err != nil {
			return err
		}
		if messages, err = lastMessages(ctx, q, id, stored.unread); err != nil {
			return err
		}
		messages = slices.DeleteFunc(messages, func(e task.Entry) bool { return e.Message <= after })
		if len(messages) > 0 || !last {
			return nil
		}
		return exec(ctx, q, `UPDATE runs SET inbox_closed = TRUE WHERE id = $1`, id)
	})
	return messages, err
}

// emptyInbox returns the entries that a resume appends: the unread messages, and then its own.
func emptyInbox(ctx context.Context, q querier, o Opening) ([]task.Entry, error) {
	id := o.Lineage.ID()
	unread, err := column[int](q.QueryRowContext(ctx, `SELECT unread FROM runs WHERE id = $1`, id))
	if err != nil {
		return nil, err
	}
	messages, err := lastMessages(ctx, q, id, max(unread, 1))
	if err != nil || len(messages) == 0 {
		return o.Entries, err
	}
	own := o.Entries
	// A sender whose process was killed sends the same again, and that finds the run stopped.
	if len(own) > 0 && sameEntry(own[0], messages[len(messages)-1]) && (unread > 0 || o.Status == task.Interrupted) {
		own = own[1:]
	}
	if err := exec(ctx, q, `DELETE FROM messages WHERE run = $1`, id); err != nil {
		return nil, err
	}
	return slices.Concat(messages[len(messages)-unread:], own), nil
}

// lastMessages returns a run's newest n messages, oldest first.
func lastMessages(ctx context.Context, q querier, id string, n int) ([]task.Entry, error) {
	if n == 0 {
		return nil, nil
	}
	messages, err := collect(ctx, q, func(row scanner) (e task.Entry, err error) {
		err = row.Scan(&e.Message, &e.Kind, (*[]byte)(&e.Data))
		return e, err
	}, `SELECT seq, kind, data FROM messages WHERE run = $1 ORDER BY seq DESC LIMIT $2`, id, n)
	slices.Reverse(messages)
	return messages, err
}

func sameEntry(a, b task.Entry) bool { return a.Kind == b.Kind && bytes.Equal(a.Data, b.Data) }
