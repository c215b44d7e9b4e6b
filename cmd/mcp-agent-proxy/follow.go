package main

import (
	"context"
	"os"
	"time"

	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/run"
	"mcp-agent-proxy/internal/task"
)

// terminal is the user at the command line.
var terminal = grant.Caller{Terminal: true}

// cancelWithin bounds the wait for another process to stop a run.
const cancelWithin = 30 * time.Second

// runToEnd starts a run, shows its progress and prints its result. resume is the
// id of the run that start carries on, or "".
func (a *app) runToEnd(ctx context.Context, resume string, start func(context.Context, *system) (string, error)) error {
	if err := a.returnToWorkspace(ctx, resume); err != nil {
		return err
	}
	return a.with(func(sys *system) error {
		sys.start()
		id, err := start(ctx, sys)
		if err != nil {
			return err
		}
		return sys.followRun(ctx, id)
	})
}

func (s *system) followRun(ctx context.Context, id string) error {
	s.stderr.printf("run %s", id)
	view := showProgress(ctx, s.stderr, func(ctx context.Context) task.Usage {
		row, _ := s.store.Run(ctx, id) // on an error the last figure stays
		return row.Usage
	})
	err := s.engine.Wait(ctx, terminal, id, func(p run.Progress) { view.update(p.Event) })
	view.stop()
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), cancelWithin)
		defer cancel()
		err = s.interrupt(ctx, id)
	}
	var report *run.Report
	if err == nil {
		report, err = s.engine.Report(ctx, terminal, id, false)
	}
	if err != nil {
		return err
	}
	return s.printOutcome(report)
}

// returnToWorkspace makes a resumed run's workspace this process's, unless the
// user chose one: the servers and project settings of another would not fit it.
func (a *app) returnToWorkspace(ctx context.Context, id string) error {
	if id == "" || a.flags.Workspace != "" {
		return nil
	}
	return a.with(func(sys *system) error {
		report, err := sys.engine.Report(ctx, terminal, id, false)
		if err != nil {
			return err
		}
		if _, err := os.Stat(report.Workspace); err == nil && report.Workspace != sys.cfg.Workspace {
			a.flags.Workspace = report.Workspace
		}
		return nil
	})
}

// interrupt stops the run that this command started, so that it can be resumed.
func (s *system) interrupt(ctx context.Context, id string) error {
	if s.cfg.Temporal != nil { // its worker would go on without us
		return s.cancel(ctx, id)
	}
	ctx, cancel := context.WithTimeout(ctx, runsStopWithin)
	defer cancel()
	s.engine.Close(ctx)
	return nil
}

// cancel asks a run to stop and waits for that, though not for a process that is stuck.
func (s *system) cancel(ctx context.Context, id string) error {
	if err := s.engine.Cancel(ctx, terminal, id); err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, cancelWithin/2)
	defer cancel()
	if err := s.engine.Wait(waiting, terminal, id, nil); waiting.Err() == nil {
		return err
	}
	return ctx.Err()
}
