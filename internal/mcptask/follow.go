package mcptask

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
	"time"

	"mcp-agent-proxy/internal/wire"
)

// The pause between two polls is the server's choice, within these bounds.
const (
	minPoll     = 20 * time.Millisecond
	defaultPoll = time.Second
	maxPoll     = time.Minute
)

// cancelWait is how long a server gets to take a cancellation.
const cancelWait = 2 * time.Second

// A Follower waits for one task of a server. Its functions may be called concurrently.
type Follower struct {
	// Modern says which form the server has.
	Modern bool
	// Send makes a request of the server.
	Send func(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error)
	// Ask puts a modern server's input request to the client. A legacy server sends its own.
	Ask func(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error)
	// Observe is told of each state that a poll finds.
	Observe func(State)
}

// A Remote is a task as its server describes it.
type Remote struct {
	State
	poll time.Duration
}

// Created returns the task that a tool's result announces, if it announces one.
func Created(result json.RawMessage, modern bool) (created Remote, ok bool) {
	if !modern {
		result = wire.Get(result, "task")
	} else if wire.String(wire.Get(result, "resultType")) != wire.ResultTask {
		return Remote{}, false
	}
	created = parse(result)
	return created, created.ID != ""
}

// parse reads a task in either form.
func parse(object raw) Remote {
	r := Remote{poll: defaultPoll}
	for key, value := range wire.Members(object) {
		switch key {
		case "taskId":
			r.ID = wire.String(value)
		case "status":
			r.Status = Status(wire.String(value))
		case "statusMessage":
			r.Message = wire.String(value)
		case "pollInterval", "pollIntervalMs":
			if ms, err := strconv.ParseFloat(string(value), 64); err == nil {
				r.poll = max(time.Duration(min(ms, float64(maxPoll.Milliseconds())))*time.Millisecond, minPoll)
			}
		case "inputRequests":
			r.Inputs = value
		case "result":
			if wire.IsObject(value) {
				r.Result = value
			}
		case "error":
			if json.Unmarshal(value, &r.Error) != nil {
				r.Error = nil
			}
		}
	}
	return r
}

// Await returns the outcome of a task. If it gives up before that, as when ctx ends, it cancels the task.
func (f Follower) Await(ctx context.Context, created Remote) (json.RawMessage, error) {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	working, stop := context.WithCancel(ctx)
	defer stop()

	await := f.awaitLegacy
	if f.Modern {
		await = f.awaitModern
	}
	last, err := await(working, created, &helpers)
	if err != nil {
		f.Cancel(ctx, created.ID)
		return nil, err
	}
	f.Observe(last)
	return last.Outcome()
}

// Cancel asks the server to stop a task, even if ctx has ended.
func (f Follower) Cancel(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelWait)
	defer cancel()
	_, _ = f.Send(ctx, wire.MethodCancelTask, taskRef(id)) // a server need not be able to
}

// taskRef names a task, in the params of a request or in a _meta.
func taskRef(id string) raw { return wire.Object(wire.With("taskId", wire.Quote(id))) }

func (f Follower) get(ctx context.Context, id string) (Remote, error) {
	result, err := f.Send(ctx, wire.MethodGetTask, taskRef(id))
	return parse(result), err
}

// awaitLegacy waits in tasks/result, which is also what makes a server send its input requests. It polls only for the status.
func (f Follower) awaitLegacy(ctx context.Context, created Remote, helpers *sync.WaitGroup) (State, error) {
	helpers.Go(func() {
		for now := created; ; {
			select {
			case <-time.After(now.poll):
			case <-ctx.Done():
				return
			}
			var err error
			now, err = f.get(ctx, created.ID)
			if err != nil || now.Status.IsFinal() {
				return
			}
			f.Observe(now.State)
		}
	})
	result, err := f.Send(ctx, wire.MethodTaskResult, taskRef(created.ID))
	if err == nil {
		return State{Status: Completed, Result: Unrelate(result)}, nil
	}
	refusal, answered := errors.AsType[*wire.Error](err)
	if !answered {
		return State{}, err
	}
	// A task that ended without a result has the reason only in its status.
	last, _ := f.get(ctx, created.ID)
	switch {
	case last.Status == Cancelled:
		return last.State, nil
	case !last.Status.IsFinal():
		return State{}, err
	case last.Message != "" && last.Message != refusal.Message:
		refusal = &wire.Error{Code: refusal.Code, Message: refusal.Message + ": " + last.Message, Data: refusal.Data}
	}
	return State{Status: Failed, Error: refusal}, nil
}

// awaitModern polls, and has each input request answered once, while the polling goes on.
func (f Follower) awaitModern(ctx context.Context, created Remote, helpers *sync.WaitGroup) (State, error) {
	open := map[string]context.CancelFunc{} // the input requests of the last poll
	answered := make(chan error)
	now := created
	if now.Status != Working {
		now.poll = 0 // there is something to fetch
	}
	for {
		select {
		case <-time.After(now.poll):
		case err := <-answered:
			if err != nil {
				return State{}, err
			}
		case <-ctx.Done():
			return State{}, ctx.Err()
		}
		var err error
		now, err = f.get(ctx, created.ID)
		if err != nil || now.Status.IsFinal() {
			return now.State, err
		}
		f.Observe(now.State)

		for key, withdraw := range open {
			if wire.Get(now.Inputs, key) == nil {
				withdraw()
				delete(open, key)
			}
		}
		for key, request := range wire.Members(now.Inputs) {
			if open[key] != nil {
				continue
			}
			if len(open) == maxInputs {
				return State{}, errTooManyInputs()
			}
			asking, withdraw := context.WithCancel(ctx)
			open[key] = withdraw
			helpers.Go(func() {
				err := f.answer(asking, created.ID, key, request)
				if asking.Err() != nil {
					return
				}
				select {
				case answered <- err:
				case <-ctx.Done():
				}
			})
		}
	}
}

func (f Follower) answer(ctx context.Context, id, key string, request raw) error {
	params := wire.Get(request, "params")
	if wire.IsNull(params) {
		params = wire.Object()
	}
	answer, err := f.Ask(ctx, wire.String(wire.Get(request, "method")), params)
	if err != nil {
		return err
	}
	_, err = f.Send(ctx, wire.MethodUpdateTask, wire.Set(taskRef(id), "inputResponses", wire.Object(wire.With(key, Unrelate(answer)))))
	return err
}
