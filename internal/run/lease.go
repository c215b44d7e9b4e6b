package run

import (
	"context"
	"errors"
	"fmt"

	"mcp-agent-proxy/internal/run/record"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

// ErrQueued means that a run cannot be driven yet, since others hold its claims or its budget.
var ErrQueued = errors.New("the run is queued behind others")

// These end a lease's context, as do errShutdown, record.ErrCancelled and store.ErrFenced.
var (
	errPaused  = errors.New("the run is passing to another worker")
	errYielded = fmt.Errorf("%w: %w", errPaused, ErrQueued)
)

// A lease is this process's hold on one run: the right to write it, and the clock of its active time.
type lease struct {
	// ctx ends when the run is to stop, and its cause says why.
	ctx  context.Context
	stop context.CancelCauseFunc
	// grace outlasts ctx, for winding the run up.
	grace context.Context
	fence *store.Fence

	opening int
	clock   *clock
}

func newLease(ctx, grace context.Context, row store.Run, fence *store.Fence) *lease {
	l := &lease{grace: grace, fence: fence, opening: row.Opening, clock: &clock{before: row.Active}}
	l.ctx, l.stop = context.WithCancelCause(ctx)
	return l
}

// observe stops the run if row shows that it has been ended, or asked to end.
func (l *lease) observe(row store.Run) {
	switch {
	case row.Opening != l.opening:
	case row.Status != task.Running:
		l.stop(store.ErrFenced)
	case row.Cancel:
		l.stop(record.ErrCancelled)
	}
}

// write does a fenced write, even after the run has been stopped. Losing the fence stops it.
func (l *lease) write(do func(context.Context) error) error {
	err := retryWhileStoreDown(l.grace, do)
	if errors.Is(err, store.ErrFenced) {
		l.stop(err)
	}
	return err
}

func (l *lease) stoppedBy(cause error) bool { return errors.Is(context.Cause(l.ctx), cause) }

// passedOn reports whether the run is, or will be, another process's.
func (l *lease) passedOn() bool { return l.stoppedBy(store.ErrFenced) || l.stoppedBy(errPaused) }

// suspended reports whether the run stops only for now, so that nothing should be wound up.
func (l *lease) suspended() bool { return l.passedOn() || l.stoppedBy(errShutdown) }

// mayWindUp reports whether a run that stopped with status is this process's to
// wind up. One that has its answer is, even if it is suspended at that moment.
func (l *lease) mayWindUp(status task.Status) bool {
	return !l.stoppedBy(store.ErrFenced) && (!l.suspended() || !status.IsError())
}
