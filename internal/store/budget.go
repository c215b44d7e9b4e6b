package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mcp-agent-proxy/internal/task"
)

var (
	// ErrInFlight means that a reservation does not fit until other calls have settled.
	ErrInFlight = errors.New("the budget is reserved by calls in flight")
	// ErrUnpriced means that a call without a price was to be made under a cap on money.
	ErrUnpriced = errors.New("a cost cap cannot bound a call that has no price")
)

// A Limit names one of a run's two budgets.
type Limit struct {
	Run   string `json:"run"`
	Money bool   `json:"money,omitempty"` // its MaxCost, not its Budget of tokens
}

// A BudgetError names the budget that has no room. It matches task.ErrBudget.
type BudgetError struct {
	Limit
	Budget, Spent, Needs int64 // in tokens, or in task.USD
}

func (e *BudgetError) Error() string {
	if e.Money {
		return fmt.Sprintf("cost %v: %v of %v is spent, and the next model call may cost %v",
			task.ErrBudget, task.USD(e.Spent), task.USD(e.Budget), task.USD(e.Needs))
	}
	return fmt.Sprintf("token %v: %d of %d tokens are spent, and the next model call needs %d", task.ErrBudget, e.Spent, e.Budget, e.Needs)
}

func (e *BudgetError) Unwrap() error { return task.ErrBudget }

// A Call is what one model call may use.
type Call struct {
	Input, MinOutput, MaxOutput int64 // in tokens
	// The most that all the input may cost, and that each output token may.
	InputCost, OutputTokenCost task.USD
	Unpriced                   bool
}

// A Grant is the output tokens that a call may use.
type Grant struct {
	Output int64
	// LoweredBy is the budget that kept Output below the call's MaxOutput, if any.
	LoweredBy Limit
}

// A reservation is what a run's call in flight may use. A run's row holds it in reservationColumns.
type reservation struct {
	input, output int64
	cost          task.USD // noPrice if the call has none
}

const (
	reservationColumns = `open_input, open_output, open_cost`

	noPrice task.USD = -1
)

// tokens and money are what r takes of each budget.
func (r reservation) tokens() int64 { return r.input + r.output }
func (r reservation) money() int64  { return int64(max(r.cost, 0)) }

// inFull is the charge for a call whose outcome will never be known.
func (r reservation) inFull() task.Usage {
	cost := task.Cost{Known: max(r.cost, 0), Unknown: r.cost == noPrice}
	return task.Usage{InputTokens: r.input, OutputTokens: r.output, Cost: cost, Estimated: r.tokens() > 0}
}

// Reserve reserves tokens and money for a model call in the budgets of the run and all
// its ancestors. It grants less than the call's MaxOutput if a budget is short and has no
// other call in flight. A run has one reservation at a time; a new one replaces it.
func (s *Store) Reserve(ctx context.Context, f *Fence, call Call) (g Grant, err error) {
	call.MinOutput = min(call.MinOutput, call.MaxOutput)
	var next reservation
	err = s.write(ctx, f.Lineage.lock(), func(ctx context.Context, q querier) error {
		pools, replaced, err := readPools(ctx, q, f, call)
		if err != nil {
			return err
		}
		if g, err = grantOutput(pools, call); err != nil {
			return err
		}
		next = reservation{input: call.Input, output: g.Output, cost: call.InputCost + task.USD(g.Output)*call.OutputTokenCost}
		if call.Unpriced {
			next.cost = noPrice
		}
		return replaceReservation(ctx, q, f.Lineage, replaced, next)
	})
	if err == nil {
		f.known.reserved = next
	}
	return g, err
}

// A pool is one budget as it stands, and what a call takes of it, in that budget's unit.
type pool struct {
	Limit
	budget, spent, reserved int64
	input, outputToken      int64
}

// readPools returns the budgets of f's run and of its ancestors, the root's last. They are
// as they would be without the run's own reservation, which it returns too. It fails if f is stale.
func readPools(ctx context.Context, q querier, f *Fence, call Call) (pools []pool, own reservation, err error) {
	for _, id := range slices.Backward(f.Lineage) {
		var (
			epoch  int64
			open   reservation
			tokens = pool{Limit: Limit{Run: id}, input: call.Input, outputToken: 1}
			money  = pool{Limit: Limit{Run: id, Money: true}, input: int64(call.InputCost), outputToken: int64(call.OutputTokenCost)}
		)
		if err := q.QueryRowContext(ctx, `SELECT budget, input_tokens + output_tokens, reserved, max_cost, cost, reserved_cost, epoch, `+reservationColumns+`
			FROM runs WHERE id = $1`, id).Scan(&tokens.budget, &tokens.spent, &tokens.reserved, &money.budget, &money.spent, &money.reserved,
			&epoch, &open.input, &open.output, &open.cost); err != nil {
			return nil, own, noRowsMeans(ErrFenced, err)
		}
		if id == f.Lineage.ID() {
			if epoch != f.epoch {
				return nil, own, ErrFenced
			}
			own = open
		}
		tokens.reserved -= own.tokens()
		money.reserved -= own.money()
		pools = append(pools, tokens, money)
	}
	return pools, own, nil
}

// grantOutput checks the pools in order, so that a small budget lowers the output before a larger one is asked for it.
func grantOutput(pools []pool, call Call) (Grant, error) {
	if call.Unpriced && slices.ContainsFunc(pools, func(p pool) bool { return p.Money && p.budget > 0 }) {
		return Grant{}, ErrUnpriced
	}
	g := Grant{Output: call.MaxOutput}
	var inFlight error
	for _, p := range pools {
		room := p.budget - p.spent - p.input
		switch {
		case p.budget == 0 || room-p.reserved >= g.Output*p.outputToken: // it fits
		case room < call.MinOutput*p.outputToken: // too little, even once the other calls have ended
			return g, &BudgetError{p.Limit, p.budget, p.spent, p.input + call.MinOutput*p.outputToken}
		case p.reserved > 0:
			inFlight = ErrInFlight
		default:
			g = Grant{Output: room / p.outputToken, LoweredBy: p.Limit}
		}
	}
	return g, inFlight
}

// replaceReservation puts next in the place of the run's reservation old, in every budget.
func replaceReservation(ctx context.Context, q querier, l Lineage, old, next reservation) error {
	const update = `UPDATE runs SET reserved = reserved + $2, reserved_cost = reserved_cost + $3`
	tokens, money := next.tokens()-old.tokens(), next.money()-old.money()
	for _, id := range l[:len(l)-1] {
		if err := exec(ctx, q, update+` WHERE id = $1`, id, tokens, money); err != nil {
			return err
		}
	}
	return exec(ctx, q, update+`, open_input = $4, open_output = $5, open_cost = $6 WHERE id = $1`, l.ID(), tokens, money, next.input, next.output, int64(next.cost))
}

// Settle replaces the run's reservation with what was used, without a journal entry.
func (s *Store) Settle(ctx context.Context, f *Fence, used task.Usage) error {
	return s.write(ctx, f.Lineage.lock(), func(ctx context.Context, q querier) error {
		stored, err := f.check(ctx, q)
		if err != nil {
			return err
		}
		return settle(ctx, q, f.Lineage, stored.reserved, used)
	})
}

// settle replaces the run's reservation with what was used, in every budget.
func settle(ctx context.Context, q querier, l Lineage, r reservation, used task.Usage) error {
	if r == (reservation{}) && used == (task.Usage{}) {
		return nil
	}
	const update = `UPDATE runs SET reserved = reserved - $2, reserved_cost = reserved_cost - $3,
		input_tokens = input_tokens + $4, output_tokens = output_tokens + $5, cached_tokens = cached_tokens + $6,
		cost = cost + $7, unpriced = unpriced OR $8, estimated = estimated OR $9`
	for _, id := range l {
		query := update + ` WHERE id = $1`
		if id == l.ID() {
			query = update + `, open_input = 0, open_output = 0, open_cost = 0 WHERE id = $1`
		}
		if err := exec(ctx, q, query, id, r.tokens(), r.money(),
			used.InputTokens, used.OutputTokens, used.CachedInputTokens, int64(used.Cost.Known), used.Cost.Unknown, used.Estimated); err != nil {
			return err
		}
	}
	return nil
}

// NoteRetry records that the run waits to make a model call again. The runs above
// it show the wait that ends last, with reasonAbove.
func (s *Store) NoteRetry(ctx context.Context, f *Fence, until time.Time, reason, reasonAbove string) error {
	return s.write(ctx, f.Lineage.lock(), func(ctx context.Context, q querier) error {
		if _, err := f.check(ctx, q); err != nil {
			return err
		}
		for _, id := range f.Lineage {
			text := reasonAbove
			if id == f.Lineage.ID() {
				text = reason
			}
			if err := exec(ctx, q, `UPDATE runs SET retry_at = $2, retry_reason = $3 WHERE id = $1 AND retry_at < $2`, id, until.UnixMilli(), blob(text)); err != nil {
				return err
			}
		}
		return nil
	})
}
