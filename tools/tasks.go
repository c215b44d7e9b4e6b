package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"mcp-agent-proxy/internal/gateway"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/mcptask"
	"mcp-agent-proxy/internal/run"
	"mcp-agent-proxy/internal/run/desk"
	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wire"
)

// maxTaskInputs bounds the questions that one poll of a task shows.
const maxTaskInputs = 16

// RunTasks returns a session's runs as MCP tasks. The store is all that they need, so they outlast the process.
func (s *Set) RunTasks(session *gateway.Session) gateway.RunTasks {
	who := session.Caller()
	who.Terminal = false // or it would see every principal's runs
	return runTasks{engine: s.Engine, who: who, capabilities: session.Capabilities(), commandFlags: s.commandFlags(who)}
}

type runTasks struct {
	engine       *run.Engine
	who          grant.Caller
	capabilities json.RawMessage // the client's
	commandFlags []string
}

// inStore does work that needs the store, which must not keep a client that polls waiting.
func inStore[T any](ctx context.Context, do func(context.Context) (T, error)) (T, error) {
	return bounded(ctx, time.Now().Add(minStoreWait), do)
}

func (r runTasks) find(ctx context.Context, id string) (report.Summary, error) {
	return inStore(ctx, func(ctx context.Context) (report.Summary, error) {
		row, err := r.engine.Reports.Find(ctx, r.who, id)
		if errors.Is(err, report.ErrNotFound) {
			err = mcptask.ErrUnknown(id)
		}
		return report.Summary{ID: id, Kind: row.Kind, Status: row.Status, Created: row.Created}, err
	})
}

func (r runTasks) State(ctx context.Context, id string) (mcptask.State, error) {
	row, err := r.find(ctx, id)
	if err != nil {
		return mcptask.State{}, err
	}
	r.engine.Acknowledge(r.who, id)
	if row.Status == task.Running {
		return r.withQuestions(ctx, stateOf(row))
	}
	full, err := inStore(ctx, func(ctx context.Context) (*report.Report, error) {
		return r.engine.Reports.Report(ctx, r.who, id, false)
	})
	if err != nil {
		return mcptask.State{}, err
	}
	full.CommandFlags = r.commandFlags
	answer, err := render(full, 0)
	state := stateOf(full.Summary)
	state.Result = task.Encode(answer.result())
	return state, err
}

// stateOf describes a run. However that has ended, its task has a result, which says how to carry on.
func stateOf(s report.Summary) mcptask.State {
	state := mcptask.State{ID: s.ID, Status: mcptask.Completed, Created: s.Created, Updated: cmp.Or(s.Ended, s.Created)}
	state.Message = fmt.Sprintf("the %s is %s", s.Kind, s.Status)
	switch s.Status {
	case task.Running:
		state.Status = mcptask.Working
	case task.Cancelled:
		state.Status = mcptask.Cancelled
	}
	state.IsError = s.Status.IsError()
	return state
}

func (r runTasks) Cancel(ctx context.Context, id string) error {
	_, err := inStore(ctx, func(ctx context.Context) (struct{}, error) { return struct{}{}, r.engine.Cancel(ctx, r.who, id) })
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, cancelWait)
	defer cancel()
	_ = r.engine.Rejoin(ctx, r.who, id, nil) // it stops all the same
	return nil
}

func (r runTasks) List(ctx context.Context) (states []mcptask.State, err error) {
	runs, err := inStore(ctx, func(ctx context.Context) ([]report.Summary, error) {
		return r.engine.Reports.List(ctx, r.who, recentRuns)
	})
	for _, s := range runs {
		states = append(states, stateOf(s))
	}
	return states, err
}

// withQuestions makes the task of a live run input_required, if it has questions that the client can show.
func (r runTasks) withQuestions(ctx context.Context, state mcptask.State) (mcptask.State, error) {
	open, err := inStore(ctx, func(ctx context.Context) ([]desk.Open, error) {
		open, _, err := r.engine.Questions.Open(ctx, r.who, state.ID, maxTaskInputs)
		return open, err
	})
	if len(open) == 0 {
		return state, err
	}
	state.Message = "waiting for a person: " + open[0].Message
	var inputs []wire.Member
	for _, q := range open {
		if form := q.Form(); wire.CheckQuestion(r.capabilities, wire.MethodElicit, form) == nil {
			inputs = append(inputs, wire.With(q.ID, wire.InputRequest(wire.MethodElicit, form)))
		}
	}
	if len(inputs) > 0 {
		state.Status, state.Inputs = mcptask.InputRequired, wire.Object(inputs...)
	}
	return state, nil
}

func (r runTasks) Answer(ctx context.Context, id string, results json.RawMessage) error {
	_, err := inStore(ctx, func(ctx context.Context) (struct{}, error) { return struct{}{}, r.answer(ctx, id, results) })
	return err
}

func (r runTasks) answer(ctx context.Context, id string, results json.RawMessage) error {
	open, _, err := r.engine.Questions.Open(ctx, r.who, id, maxTaskInputs)
	if err != nil {
		return err
	}
	for _, q := range open {
		result := wire.Get(results, q.ID)
		if !wire.IsObject(result) {
			continue
		}
		answer, err := q.ReadResult(result)
		if err != nil {
			return wire.Errorf(wire.CodeInvalidParams, "inputResponses.%s: %v", q.ID, err)
		}
		if err := r.engine.Questions.Answer(ctx, r.who, q, answer); err != nil && !errors.Is(err, desk.ErrClosed) {
			return err
		}
	}
	return nil
}

func (r runTasks) Await(ctx context.Context, id string, ask func(context.Context, string, json.RawMessage) (json.RawMessage, error)) error {
	send := func(ctx context.Context, form json.RawMessage) (json.RawMessage, error) {
		return ask(ctx, wire.MethodElicit, mcptask.Relate(form, id))
	}
	defer attendWhile(ctx, r.engine, id, run.Person{Who: r.who, Ask: byElicitation(send)})()
	return r.engine.Rejoin(ctx, r.who, id, nil)
}

// handOver answers a client that takes tasks with the run that its call has started.
func (c *call) handOver(ctx context.Context, ticket *run.Ticket) (reply, error) {
	id := ticket.RunID()
	state := mcptask.State{ID: id, Message: ticket.Note(), Created: c.arrived, Updated: c.arrived}
	// The client must learn the id even if the store is slow now.
	if row, err := (runTasks{engine: c.engine, who: c.who}).find(ctx, id); err == nil {
		state.Created = row.Created
	}
	c.task.HandOver(state)
	return reply{text: "The run " + id + " is the call's task.", data: struct {
		RunID  string      `json:"run_id"`
		Status task.Status `json:"status"`
	}{id, task.Running}}, nil
}
