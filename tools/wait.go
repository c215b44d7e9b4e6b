package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"time"

	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/run"
	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wait"
)

const (
	// defaultWaitSecs stays below the 60 s at which some editors give up on a call.
	defaultWaitSecs = 45
	maxWaitSecs     = 7 * 24 * 3600
	// pulseEvery keeps clients that time out on silence from doing so during a long step.
	pulseEvery = 10 * time.Second
	// cancelWait is how long cancel_run waits for the run to end.
	cancelWait = 10 * time.Second
	// minStoreWait is what the store gets to admit or read a run, however short wait_secs is.
	minStoreWait = 5 * time.Second
	// reportWait is what it gets to describe a run when the wait for that has just ended.
	reportWait = 1500 * time.Millisecond
)

// deadline reads wait_secs, which counts from the call's arrival.
func (c *call) deadline() time.Time {
	secs := min(c.args.number("wait_secs", 0, defaultWaitSecs), maxWaitSecs)
	return c.arrived.Add(time.Duration(secs * float64(time.Second)))
}

// storeDeadline is when a call gives up on the store. Until is the end of its wait for the run.
func (c *call) storeDeadline(until time.Time) time.Time {
	return c.arrived.Add(max(until.Sub(c.arrived), minStoreWait) + c.parked.Total())
}

// bounded does work that needs the store, and gives up on it at the deadline.
func bounded[T any](ctx context.Context, deadline time.Time, do func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithDeadlineCause(ctx, deadline, run.ErrTimeout)
	defer cancel()
	return wait.Within(ctx, do)
}

// start submits a request and waits for its run. Cancelling the call stops the run.
func (c *call) start(ctx context.Context, req spec.Request, until time.Time) (reply, error) {
	ticket, err := c.engine.Submit(ctx, c.session, req, c.storeDeadline(until))
	if err != nil {
		return reply{}, err
	}
	defer ticket.Close()
	c.onLost(ticket.Lost)
	if c.task != nil {
		return c.handOver(ctx, ticket)
	}

	id := ticket.RunID()
	var r *report.Report
	if err = c.wait(ctx, c.engine.Wait, id, until); err == nil {
		r, err = c.report(ctx, id, until)
	}
	if ctx.Err() != nil {
		return reply{}, fmt.Errorf("the run %s was started, but the wait for it ended: %w; ask get_run", id, context.Cause(ctx))
	}
	if err != nil { // an error would invite the caller to pay for a second run
		r = &report.Report{RunID: id, Status: task.Running, Result: json.RawMessage("null"), CheckpointErrors: []string{},
			Notes: []string{"the run was started, but its state cannot be read now: " + c.cfg.Redact(err.Error())}}
	}
	if note := ticket.Note(); note != "" {
		r.Notes = append(r.Notes, note)
	}
	return render(r, 0)
}

// A follower is one of the engine's two ways to wait for a run.
type follower func(context.Context, grant.Caller, string, func(run.Progress)) error

// wait passes a run's progress and questions on until it ends, or the time is up.
func (c *call) wait(ctx context.Context, follow follower, id string, until time.Time) error {
	waiting, cancel := wait.WithMovingDeadline(ctx, c.parked.Delaying(until), run.ErrTimeout)
	defer cancel()
	defer c.attend(waiting, id, cancel)()
	var (
		progress func(run.Progress)
		pulse    <-chan time.Time
	)
	if c.progress != nil {
		progress = func(p run.Progress) { c.progress(p.String()) }
		pulse = time.Tick(pulseEvery)
	}
	done := make(chan error, 1)
	go func() {
		_, err := wait.Within(waiting, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, follow(ctx, c.who, id, progress)
		})
		done <- err
	}()
	for {
		select {
		case <-pulse:
			c.progress(fmt.Sprintf("still running after %s", time.Since(c.arrived).Round(time.Second)))
		case err := <-done:
			if ctx.Err() == nil && waiting.Err() != nil {
				return nil
			}
			return err
		}
	}
}

// report describes a run.
func (c *call) report(ctx context.Context, id string, until time.Time) (*report.Report, error) {
	return bounded(ctx, c.storeDeadline(until.Add(reportWait)), func(ctx context.Context) (*report.Report, error) {
		r, err := c.engine.Reports.Report(ctx, c.who, id, false)
		if err != nil {
			return nil, err
		}
		r.CommandFlags = c.commandFlags
		return r, nil
	})
}

// rejoin waits for a run that the caller has named, and describes it from offset on.
func (c *call) rejoin(ctx context.Context, id string, steps bool, offset int, until time.Time) (reply, error) {
	if err := c.wait(ctx, c.engine.Rejoin, id, until); err != nil {
		return reply{}, err
	}
	r, err := c.report(ctx, id, until)
	if err != nil {
		return reply{}, err
	}
	c.engine.Acknowledge(c.who, id)
	if !steps {
		return render(r, offset)
	}
	return bounded(ctx, c.storeDeadline(until.Add(reportWait)), func(ctx context.Context) (reply, error) {
		return renderWithSteps(r, offset, func(first int) iter.Seq2[task.Step, error] {
			return c.engine.Reports.Steps(ctx, c.who, id, first, r.Summary.Steps)
		})
	})
}
