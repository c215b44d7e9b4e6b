package cli

import (
	"context"
	"os"
	"time"

	"mcp-agent-proxy/internal/app"
	"mcp-agent-proxy/internal/gateway"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/run"
	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/internal/task"
)

// terminal is the user at the command line.
var terminal = grant.Terminal()

// cancelTimeout bounds the wait for another process to stop a run.
const cancelTimeout = 30 * time.Second

// runToEnd starts a run, shows its progress and prints its result. resume is the
// id of the run that start resumes, or "".
func (c *cli) runToEnd(ctx context.Context, resume string, start func(context.Context, *app.App, *gateway.Session) (string, error)) error {
	if err := c.useRunWorkspace(ctx, resume); err != nil {
		return err
	}
	return c.withApp(func(a *app.App) error {
		before := startCount(ctx, a, resume)
		id, err := start(ctx, a, startSession(a))
		if err != nil {
			return err
		}
		joined := before > 0 && startCount(ctx, a, resume) == before
		return followRun(ctx, c, a, id, joined)
	})
}

// startCount counts the starts and resumes of the run id. It is 0 if there is no such run.
func startCount(ctx context.Context, a *app.App, id string) int {
	if id == "" {
		return 0
	}
	row, _ := a.Store.Run(ctx, id) // start reports what is wrong with the id
	return row.Opening
}

// followRun waits for a run, which Ctrl-C stops. A run that was already live, and that this command has only joined, goes on.
func followRun(ctx context.Context, c *cli, a *app.App, id string, joined bool) error {
	c.stderr.printf("run %s", id)
	view := showProgress(ctx, c.stderr, func(ctx context.Context) task.Usage {
		row, _ := a.Store.Run(ctx, id) // on an error the last figure stays
		return row.Usage
	})
	stopAttending := promptForQuestions(ctx, c, a, id, view)
	err := a.Engine.Wait(ctx, terminal, id, func(p run.Progress) { view.update(p.Event) })
	stopAttending()
	view.stop()
	if ctx.Err() != nil && joined {
		c.stderr.printf("The run goes on. To stop it: %s", c.commandLine("runs", "cancel", id))
		return errReported
	}
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
		defer cancel()
		err = interruptRun(ctx, a, id)
	}
	var rep *report.Report
	if err == nil {
		rep, err = a.Engine.Reports.Report(ctx, terminal, id, false)
	}
	if err != nil {
		return err
	}
	return c.printOutcome(rep)
}

// useRunWorkspace makes a resumed run's workspace this process's, unless the
// user chose one: the servers and project settings of another would not fit it.
func (c *cli) useRunWorkspace(ctx context.Context, id string) error {
	if id == "" || c.flags.Workspace != "" {
		return nil
	}
	return c.withApp(func(a *app.App) error {
		rep, err := a.Engine.Reports.Report(ctx, terminal, id, false)
		if err != nil {
			return err
		}
		_, err = os.Stat(rep.Workspace)
		if err == nil && rep.Workspace != a.Config.Workspace {
			c.flags.Workspace = rep.Workspace
		}
		return nil
	})
}

// interruptRun stops the run that this command started, so that it can be resumed.
func interruptRun(ctx context.Context, a *app.App, id string) error {
	if a.Config.Temporal != nil { // its worker would go on without us
		return cancelRun(ctx, a, id)
	}
	ctx, cancel := context.WithTimeout(ctx, app.RunStopTimeout)
	defer cancel()
	a.Engine.Close(ctx)
	return nil
}

// cancelRun asks a run to stop and waits for that, though not for a process that is stuck.
func cancelRun(ctx context.Context, a *app.App, id string) error {
	if err := a.Engine.Cancel(ctx, terminal, id); err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, cancelTimeout/2)
	defer cancel()
	err := a.Engine.Wait(waiting, terminal, id, nil)
	if waiting.Err() == nil {
		return err
	}
	return ctx.Err()
}
