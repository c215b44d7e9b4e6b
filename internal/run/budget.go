package run

import (
	"cmp"
	"context"
	"errors"
	"time"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wait"
)

const (
	// leastOutput is the smallest output limit that is worth a model call.
	leastOutput = 64
	// roomEvery is how often the first in line looks for room in the budget.
	roomEvery = 10 * time.Millisecond
)

// pool is the token budget of a top-level run.
func pool(cfg *config.Config, s *spec) int64 {
	asked, most := s.Options.TokenBudget, cfg.Limits.TokenBudget
	return min(cmp.Or(asked, most), cmp.Or(most, asked))
}

// Reserve waits for room for one model call, in every pool above the run.
func (d *driver) Reserve(ctx context.Context, input, output int64) (granted int64, err error) {
	if err := d.turn.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer d.turn.Release(1)
	began := time.Now()
	for delay := roomEvery; ; delay = min(2*delay, pollEvery) {
		err := patiently(ctx, func(ctx context.Context) (err error) {
			granted, err = d.store.Reserve(ctx, d.fence, task.Usage{InputTokens: input, OutputTokens: output}, leastOutput)
			return err
		})
		if errors.Is(err, store.ErrFenced) {
			d.stop(err)
		}
		if !errors.Is(err, store.ErrInFlight) {
			return granted, err
		}
		// A call in flight may be a dead worker's, which settles only when its run gets a slot.
		if d.cluster != nil && time.Since(began) > d.yieldAfter {
			d.stop(errYielded)
		}
		if !wait.Sleep(ctx, delay) {
			return 0, context.Cause(ctx)
		}
	}
}

// tightestPool returns the run of l whose budget has the least left, and so has stopped l's last.
func (d *driver) tightestPool(l store.Lineage) (tightest store.Run) {
	left := func(row store.Run) int64 { return row.Budget - row.Usage.Total() }
	for _, id := range l {
		row, err := d.fetch(d.life, id)
		if err == nil && row.Budget > 0 && (tightest.Budget == 0 || left(row) < left(tightest)) {
			tightest = row
		}
	}
	return tightest
}

// budgetAdvice says how to make room in a pool.
func (d *driver) budgetAdvice(pool store.Run) string {
	switch {
	case len(pool.Lineage) > 1:
		return "that is the task's own token_budget, so give it a larger one"
	case pool.Budget == d.config.Load().Limits.TokenBudget:
		return "raise limits.tokenBudget in the config, and resume the run with a larger token_budget"
	}
	return "resume the run with a larger token_budget"
}
