package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/model/anthropic"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/model/openai"
	"mcp-agent-proxy/internal/task"
)

// A rig is an agent's surroundings: a scripted model behind a real adapter, and
// a journal, tools and budget that record what is asked of them.
type rig struct {
	*testing.T
	spec   Spec
	server *modeltest.Server

	funcs []task.Func
	// refuse, if set, may fail a write of the journal.
	refuse func(task.Entry) error
	// tokens is the budget, if it is not 0.
	tokens int64

	mu       sync.Mutex
	entries  []task.Entry
	calls    []string // "name args"
	reserved []int64  // the input of each reservation
	unpaid   bool     // a reservation is open
	spent    task.Usage
}

func newRig(t *testing.T, script modeltest.Script) *rig {
	return newRigOn(t, modeltest.Anthropic, modeltest.Options{}, script)
}

// newRigOn grants the tools look, which only reads, and change. Each echoes its arguments.
func newRigOn(t *testing.T, api string, options modeltest.Options, script modeltest.Script) *rig {
	r := &rig{T: t, server: modeltest.StartWith(t, options, script)}
	var m model.Model
	switch settings := r.server.Settings(api); api {
	case modeltest.Anthropic:
		m = anthropic.New(settings)
	case modeltest.Chat:
		m = openai.NewChat(settings)
	default:
		m = openai.NewResponses(settings)
	}
	r.spec = Spec{ID: "run", Model: m, Options: task.Options{Prompt: "the job", MaxSteps: 60}, Journal: r, Tools: r, Budget: r}
	r.tool("look", true, echo)
	r.tool("change", false, echo)
	return r
}

func eachAPI(t *testing.T, test func(t *testing.T, api string)) {
	t.Parallel()
	for _, api := range modeltest.APIs() {
		t.Run(api, func(t *testing.T) { test(t, api) })
	}
}

type toolFunc = func(context.Context, json.RawMessage) (task.ToolResult, error)

func echo(_ context.Context, args json.RawMessage) (task.ToolResult, error) {
	return task.TextResult("got " + string(args)), nil
}

// answering returns a tool whose result is the given JSON.
func answering(result string) toolFunc {
	return func(context.Context, json.RawMessage) (r task.ToolResult, err error) {
		err = json.Unmarshal([]byte(result), &r)
		return r, err
	}
}

// tool grants a tool, in place of any of that name.
func (r *rig) tool(name string, readOnly bool, call toolFunc) *task.Tool {
	r.revoke(name)
	schema := json.RawMessage(`{"type":"object","properties":{"n":{"type":"integer"}}}`)
	r.funcs = append(r.funcs, task.Func{Tool: task.Tool{Name: name, InputSchema: schema, ReadOnly: readOnly}, Call: call})
	return &r.funcs[len(r.funcs)-1].Tool
}

func (r *rig) revoke(name string) {
	r.funcs = slices.DeleteFunc(r.funcs, func(f task.Func) bool { return f.Name == name })
}

func (r *rig) List() (tools []task.Tool) {
	for _, f := range r.funcs {
		tools = append(tools, f.Tool)
	}
	return tools
}

func (r *rig) Call(ctx context.Context, _, name string, args json.RawMessage) (task.ToolResult, error) {
	r.mu.Lock()
	r.calls = append(r.calls, name+" "+string(args))
	r.mu.Unlock()
	return r.funcs[slices.IndexFunc(r.funcs, func(f task.Func) bool { return f.Name == name })].Call(ctx, args)
}

func (r *rig) Append(_ context.Context, e task.Entry) error {
	if e.Usage != nil {
		r.unpaid = false
		r.spent.Add(*e.Usage)
	}
	if r.refuse != nil {
		if err := r.refuse(e); err != nil {
			return err
		}
	}
	r.entries = append(r.entries, e)
	return nil
}

func (r *rig) Reserve(_ context.Context, input, least, output int64) (int64, error) {
	if r.unpaid {
		r.Error("a model call began before the last one was paid for")
	}
	if r.tokens > 0 {
		if output = min(output, r.tokens-r.spent.Total()-input); output < least {
			return 0, task.ErrBudget
		}
	}
	r.unpaid, r.reserved = true, append(r.reserved, input)
	return output, nil
}

func (*rig) Cost(model.Usage) task.Cost { return task.Cost{} }

// run starts the agent, or resumes it after adding more to its journal.
func (r *rig) run(more ...task.Entry) task.Completion { return r.runUntil(r.Context(), more...) }

func (r *rig) runUntil(ctx context.Context, more ...task.Entry) task.Completion {
	r.entries = append(r.entries, more...)
	r.spec.History = slices.Clone(r.entries)
	end := Run(ctx, new(r.spec))
	if r.unpaid {
		r.Error("the last model call was not paid for")
	}
	return end
}

// want checks an ending. Its error must contain why.
func (r *rig) want(end task.Completion, status task.Status, text, why string) {
	r.Helper()
	if end.Status != status || end.Text != text || !strings.Contains(end.Error, why) {
		r.Fatalf("got %s, %q, error %q\nwant %s, %q, error with %q", end.Status, task.Clip(end.Text, 500), end.Error, status, text, why)
	}
}

func (r *rig) wantCalls(want ...string) {
	r.Helper()
	if !slices.Equal(r.calls, want) {
		r.Errorf("calls = %q, want %q", r.calls, want)
	}
}

// last returns the model's last request.
func (r *rig) last() *modeltest.Request { return r.server.Requests()[r.server.Count()-1] }

// wantResults checks that each result of the last request contains its part.
func (r *rig) wantResults(parts ...string) {
	r.Helper()
	results := r.last().Results
	if len(results) != len(parts) {
		r.Fatalf("results = %v, want %d", results, len(parts))
	}
	for i, part := range parts {
		if !strings.Contains(results[i].Text, part) {
			r.Errorf("result %d = %q, want %q in it", i+1, results[i].Text, part)
		}
	}
}

// using is a turn with calls that are written as "name args".
func using(calls ...string) (reply modeltest.Reply) {
	for _, call := range calls {
		name, args, _ := strings.Cut(call, " ")
		reply.Calls = append(reply.Calls, modeltest.Call{Name: name, Args: args})
	}
	return reply
}

func n(tool string, n int) string { return fmt.Sprintf(`%s {"n":%d}`, tool, n) }

var done = modeltest.Say("done")

func (*rig) Refused(string, json.RawMessage, string) {}
