package mcptask

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
)

const (
	// maxAge is how long a task may run, and keepFor how long it is kept once it has ended.
	maxAge  = 24 * time.Hour
	keepFor = time.Hour
	// maxInputs bounds the input requests of one task that wait for an answer.
	maxInputs = 1024
)

func errTooManyInputs() error {
	return wire.Errorf(wire.CodeInternal, "the task has %d input requests open, which is the limit", maxInputs)
}

// A Task is one call of a client that takes tasks. It stays an ordinary call
// unless its handler calls Begin or HandOver.
type Task struct {
	// Demanded says that the answer must be a task, as it must when a legacy client has sent params.task.
	Demanded bool

	table     *Table
	principal string
	stop      context.CancelFunc
	begun     chan struct{}

	mu      sync.Mutex // taken after the table's
	state   State      // without Inputs
	durable *State     // set by HandOver
	inputs  []*input
	asked   int           // counts all input requests, for their keys
	changed chan struct{} // closed and replaced by change
	timeout *time.Timer   // runs from Begin to the end
}

// An input is a server's request that waits for the client.
type input struct {
	key, method string
	params      raw
	ctx         context.Context // ends when the server no longer waits
	reply       chan reply
	taken       bool // a legacy client is being asked
}

type reply struct {
	answer raw
	err    error
}

// Begin makes the call a task, if it is none yet. If that fails, the call must stop.
func (t *Task) Begin() error { return t.table.add(t) }

// Begun is closed once the call is a task.
func (t *Task) Begun() <-chan struct{} { return t.begun }

// HandOver answers the call with a task that is kept outside the Table, such as a run.
func (t *Task) HandOver(s State) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.durable = &s
}

// HandedOver returns what HandOver was given.
func (t *Task) HandedOver() (s State, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.durable == nil {
		return State{}, false
	}
	return *t.durable, true
}

// State describes the task as it is now.
func (t *Task) State() State {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.state
	if s.Status == Working && len(t.inputs) > 0 {
		var requests []wire.Member
		for _, in := range t.inputs {
			requests = append(requests, wire.With(in.key, wire.InputRequest(in.method, in.params)))
		}
		s.Status, s.Inputs = InputRequired, wire.Object(requests...)
	}
	return s
}

// change edits a task that has not ended.
func (t *Task) change(edit func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.state.Status.IsFinal() {
		return
	}
	edit()
	t.state.Updated = time.Now()
	if t.state.Status.IsFinal() {
		t.state.TTL = t.state.Updated.Sub(t.state.Created) + keepFor
		t.timeout.Stop()
	}
	close(t.changed)
	t.changed = make(chan struct{})
}

// Observe takes over what the server says of the task behind this one, given as a State's Notice.
func (t *Task) Observe(notice json.RawMessage) {
	server := parse(notice)
	t.change(func() {
		t.state.Message = server.Message
		if server.Status == Cancelled {
			t.state.Status = Cancelled
		}
	})
}

// Finish records the outcome of the call of a task that has begun.
func (t *Task) Finish(result json.RawMessage, failure *wire.Error) {
	t.change(func() {
		t.state.Status, t.state.Result, t.state.Message = Completed, result, ""
		t.state.IsError = string(wire.Get(result, "isError")) == "true"
		if failure != nil {
			t.state.Status, t.state.Error, t.state.Message = Failed, failure, failure.Message
		}
	})
	t.table.trim(t.principal)
}

// Cancel stops the task, if it has not ended.
func (t *Task) Cancel() { t.cancel("the client cancelled it") }

func (t *Task) cancel(why string) {
	t.change(func() { t.state.Status, t.state.Message = Cancelled, why })
	t.stop()
}

// Ask waits until the client has fetched a server's request, and answered it.
func (t *Task) Ask(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	in := &input{method: method, params: params, ctx: ctx, reply: make(chan reply, 1)}
	t.change(func() {
		if len(t.inputs) < maxInputs {
			t.asked++
			in.key = "input-" + strconv.Itoa(t.asked)
			t.inputs = append(t.inputs, in)
		}
	})
	defer t.settle(in.key, reply{})
	for {
		t.mu.Lock()
		ended, changed := t.state.Status.IsFinal(), t.changed
		t.mu.Unlock()
		switch {
		case ended:
			return nil, wire.Errorf(wire.CodeInternal, "the task ended before the client answered %s", method)
		case in.key == "":
			return nil, errTooManyInputs()
		}
		select {
		case r := <-in.reply:
			return r.answer, r.err
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// settle ends an input request, if it is open.
func (t *Task) settle(key string, r reply) {
	t.change(func() {
		if i := slices.IndexFunc(t.inputs, func(in *input) bool { return in.key == key }); i >= 0 {
			t.inputs[i].reply <- r
			t.inputs = slices.Delete(t.inputs, i, i+1)
		}
	})
}

// Answer takes a modern client's answers, by key. It ignores those to no open request.
func (t *Task) Answer(answers json.RawMessage) {
	for key, answer := range wire.Members(answers) {
		if wire.IsObject(answer) {
			t.settle(key, reply{answer: slices.Clone(answer)})
		}
	}
}

// Await waits for the end of the task, for a legacy client, and meanwhile puts the input requests to it. A *wire.Error from
// ask is the client's refusal. After any other error, Await returns, and the request stays open for the next Await.
func (t *Task) Await(ctx context.Context, ask func(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error)) error {
	for {
		in, ended, changed := t.takeInput()
		switch {
		case ended:
			return nil
		case in == nil:
			select {
			case <-changed:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
			continue
		}
		answer, err := ask(in.ctx, in.method, Relate(in.params, t.State().ID))
		_, refused := errors.AsType[*wire.Error](err)
		switch {
		case err == nil || refused && ctx.Err() == nil:
			t.settle(in.key, reply{answer, err})
		case in.ctx.Err() == nil:
			t.change(func() { in.taken = false })
			return err
		}
	}
}

// takeInput returns an input request that nobody is putting to the client, or nil.
func (t *Task) takeInput() (in *input, ended bool, changed <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := slices.IndexFunc(t.inputs, func(in *input) bool { return !in.taken }); i >= 0 {
		in = t.inputs[i]
		in.taken = true
	}
	return in, t.state.Status.IsFinal(), t.changed
}

// HasBegun reports whether the call is a task. A nil Task is none.
func (t *Task) HasBegun() bool { return t != nil && wait.Ready(t.begun) }
