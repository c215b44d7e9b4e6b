package upstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mcp-agent-proxy/internal/mcptask"
	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
	"mcp-agent-proxy/upstream/catalog"
	"mcp-agent-proxy/upstream/client"
)

// This file is about MCP's tasks. A call that its server turns into one lasts
// until the task ends, so the instance is neither stopped nor handed on under it.

const (
	// taskOutage is how long a remote server may fail every request about a task, as under a rate limit, before the task counts as lost.
	taskOutage = 5 * time.Minute
	// maxTaskPause bounds the pause between two such requests.
	maxTaskPause = 15 * time.Second
	// taskResultTime leaves it to the call's context to end the wait for a task's result.
	taskResultTime = 48 * time.Hour
)

// callTool sends tools/call, as a task if the tool needs that or the client would like it. clientTask is nil if it would not.
func (inst *instance) callTool(ctx context.Context, c *connection, r *client.Request, tool Tool, clientTask *mcptask.Task) (raw, error) {
	server := c.conn.Server
	if !server.Modern {
		wanted := tool.TaskSupport == catalog.TaskRequired || tool.TaskSupport == catalog.TaskOptional && clientTask != nil
		if wanted && server.HasTasks() {
			return inst.callAsTask(ctx, c, *r, clientTask)
		}
		return inst.forward(ctx, c, r)
	}
	if mcptask.IsDeclared(r.Capabilities) || clientTask != nil && server.HasTasks() {
		return inst.callAsTask(ctx, c, *r, clientTask)
	}
	// A modern server says only by its refusal that a tool needs a task. The extension prescribes that refusal for a modern client.
	result, err := inst.forward(ctx, c, r)
	if lacksTasks(err) && (r.Caller == nil || !r.Caller.Modern()) {
		return inst.callAsTask(ctx, c, *r, clientTask)
	}
	return result, err
}

func lacksTasks(err error) bool {
	refusal, ok := errors.AsType[*wire.Error](err)
	return ok && refusal.Code == wire.CodeMissingCapability && mcptask.IsDeclared(wire.Get(refusal.Data, "requiredCapabilities"))
}

// callAsTask lets the server answer with a task, and then waits for that.
func (inst *instance) callAsTask(ctx context.Context, c *connection, r client.Request, clientTask *mcptask.Task) (raw, error) {
	modern := c.conn.Server.Modern
	if modern {
		r.Capabilities = mcptask.Declare(r.Capabilities)
	} else {
		r.Params = wire.Set(r.Params, "task", wire.Object())
	}
	route := inst.taskRoutes.open(&r)
	defer inst.taskRoutes.close(route)
	r.ProgressToken = route.token

	result, err := inst.forward(ctx, c, &r)
	created, isTask := mcptask.Created(result, modern)
	route.name(created.ID)
	if !isTask {
		return result, err
	}

	follower := mcptask.Follower{Modern: modern, Ask: r.Ask}
	follower.Send = func(ctx context.Context, method string, params raw) (raw, error) {
		return inst.sendAboutTask(ctx, c, &r, method, params)
	}
	if clientTask == nil {
		follower.Observe = route.observe
		return awaitTask(ctx, follower, created, &r, inst.launch.name)
	}
	// A client that has a task is not waiting, so callTimeout does not apply.
	if err := clientTask.Begin(); err != nil {
		follower.Cancel(ctx, created.ID)
		return nil, err
	}
	// What the server says goes through the caller, like all else that reaches a client.
	follower.Observe = func(s mcptask.State) { r.Caller.Notify(wire.NotifyTaskStatus, s.Notice()) }
	follower.Observe(created.State)
	return follower.Await(ctx, created)
}

// awaitTask waits for a task as for any call's answer.
func awaitTask(ctx context.Context, follower mcptask.Follower, created mcptask.Remote, call *client.Request, server string) (raw, error) {
	limit := call.Timeout
	limited, cancel := wait.WithMovingDeadline(ctx, call.Pauses.Delaying(time.Now().Add(limit)), context.DeadlineExceeded)
	defer cancel()
	result, err := follower.Await(limited, created)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		err = client.UnknownOutcome(fmt.Errorf("%w after %v, and its task was cancelled; to wait longer, set mcpServers.%s.callTimeout", ErrTimeout, limit, server)).NoRetry()
	}
	return result, err
}

// sendAboutTask makes a request about the task that call has made on the connection c.
// A remote server may keep a task across connections. A new process has lost it, and may give its id to another.
func (inst *instance) sendAboutTask(ctx context.Context, c *connection, call *client.Request, method string, params raw) (raw, error) {
	r := &client.Request{Method: method, Params: params, Timeout: call.Timeout, Session: call.Session, Capabilities: call.Capabilities, Ask: call.Ask}
	if method == wire.MethodTaskResult {
		r.Timeout = taskResultTime
	}
	isRemote := inst.launch.spec.Command == ""
	lastGood := time.Now()
	for pause := client.MinBackoff; ; pause = min(2*pause, maxTaskPause) {
		var result raw
		var err error
		if isRemote {
			c, err = inst.await(ctx, call.Timeout)
		}
		if err == nil {
			began := time.Now()
			result, err = c.conn.Forward(ctx, r)
			if method == wire.MethodTaskResult && time.Since(began) > outageWait { // gateways cut a long wait short, again and again
				lastGood, pause = time.Now(), client.MinBackoff
			}
		}
		failure, failed := errors.AsType[*client.Failure](err)
		_, refused := errors.AsType[*wire.Error](err)
		_, tooLarge := errors.AsType[*wire.TooLargeError](err)
		switch {
		case refused && method == wire.MethodGetTask:
			return nil, client.UnknownOutcome(fmt.Errorf("no longer knows the call's task: %v", err)).NoRetry()
		case !failed:
			return result, err
		case !isRemote || tooLarge || inst.ctx.Err() != nil || time.Since(lastGood) > taskOutage:
			return nil, client.UnknownOutcome(fmt.Errorf("lost the call's task: it %v", failure)).NoRetry()
		}
		if c != nil && !failure.Permanent {
			c.conn.ProbeNow()
		}
		if !wait.Sleep(ctx, pause) {
			return nil, ctx.Err()
		}
	}
}
