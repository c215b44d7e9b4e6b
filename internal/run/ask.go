package run

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"mcp-agent-proxy/internal/changes"
	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/question"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
)

// An asker puts one run's questions in the store, and waits for their answers.
type asker struct {
	store    *store.Store
	watcher  *watcher
	lease    *lease
	progress *progress
	config   func() *config.Config
	row      *store.Run
	// pause, once closed, makes the run leave its question to the next worker. It
	// is nil for a script, which leaves by itself, and for an agent that cannot move.
	pause <-chan struct{}
	// activity is an external agent's, or nil. It is set before that starts.
	activity *changes.Activity
}

func newAsker(r *activeRun, w *watcher) *asker {
	a := &asker{store: r.store, watcher: w, lease: r.lease, progress: r.progress, config: r.session.Config, row: r.row}
	if r.spec.Script == nil && !r.spec.External {
		a.pause = r.from.pause
	}
	return a
}

// subject names the run at the start of a question.
func (a *asker) subject() string {
	return fmt.Sprintf("The %s %q", a.row.Kind, task.OneLine(a.row.Label, 80))
}

// ask is a question.Asker.
func (a *asker) ask(ctx context.Context, key string, q question.Question) (question.Answer, error) {
	if q.Kind == question.Server {
		defer a.lease.clock.suspendCall()()
		return a.askUntil(ctx, key, q, nil) // leaving would cut the server's call short
	}
	return a.askUntil(ctx, key, q, a.pause)
}

func (a *asker) askUntil(ctx context.Context, key string, q question.Question, pause <-chan struct{}) (question.Answer, error) {
	asking := store.Asking{
		ID:        childID(a.row.ID, "question "+key+" "+spec.Digest(q)),
		Body:      task.Encode(q),
		Timeout:   a.config().Limits.AskTimeout(),
		Transient: q.Kind == question.Server,
	}
	var state store.QuestionState
	err := a.lease.write(func(ctx context.Context) (err error) {
		state, err = a.store.Questions().Ask(ctx, a.lease.fence, asking)
		return err
	})
	if err != nil {
		return question.Answer{}, fmt.Errorf("the question could not be stored: %w", err)
	}
	if state.IsOpen() {
		a.progress.announce(task.Event{Kind: task.LogEvent, Message: "waiting for a person: " + task.FirstLine(q.Message, 200)})
		if state, err = a.await(ctx, asking.ID, pause); err != nil {
			a.withdraw(asking.ID)
			return question.Answer{}, err
		}
	}
	if state.Expired {
		return question.Answer{Action: question.Expired}, nil
	}
	var answer question.Answer
	err = json.Unmarshal(state.Answer, &answer)
	return answer, err
}

// await waits until a question has been answered or has expired.
func (a *asker) await(ctx context.Context, id string, pause <-chan struct{}) (state store.QuestionState, err error) {
	if a.row.Kind == spec.Agent { // a script may have other work
		defer a.lease.clock.hold()()
	}
	if a.activity != nil {
		defer a.activity.Pause()()
	}
	closed := make(chan struct{}, 1)
	defer a.watcher.watchQuestions(a.row.ID, func(open []string) {
		if !slices.Contains(open, id) {
			wait.Wake(closed)
		}
	})()
	a.watcher.pollNow()
	for {
		select {
		case <-closed:
		case <-pause:
			a.lease.stop(errPaused)
			return state, errPaused
		case <-ctx.Done():
			return state, context.Cause(ctx)
		}
		err := retryWhileStoreDown(ctx, func(ctx context.Context) (err error) {
			state, err = a.store.Questions().State(ctx, a.row.Lineage, id)
			return err
		})
		if err != nil || !state.IsOpen() {
			return state, err
		}
	}
}

// withdraw takes back a question that a run goes on without. One that has been stopped keeps it for a resume.
func (a *asker) withdraw(id string) {
	if a.lease.ctx.Err() == nil {
		_ = a.lease.write(func(ctx context.Context) error { return a.store.Questions().Withdraw(ctx, a.lease.fence, id) }) // or it expires
	}
}

var askUserDefinition = task.Tool{
	Name: "ask_user",
	Description: "Ask the user one question, and wait for the answer. Use it only for a decision or a fact " +
		"that you cannot find out yourself. The user sees nothing but the question, and may not answer.",
	InputSchema: json.RawMessage(`{"type":"object","properties":{"question":{"type":"string"},` +
		`"choices":{"type":"array","items":{"type":"string"},"description":"The only answers that may be given."}},"required":["question"]}`),
	Resumable: true,
}

// askUserTool is the tool by which an agent asks.
func askUserTool(a *asker) task.Func {
	return task.Func{Tool: askUserDefinition, Kind: grant.Asker, Call: a.askUser}
}

func (a *asker) askUser(ctx context.Context, args json.RawMessage) (task.ToolResult, error) {
	var call struct {
		Question string
		Choices  []string
	}
	if err := json.Unmarshal(args, &call); err != nil {
		return task.ToolResult{}, err
	}
	var schema json.RawMessage
	if len(call.Choices) > 0 {
		schema = wire.Object(wire.With("type", wire.Quote("string")), wire.With("enum", task.Encode(call.Choices)))
	}
	q, err := question.ForInput(call.Question, schema)
	if err != nil {
		return task.ToolResult{}, err
	}
	answer, err := a.askInput(ctx, task.CallKey(ctx), q)
	switch {
	case err != nil:
		return task.ToolResult{}, err
	case answer.Action != question.Accept:
		return task.ErrorResult("There is no answer: %v. Do not ask again; take it for a no.", answer.Refusal()), nil
	}
	return task.TextResult(wire.Text(answer.Value)), nil
}

// askInput says who asks, so that a run's own words cannot pass for the proxy's.
func (a *asker) askInput(ctx context.Context, key string, q question.Question) (question.Answer, error) {
	q.Message = a.subject() + " asks: " + q.Message
	return a.ask(ctx, key, q)
}
