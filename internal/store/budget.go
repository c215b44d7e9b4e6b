package store

import (
	"context"
	"errors"
	"fmt"

	"mcp-agent-proxy/internal/task"
)

// ErrInFlight means that a reservation does not fit until other calls have settled.
var ErrInFlight = errors.New("the budget is reserved by calls in flight")

// An Exhausted error names the pool that has no room. It matches task.ErrBudget.
type Exhausted struct {
	Pool                 string // the id of the run that owns it
	Budget, Spent, Needs int64
}

func (e *Exhausted) Error() string {
	return fmt.Sprintf("%v: %d of %d tokens are spent, and the next model call needs %d", task.ErrBudget, e.Spent, e.Budget, e.Needs)
}

func (e *Exhausted) Unwrap() error { return task.ErrBudget }

// Reserve sets want aside in every pool above and including the run's own, and
// returns the output tokens granted. The output is lowered, but not below least,
// only for a pool in which nothing else is in flight. A run has one reservation at
// a time; a new one replaces it.
func (s *Store) Reserve(ctx context.Context, f *Fence, want task.Usage, least int64) (granted int64, err error) {
	err = s.write(ctx, f.Lineage.lock(), func(ctx context.Context, q querier) error {
		open, err := f.check(ctx, q)
		if err != nil {
			return err
		}
		if err := settle(ctx, q, f.Lineage, open, task.Usage{}); err != nil {
			return err
		}
		if granted, err = fit(ctx, q, f.Lineage, want, min(least, want.OutputTokens)); err != nil {
			return err
		}
		return book(ctx, q, f.Lineage, task.Usage{}, task.Usage{InputTokens: want.InputTokens, OutputTokens: granted}, task.Usage{})
	})
	return granted, err
}

// fit goes from the run's own pool outwards, so that a small pool lowers the
// output before a large one is asked to hold it.
func fit(ctx context.Context, q querier, l Lineage, want task.Usage, least int64) (int64, error) {
	var wait error
	for i := len(l) - 1; i >= 0; i-- {
		var budget, spent, reserved int64
		if err := q.QueryRowContext(ctx, `SELECT budget, input_tokens + output_tokens, reserved FROM runs WHERE id = $1`,
			l[i]).Scan(&budget, &spent, &reserved); err != nil {
			return 0, err
		}
		room := budget - spent - want.InputTokens
		switch {
		case budget == 0 || room-reserved >= want.OutputTokens:
		case room < least: // no settling can help
			return 0, &Exhausted{l[i], budget, spent, want.InputTokens + least}
		case reserved > 0:
			wait = ErrInFlight
		default:
			want.OutputTokens = room
		}
	}
	return want.OutputTokens, wait
}

// Settle closes the run's reservation at what was used, without a journal entry.
func (s *Store) Settle(ctx context.Context, f *Fence, used task.Usage) error {
	return s.write(ctx, f.Lineage.lock(), func(ctx context.Context, q querier) error {
		open, err := f.check(ctx, q)
		if err != nil {
			return err
		}
		return settle(ctx, q, f.Lineage, open, used)
	})
}

// settle replaces the reservation open with the spending used, in every pool.
func settle(ctx context.Context, q querier, l Lineage, open, used task.Usage) error {
	if open.Total() == 0 && used.Total() == 0 {
		return nil
	}
	return book(ctx, q, l, open, task.Usage{}, used)
}

// book changes the run's reservation from was to next and adds the spending used, in every pool.
func book(ctx context.Context, q querier, l Lineage, was, next, used task.Usage) error {
	const update = `UPDATE runs SET reserved = reserved + $2, input_tokens = input_tokens + $3, output_tokens = output_tokens + $4`
	more := next.Total() - was.Total()
	for _, id := range l[:len(l)-1] {
		if err := exec(ctx, q, update+` WHERE id = $1`, id, more, used.InputTokens, used.OutputTokens); err != nil {
			return err
		}
	}
	return exec(ctx, q, update+`, open_input = $5, open_output = $6 WHERE id = $1`,
		l.ID(), more, used.InputTokens, used.OutputTokens, next.InputTokens, next.OutputTokens)
}
