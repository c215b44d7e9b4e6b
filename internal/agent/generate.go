package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.uber.org/zap"

	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wait"
)

const (
	// A provider that sends Retry-After gets more attempts than one that only
	// fails. Without it, the waits add up to about half a minute.
	maxAttempts               = 7
	maxAttemptsWithRetryAfter = 20
	maxRetryAfter             = 10 * time.Minute

	// outputRate estimates the cost of a reply that broke off, in tokens a second.
	outputRate = 200
	// leastOutput is the smallest output limit that is worth a model call.
	leastOutput = 64
)

// A cost is what a model call needs of the budget, in tokens.
type cost struct {
	input       int64
	leastOutput int64 // if it needs more than any call does
	kept        int64 // that it must leave for a later call
}

// A modelCaller calls the model within the budget, and journals each call that fails.
type modelCaller struct {
	model    model.Model
	budget   Budget
	pause    <-chan struct{}
	recorder *recorder
	onRetry  func(task.Retry) // may be nil
}

// generate gets one reply, retrying transient failures. The caller must journal the
// usage that comes with a reply, since that settles its reservation.
func (mc *modelCaller) generate(ctx context.Context, req model.Request, c cost) (*turnRecord, task.Usage, error) {
	waits := backoff.NewExponentialBackOff(backoff.WithInitialInterval(500*time.Millisecond), backoff.WithMultiplier(2),
		backoff.WithRandomizationFactor(0.25), backoff.WithMaxInterval(30*time.Second), backoff.WithMaxElapsedTime(0))
	for attempt := 1; ; attempt++ {
		rec, usage, err := mc.attempt(ctx, req, c)
		failure, ok := errors.AsType[*model.Error](err)
		switch {
		case !ok || failure.Kind != model.Transient || ctx.Err() != nil:
			return rec, usage, err
		case failure.RetryAfter > maxRetryAfter:
			return nil, usage, fmt.Errorf("%w; the provider asks for a wait of %s, so resume the run then", err, failure.RetryAfter.Round(time.Second))
		case attempt >= maxAttemptsWithRetryAfter, attempt >= maxAttempts && failure.RetryAfter == 0:
			return nil, usage, fmt.Errorf("%w; gave up after %d attempts, so resume the run when the provider is back", err, attempt)
		}
		mc.waitToRetry(ctx, max(waits.NextBackOff(), failure.RetryAfter), err)
	}
}

func (mc *modelCaller) waitToRetry(ctx context.Context, delay time.Duration, failure error) {
	mc.recorder.log.Info("model call failed; retrying", zap.Error(failure), zap.Duration("wait", delay))
	mc.recorder.progress("retrying in %s: %s", delay.Round(100*time.Millisecond), task.OneLine(failure.Error(), 200))
	if mc.onRetry != nil {
		mc.onRetry(task.Retry{Until: time.Now().Add(delay), Reason: failure.Error()})
	}
	wait.For(ctx, mc.pause, delay) // the next attempt sees a pause, or the end of ctx
}

// attempt makes one model call under its own reservation.
func (mc *modelCaller) attempt(ctx context.Context, req model.Request, c cost) (*turnRecord, task.Usage, error) {
	input := c.input
	granted, err := mc.reserve(ctx, input, max(c.leastOutput, leastOutput)+c.kept, req.MaxOutput+c.kept)
	if err != nil {
		return nil, task.Usage{}, err
	}
	granted -= c.kept
	rec := &turnRecord{Limit: granted, Lowered: granted < req.MaxOutput}
	req.MaxOutput = granted
	began := time.Now()
	rec.Turn, err = mc.model.Generate(ctx, &req)
	rec.MS = time.Since(began).Milliseconds()
	if err != nil {
		var usage task.Usage
		switch failure, ok := errors.AsType[*model.Error](err); {
		case ok && failure.Usage != nil:
			usage = mc.charge(*failure.Usage, false)
		case !ok || failure.Began:
			usage = mc.charge(model.Usage{InputTokens: input, OutputTokens: min(granted, 1+rec.MS*outputRate/1000)}, true)
		}
		mc.recorder.checkpoint(ctx, &attemptRecord{Error: err.Error()}, task.Entry{Usage: &usage})
		return nil, usage, err
	}
	for i, call := range rec.Turn.Calls {
		rec.Turn.Calls[i].Args = compact(call.Args) // as the journal will give it back
	}
	return rec, mc.charge(usageOf(rec.Turn, input, granted)), nil
}

// charge prices what a call used.
func (mc *modelCaller) charge(u model.Usage, estimated bool) task.Usage {
	return task.Usage{
		InputTokens:       u.InputTokens,
		OutputTokens:      u.OutputTokens,
		CachedInputTokens: min(u.CachedInputTokens, u.InputTokens),
		Cost:              mc.budget.Cost(u),
		Estimated:         estimated,
	}
}

// usageOf is what a turn cost. No turn is free: a figure that the provider left
// out, or gave as zero, is estimated.
func usageOf(t *model.Turn, input, limit int64) (usage model.Usage, estimated bool) {
	if t.Usage != nil {
		usage = *t.Usage
	}
	estimated = usage.InputTokens <= 0 || usage.OutputTokens <= 0
	if usage.InputTokens <= 0 {
		usage.InputTokens = input
	}
	if usage.OutputTokens <= 0 {
		usage.OutputTokens = min(limit, turnTokens(t))
		if t.Stop == model.CutOff {
			usage.OutputTokens = limit
		}
	}
	return usage, estimated
}

// reserve is Budget.Reserve, and the place where a run pauses.
func (mc *modelCaller) reserve(ctx context.Context, input, least, most int64) (int64, error) {
	switch {
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case wait.Ready(mc.pause):
		return 0, errPaused
	case mc.pause == nil:
		return mc.budget.Reserve(ctx, input, least, most)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-mc.pause:
			cancel(errPaused)
		case <-ctx.Done():
		}
	}()
	granted, err := mc.budget.Reserve(ctx, input, least, most)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return granted, err
}
