package run

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/wait"
)

const remindEvery = 30 * time.Second

// ErrQueued means that a run cannot be driven yet, since others hold its claims or its budget.
var ErrQueued = errors.New("the run is queued behind others")

// Drive carries a job on from its journal, for a cluster's worker. It returns
// nil once the run has ended. After pause is closed, it leaves the run to the
// next caller at a step boundary; Close leaves it at once.
func (e *Engine) Drive(job Job, pause <-chan struct{}) error {
	if err := e.enter(); err != nil {
		return err
	}
	defer e.work.Done()
	_, err := e.drive(e.life, job, lead{pause: pause})
	return err
}

// Abandon cancels a job on behalf of the cluster's operator, and sees it to its end.
func (e *Engine) Abandon(ctx context.Context, job Job) error {
	row, err := e.store.Run(ctx, job.ID)
	if errors.Is(err, ErrNotFound) || err == nil && row.Opening != job.Opening {
		return nil
	}
	if err == nil {
		err = e.store.Cancel(ctx, row.Lineage)
	}
	if err != nil {
		return err
	}
	return e.Drive(job, nil)
}

// handOver leaves a run that has just been opened to the cluster. Until then this
// process holds it, so that a crash in between leaves it interrupted, not forgotten.
func (e *Engine) handOver(job Job) error {
	if err := e.cluster.Schedule(e.grace, job); err != nil {
		e.release(job)
		// The request may have arrived all the same, and a worker may have the run.
		if row, readErr := e.store.Run(e.grace, job.ID); readErr != nil || row.Holder != store.Cluster {
			return fmt.Errorf("cannot start the run: %w. It is kept as the interrupted run %s, which can be resumed", err, job.ID)
		}
	}
	e.counters.begin()
	count := sync.OnceFunc(func() { e.countRemote(job.ID) })
	e.mu.Lock()
	e.remote[job.ID] = count
	e.mu.Unlock()

	handOver := func(ctx context.Context) error { return e.store.HandOver(ctx, job.ID) }
	err := handOver(e.grace)
	e.work.Go(func() {
		if err != nil {
			err = patiently(e.life, handOver)
		}
		if err == nil && e.awaitThere(e.life, job) == nil {
			count()
		}
	})
	return nil
}

// countRemote adds what the workers did for a run to this proxy's counters.
func (e *Engine) countRemote(id string) {
	res, err := e.resultOf(e.life, id)
	if err != nil {
		res = failed(err)
	}
	e.counters.add(res.Work)
	e.counters.end(res.Status)
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.remote, id)
}

// settleCounters returns once an ended run shows in the counters.
func (e *Engine) settleCounters(id string) {
	e.mu.Lock()
	count := e.remote[id]
	e.mu.Unlock()
	if count != nil {
		count()
	}
}

// driveThere has a worker drive a task, and waits for its result. A task goes on
// when ctx ends: its parent may only be moving to another worker.
func (e *Engine) driveThere(ctx context.Context, job Job) (*result, error) {
	for logged := false; ; logged = true {
		err := e.cluster.Schedule(ctx, job)
		if err == nil {
			break
		}
		if !logged && ctx.Err() == nil {
			e.log.Warn("cannot schedule a task; trying on", zap.String("run", job.ID), zap.Error(err))
		}
		if !wait.Sleep(ctx, time.Second) {
			return nil, context.Cause(ctx)
		}
	}
	if err := e.awaitThere(ctx, job); err != nil {
		return nil, err
	}
	return e.resultOf(ctx, job.ID)
}

// awaitThere waits for a scheduled job's end, and reminds the cluster of it meanwhile.
func (e *Engine) awaitThere(ctx context.Context, job Job) error {
	for {
		round, cancel := context.WithTimeout(ctx, remindEvery)
		err := e.awaitEnd(round, job)
		cancel()
		if ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		e.remind(ctx, job)
	}
}

// remind schedules a job again, which does nothing unless the cluster has lost it,
// to an operator or with its database. Its run would keep its claims and its place for ever.
func (e *Engine) remind(ctx context.Context, job Job) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = e.cluster.Schedule(ctx, job) // there will be another reminder
}
