package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.uber.org/zap"

	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wait"
)

const (
	// A provider that says when to come back gets more attempts than one that
	// merely fails. Without its word, the waits add up to about half a minute.
	maxAttempts        = 7
	maxInvitedAttempts = 20
	maxRetryAfter      = 10 * time.Minute

	minOutput = 1024 // the output limit is not lowered further to fit a context window
	// outputRate is how fast a reply that broke off is taken to have been
	// written, in tokens a second.
	outputRate = 200
)

// outputLimit bounds one turn. Reasoning counts against it.
func outputLimit(thinking string) int64 {
	switch thinking {
	case "high":
		return 32000
	case "max":
		return 64000
	}
	return 16384
}

// think takes the model's next turn, or makes room for it.
func (a *agent) think(ctx context.Context) error {
	a.progress("step %d: thinking", a.turns+1)
	req := model.Request{
		System:    a.start.System,
		Tools:     a.start.Tools,
		Messages:  slices.Clip(a.messages),
		MaxOutput: a.maxOutput,
		Thinking:  a.Options.Thinking,
		CacheKey:  a.ID,
		Memo:      &a.memo,
	}
	rec, usage, err := a.generate(ctx, req, a.meter.input(a.start, a.messages))
	canSummarize := !a.summarized && lastTurn(a.messages) >= 0
	switch {
	case err == nil && rec.Turn.WindowFull && canSummarize:
		a.note(ctx, &attemptRecord{"the context window filled during the reply"}, task.Entry{Usage: &usage})
		return a.summarize(ctx)
	case err == nil:
		a.note(ctx, rec, task.Entry{Usage: &usage, Step: true})
		return nil
	case !isContextFull(err):
		return err
	case canSummarize:
		return a.summarize(ctx)
	case a.maxOutput > minOutput:
		// Some servers count the output limit against a small window.
		a.maxOutput = max(a.maxOutput/4, minOutput)
		return nil
	}
	return fmt.Errorf("the task and its tools do not fit the model's context window: %w; "+
		"shorten the prompt, grant fewer tools or choose a larger model", err)
}

func isContextFull(err error) bool {
	e, ok := errors.AsType[*model.Error](err)
	return ok && e.Kind == model.ContextFull
}

// generate gets one reply, retrying what may pass. The caller must journal the
// usage that comes with a reply, since that settles its reservation.
func (a *agent) generate(ctx context.Context, req model.Request, input int64) (*turnRecord, task.Usage, error) {
	waits := backoff.NewExponentialBackOff(backoff.WithInitialInterval(500*time.Millisecond), backoff.WithMultiplier(2),
		backoff.WithRandomizationFactor(0.25), backoff.WithMaxInterval(30*time.Second), backoff.WithMaxElapsedTime(0))
	for attempt := 1; ; attempt++ {
		rec, usage, err := a.attempt(ctx, req, input)
		failure, ok := errors.AsType[*model.Error](err)
		switch {
		case !ok || failure.Kind != model.Transient || ctx.Err() != nil:
			return rec, usage, err
		case failure.RetryAfter > maxRetryAfter:
			return nil, usage, fmt.Errorf("%w; the provider asks for a wait of %s, so resume the run then", err, failure.RetryAfter.Round(time.Second))
		case attempt >= maxInvitedAttempts, attempt >= maxAttempts && failure.RetryAfter == 0:
			return nil, usage, fmt.Errorf("%w; gave up after %d attempts, so resume the run when the provider is back", err, attempt)
		}
		delay := max(waits.NextBackOff(), failure.RetryAfter)
		a.Log.Info("model call failed; retrying", zap.Error(err), zap.Duration("wait", delay))
		a.progress("retrying in %s: %s", delay.Round(100*time.Millisecond), task.OneLine(err.Error(), 200))
		wait.For(ctx, a.Pause, delay) // the next attempt sees a pause, or the end of ctx
	}
}

// attempt makes one model call under its own reservation.
func (a *agent) attempt(ctx context.Context, req model.Request, input int64) (*turnRecord, task.Usage, error) {
	granted, err := a.reserve(ctx, input, req.MaxOutput)
	if err != nil {
		return nil, task.Usage{}, err
	}
	rec := &turnRecord{Limit: granted, Lowered: granted < req.MaxOutput}
	req.MaxOutput = granted
	began := time.Now()
	rec.Turn, err = a.Model.Generate(ctx, &req)
	rec.MS = time.Since(began).Milliseconds()
	if err != nil {
		usage := task.Usage{InputTokens: input, OutputTokens: min(granted, 1+rec.MS*outputRate/1000)}
		if failure, ok := errors.AsType[*model.Error](err); ok && failure.Usage != nil {
			usage = *failure.Usage
		} else if ok && !failure.Began {
			usage = task.Usage{}
		}
		a.note(ctx, &attemptRecord{err.Error()}, task.Entry{Usage: &usage})
		return nil, usage, err
	}
	for i, call := range rec.Turn.Calls {
		rec.Turn.Calls[i].Args = compact(call.Args) // as the journal will give it back
	}
	return rec, charge(rec.Turn, input, granted), nil
}

// charge is what a turn cost. No turn is free: a figure that the provider left
// out, or gave as zero, is estimated.
func charge(t *model.Turn, input, limit int64) task.Usage {
	var usage task.Usage
	if t.Usage != nil {
		usage = *t.Usage
	}
	if usage.InputTokens <= 0 {
		usage.InputTokens = input
	}
	if usage.OutputTokens <= 0 {
		usage.OutputTokens = min(limit, turnTokens(t))
		if t.Stop == model.CutOff {
			usage.OutputTokens = limit
		}
	}
	return usage
}

// reserve is Budget.Reserve, and the place where a run pauses.
func (a *agent) reserve(ctx context.Context, input, output int64) (int64, error) {
	switch {
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case wait.Ready(a.Pause):
		return 0, errPaused
	case a.Pause == nil:
		return a.Budget.Reserve(ctx, input, output)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-a.Pause:
			cancel(errPaused)
		case <-ctx.Done():
		}
	}()
	granted, err := a.Budget.Reserve(ctx, input, output)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return granted, err
}
