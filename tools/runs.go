package tools

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/run"
	"mcp-agent-proxy/internal/task"
)

const (
	// defaultWaitSecs stays below the 60 s at which some editors give up on a call.
	defaultWaitSecs = 45
	maxWaitSecs     = 7 * 24 * 3600
	// pulseEvery keeps clients that time out on silence from doing so during a long step.
	pulseEvery = 10 * time.Second
	// cancelWait is how long cancel_run waits for the run to wind up.
	cancelWait = 10 * time.Second
	recentRuns = 20
)

// deadline reads wait_secs, which counts from the call's arrival.
func (c *call) deadline() time.Time {
	secs := min(c.args.number("wait_secs", 0, defaultWaitSecs), maxWaitSecs)
	return c.arrived.Add(time.Duration(secs * float64(time.Second)))
}

func (c *call) runAgent(ctx context.Context) (_ reply, err error) {
	until := c.deadline()
	req := run.AgentRequest{AgentID: c.args.text("agent_id"), Resume: c.args.text("resume")}
	if c.args.err != nil {
		return reply{}, c.args.err
	}
	if req.Options, err = task.Parse(task.Encode(c.args.rest), c.args.known...); err != nil {
		return reply{}, err
	}
	if profile, ok := strings.CutPrefix(c.name, agentPrefix); ok {
		if req.Profile != "" && req.Profile != profile {
			return reply{}, fmt.Errorf("%s always uses the profile %q; leave profile out", c.name, profile)
		}
		req.Profile = profile
	}
	id, err := c.engine.StartAgent(ctx, c.who, req)
	if err != nil {
		return reply{}, err
	}
	return c.attend(ctx, id, until)
}

func (c *call) runWorkflow(ctx context.Context) (reply, error) {
	a, until := &c.args, c.deadline()
	req := run.WorkflowRequest{
		Script: a.text("script"), Name: a.text("name"), Model: a.text("model"), Resume: a.text("resume"),
		AllowedTools: a.list("allowed_tools"), WriteRoots: a.list("write_roots"),
		TokenBudget: int64(a.number("token_budget", 1, 0)), WallTimeSecs: int(min(a.number("wall_time_secs", 1, 0), math.MaxInt32)),
	}
	a.take("args", &req.Args, "JSON")
	if err := a.finish(); err != nil {
		return reply{}, err
	}
	return c.startWorkflow(ctx, req, until)
}

// runSaved takes the call's arguments as the script's args, but for its wait and its rights.
func (c *call) runSaved(ctx context.Context) (reply, error) {
	req := run.WorkflowRequest{Name: strings.TrimPrefix(c.name, workflowPrefix)}
	shape := c.metas.of(c.cfg, req.Name).shape()
	until := c.arrived.Add(defaultWaitSecs * time.Second)
	if _, taken := shape.Properties["wait_secs"]; !taken {
		until = c.deadline()
	}
	for name, into := range map[string]*[]string{toolsParam.name: &req.AllowedTools, rootsParam.name: &req.WriteRoots} {
		if _, taken := shape.Properties[name]; !taken && c.args.rest[name] != nil {
			*into = c.args.list(name)
		}
	}
	err := c.args.err
	if req.Args = task.Encode(c.args.rest); !shape.isObject() {
		req.Args = nil
		c.args.take("args", &req.Args, "JSON")
		err = c.args.finish()
	}
	if err != nil {
		return reply{}, err
	}
	return c.startWorkflow(ctx, req, until)
}

func (c *call) startWorkflow(ctx context.Context, req run.WorkflowRequest, until time.Time) (reply, error) {
	id, err := c.engine.StartWorkflow(ctx, c.who, req)
	if err != nil {
		return reply{}, err
	}
	return c.attend(ctx, id, until)
}

// attend waits for a run that this call has started. Cancelling the call stops the run.
func (c *call) attend(ctx context.Context, id string, until time.Time) (reply, error) {
	err := c.wait(ctx, c.engine.Wait, id, until)
	if errors.Is(context.Cause(ctx), context.Canceled) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelWait)
		defer cancel()
		err = errors.Join(context.Canceled, c.engine.Cancel(ctx, c.who, id))
	}
	var answer reply
	if err == nil {
		answer, err = c.report(ctx, id, false, 0)
	}
	if err != nil {
		return reply{}, fmt.Errorf("the run %s was started, but the wait for it ended: %w; ask get_run", id, err)
	}
	return answer, nil
}

// A follower is one of the engine's two ways to wait for a run.
type follower func(context.Context, grant.Caller, string, func(run.Progress)) error

// wait passes a run's progress on until it ends, or the time is up.
func (c *call) wait(ctx context.Context, follow follower, id string, until time.Time) error {
	limited, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- follow(limited, c.who, id, func(p run.Progress) { c.progress(p.String()) }) }()
	for pulse := time.Tick(pulseEvery); ; {
		select {
		case <-pulse:
			c.progress(fmt.Sprintf("still running after %s", time.Since(c.arrived).Round(time.Second)))
		case err := <-done:
			if ctx.Err() == nil && limited.Err() != nil {
				return nil
			}
			return err
		}
	}
}

func (c *call) report(ctx context.Context, id string, steps bool, offset int) (reply, error) {
	r, err := c.engine.Report(ctx, c.who, id, steps)
	if err != nil {
		return reply{}, err
	}
	return render(r, offset)
}

func (c *call) getRun(ctx context.Context) (reply, error) {
	var steps bool
	id, until, offset := c.args.text("run_id"), c.deadline(), int(c.args.number("offset", 0, 0))
	c.args.take("steps", &steps, "true or false")
	if err := c.args.finish(); err != nil {
		return reply{}, err
	}
	if id == "" {
		return c.listRuns(ctx)
	}
	if err := c.wait(ctx, c.engine.Rejoin, id, until); err != nil {
		return reply{}, err
	}
	return c.report(ctx, id, steps, offset)
}

func (c *call) listRuns(ctx context.Context) (reply, error) {
	runs, err := c.engine.List(ctx, c.who, recentRuns)
	lines := []string{fmt.Sprintf("%d recent runs, newest first.", len(runs))}
	for _, r := range runs {
		lines = append(lines, fmt.Sprintf("%s %s %s %s %s", r.ID, r.Created.UTC().Format(time.RFC3339), r.Kind, r.Status, task.Encode(r.Label)))
	}
	return reply{text: strings.Join(lines, "\n"), data: struct {
		Runs []run.Summary `json:"runs"`
	}{runs}}, err
}

func (c *call) cancelRun(ctx context.Context) (reply, error) {
	id := c.args.text("run_id")
	if err := c.args.finish(); err != nil {
		return reply{}, err
	}
	if id == "" {
		return reply{}, errors.New("run_id is missing; get_run without arguments lists the recent runs")
	}
	err := c.engine.Cancel(ctx, c.who, id)
	if err == nil {
		err = c.wait(ctx, c.engine.Rejoin, id, c.arrived.Add(cancelWait))
	}
	if err != nil {
		return reply{}, err
	}
	return c.report(ctx, id, false, 0)
}
