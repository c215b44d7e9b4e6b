package tools

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/task"
)

// recentRuns is how many runs a list shows.
const recentRuns = 20

func (c *call) runAgent(ctx context.Context) (_ reply, err error) {
	until := c.deadline()
	req := spec.AgentRequest{AgentID: c.args.text("agent_id"), Resume: c.args.text("resume")}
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
	return c.start(ctx, req, until)
}

func (c *call) runWorkflow(ctx context.Context) (reply, error) {
	a, until := &c.args, c.deadline()
	req := spec.WorkflowRequest{
		Script: a.text("script"), Name: a.text("name"), Path: a.text("path"), Model: a.text("model"), Resume: a.text("resume"),
		AllowedTools: a.list("allowed_tools"), WriteRoots: a.list("write_roots"),
		TokenBudget: int64(a.number("token_budget", 1, 0)), WallTimeSecs: int(min(a.number("wall_time_secs", 1, 0), math.MaxInt32)),
		MaxCost: task.Dollars(a.number("max_cost_usd", task.MinCostCap, 0)),
	}
	a.take("args", &req.Args, "JSON")
	if err := a.finish(); err != nil {
		return reply{}, err
	}
	return c.start(ctx, req, until)
}

// runSaved takes the call's arguments as the script's args, except for wait_secs, allowed_tools and write_roots.
// A script whose own schema has one of those names gets that argument too.
func (c *call) runSaved(ctx context.Context) (reply, error) {
	req := spec.WorkflowRequest{Name: strings.TrimPrefix(c.name, workflowPrefix)}
	shape := readSaved(c.cfg, req.Name).shape()
	until := c.arrived.Add(defaultWaitSecs * time.Second)
	if _, taken := shape.Properties["wait_secs"]; !taken {
		until = c.deadline()
	}
	for name, into := range map[string]*[]string{"allowed_tools": &req.AllowedTools, "write_roots": &req.WriteRoots} {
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
	return c.start(ctx, req, until)
}

func (c *call) getRun(ctx context.Context) (reply, error) {
	var steps bool
	id, until, offset := c.args.text("run_id"), c.deadline(), int(c.args.number("offset", 0, 0))
	c.args.take("steps", &steps, "true or false")
	if err := c.args.finish(); err != nil {
		return reply{}, err
	}
	if id == "" {
		return bounded(ctx, c.storeDeadline(until), c.listRuns)
	}
	return c.rejoin(ctx, id, steps, offset, until)
}

func (c *call) listRuns(ctx context.Context) (reply, error) {
	runs, err := c.engine.Reports.List(ctx, c.who, recentRuns)
	lines := []string{fmt.Sprintf("%d recent runs, newest first.", len(runs))}
	for _, r := range runs {
		lines = append(lines, fmt.Sprintf("%s %s %s %s %s cost: %s", r.ID, r.Created.UTC().Format(time.RFC3339), r.Kind, r.StatusText(), task.Encode(r.Label), r.Usage.CostText()))
	}
	return reply{text: strings.Join(lines, "\n"), data: struct {
		Runs []report.Summary `json:"runs"`
	}{runs}}, err
}

func (c *call) cancelRun(ctx context.Context) (reply, error) {
	id, until := c.args.text("run_id"), c.arrived.Add(cancelWait)
	if err := c.args.finish(); err != nil {
		return reply{}, err
	}
	if id == "" {
		return reply{}, errors.New("run_id is missing; get_run without arguments lists the recent runs")
	}
	_, err := bounded(ctx, until, func(ctx context.Context) (struct{}, error) { return struct{}{}, c.engine.Cancel(ctx, c.who, id) })
	if err != nil {
		return reply{}, err
	}
	return c.rejoin(ctx, id, false, 0, until)
}
