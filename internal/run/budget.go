package run

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/price"
	"mcp-agent-proxy/internal/run/record"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wait"
)

const (
	// leastOutput is the smallest output limit that is worth a model call.
	leastOutput = 64
	// firstRoomDelay is how soon the first in line looks again for room in the budget.
	firstRoomDelay = 10 * time.Millisecond
)

// A budget is one run's access to its own pools of tokens and money, and to those of its ancestors.
type budget struct {
	store      *store.Store
	lease      *lease
	row        *store.Run
	config     func() *config.Config
	turn       *semaphore.Weighted
	yieldAfter time.Duration

	// short is the pool that was last found to have too little room, or nil.
	short atomic.Pointer[store.Limit]
}

// reserve waits for room for one model call, in every pool above the run.
func (b *budget) reserve(ctx context.Context, call store.Call) (output int64, err error) {
	if err := b.turn.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer b.turn.Release(1)
	began := time.Now()
	for delay := firstRoomDelay; ; delay = min(2*delay, pollEvery) {
		var g store.Grant
		err := retryWhileStoreDown(ctx, func(ctx context.Context) (err error) {
			g, err = b.store.Reserve(ctx, b.lease.fence, call)
			return err
		})
		refusal, refused := errors.AsType[*store.BudgetError](err)
		switch {
		case refused:
			b.short.Store(&refusal.Limit)
		case err == nil && g.Output < call.MaxOutput:
			b.short.Store(new(g.LoweredBy))
		case errors.Is(err, store.ErrFenced):
			b.lease.stop(err)
		}
		if !errors.Is(err, store.ErrInFlight) {
			return g.Output, err
		}
		// A call in flight may be a dead worker's, which settles only when its run gets a slot.
		if time.Since(began) > b.yieldAfter {
			b.lease.stop(errYielded)
		}
		if !wait.Sleep(ctx, delay) {
			return 0, context.Cause(ctx)
		}
	}
}

// Read implements script.Budget.
func (b *budget) Read(ctx context.Context) (store.Run, error) {
	return fetchRun(ctx, b.store, b.row.ID)
}

// HasRoom implements script.Budget. Whether the money suffices depends on the task's model, so its first reservation says.
func (b *budget) HasRoom(ctx context.Context, prompt string) (bool, error) {
	if b.row.Budget == 0 {
		return true, nil
	}
	row, err := b.Read(ctx)
	if err != nil {
		return false, err
	}
	room := row.Budget-row.Usage.Total() >= task.Tokens(prompt)+leastOutput
	if !room {
		b.short.Store(&store.Limit{Run: row.ID})
	}
	return room, nil
}

// Stopped implements script.Budget.
func (b *budget) Stopped(child *record.Result) bool {
	if child.StoppedBy.Run != b.row.ID {
		return false
	}
	b.short.Store(new(child.StoppedBy))
	return true
}

// Exhausted implements script.Budget.
func (b *budget) Exhausted() error {
	limit := b.stoppedBy()
	if limit.Money {
		return fmt.Errorf("cost %w: the run's %v has no room for another model call; %s", task.ErrBudget, b.row.MaxCost, b.advice(limit))
	}
	return fmt.Errorf("token %w: the run's %d tokens have no room for another model call; %s", task.ErrBudget, b.row.Budget, b.advice(limit))
}

// stoppedBy names the pool that has ended the run.
func (b *budget) stoppedBy() store.Limit {
	if short := b.short.Load(); short != nil {
		return *short
	}
	// An earlier driver found it short. Take the top-level pool that is more nearly spent.
	root, _ := fetchRun(b.lease.grace, b.store, b.row.Lineage.Root()) // without it, the advice is for tokens
	share := func(spent, of int64) float64 {
		if of == 0 {
			return -1
		}
		return float64(spent) / float64(of)
	}
	money := share(int64(root.Usage.Cost.Known), int64(root.MaxCost)) > share(root.Usage.Total(), root.Budget)
	return store.Limit{Run: b.row.Lineage.Root(), Money: money}
}

// advice says how to make room in a pool.
func (b *budget) advice(limit store.Limit) string {
	root, _ := fetchRun(b.lease.grace, b.store, b.row.Lineage.Root()) // it only tells which advice fits better
	limits := b.config().Limits
	option, setting, atCeiling := "token_budget", "tokenBudget", root.Budget == limits.TokenBudget
	if limit.Money {
		option, setting, atCeiling = "max_cost_usd", "maxCostUsd", root.MaxCost == limits.MaxCost
	}
	switch {
	case limit.Run != b.row.Lineage.Root():
		return "that is the task's own " + option + ", so give it a larger one"
	case atCeiling:
		return "raise limits." + setting + " in the config, and resume the run with a larger " + option
	}
	return "resume the run with a larger " + option
}

// A meter is an agent's budget, at the price of its model. It implements agent.Budget.
type meter struct {
	budget *budget
	model  string
	price  *price.Price // nil if it is unknown

	reservedAt time.Time
	// markup is how far above the price the provider has been seen to charge, as a factor.
	markup float64
}

func newMeter(b *budget, model string) *meter {
	return &meter{budget: b, model: model, price: spec.Price(b.config(), model), markup: 1}
}

// Reserve takes all the input at its dearest, since nobody knows yet what the cache will have.
func (m *meter) Reserve(ctx context.Context, input, least, most int64) (granted int64, err error) {
	call := store.Call{Input: input, MinOutput: least, MaxOutput: most, Unpriced: m.price == nil}
	m.reservedAt = time.Now()
	if m.price != nil {
		rates := m.price.At(m.reservedAt, input)
		call.InputCost = task.Dollars(float64(input) * dearestInput(rates) * m.markup / 1e6)
		call.OutputTokenCost = task.USD(math.Ceil(rates.Output * m.markup * float64(task.Dollar/1e6)))
	}
	granted, err = m.budget.reserve(ctx, call)
	if errors.Is(err, store.ErrUnpriced) {
		err = spec.Unpriced(m.model)
	}
	return granted, err
}

func dearestInput(r price.Rates) float64 { return max(r.Input, r.CacheRead, r.CacheWrite) }

// Cost prefers the provider's own figure. A router may choose a dearer host than the listed one, and later reservations allow for that.
func (m *meter) Cost(u model.Usage) task.Cost {
	switch {
	case m.price == nil && u.Cost == nil:
		return task.Cost{Unknown: u.InputTokens+u.OutputTokens > 0}
	case m.price == nil:
		return task.Cost{Known: *u.Cost}
	}
	rates := m.price.At(m.reservedAt, u.InputTokens)
	listed := rates.Cost(u)
	if u.Cost == nil {
		return task.Cost{Known: listed}
	}
	if listed > 0 {
		m.markup = min(max(m.markup, float64(*u.Cost)/float64(listed)), maxMarkup)
	}
	return task.Cost{Known: *u.Cost}
}

// maxMarkup keeps one wild figure from overflowing a reservation.
const maxMarkup = 100
