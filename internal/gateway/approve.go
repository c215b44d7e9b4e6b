package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	"mcp-agent-proxy/internal/question"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
	"mcp-agent-proxy/upstream"
	"mcp-agent-proxy/upstream/client"
)

// This file is where a call meets a person: the approval of a tool in askTools, and a server's elicitation during a run.

func notApproved(tool string, why error) error {
	return fmt.Errorf("%s was not called: askTools in the config makes each call need a person's approval, and %w", tool, why)
}

// approve asks the client itself, since its call has no run under which a question could wait.
func (c *clientCall) approve(ctx context.Context, t tool) error {
	if !c.rights.Asks(t.Tool) {
		return nil
	}
	q := question.ForCall("This client", t.Name, wire.Get(c.req.Params, "arguments"))
	answer, err := c.askClient(ctx, q)
	if err == nil {
		err = answer.Refusal()
	}
	if err != nil {
		return modelError(notApproved(t.Name, err).Error())
	}
	c.req.Peer = approvedCaller{c.req.Peer}
	return nil
}

func (c *clientCall) askClient(ctx context.Context, q question.Question) (question.Answer, error) {
	if !c.session.CanAsk() {
		return question.Answer{}, errCannotAsk
	}
	if t := c.req.Task; t != nil && t.Demanded { // such a client takes a question only from a task
		if err := t.Begin(); err != nil {
			return question.Answer{}, err
		}
	}
	limited, cancel := context.WithTimeout(ctx, c.cfg.Limits.AskTimeout())
	defer cancel()
	result, err := c.req.Peer.Ask(limited, wire.MethodElicit, q.Form())
	switch {
	case err == nil:
		return q.ReadResult(result)
	case limited.Err() != nil && ctx.Err() == nil:
		return question.Answer{Action: question.Expired}, nil
	}
	return question.Answer{}, err
}

const errCannotAsk = modelError("this client cannot be asked for one; call the tool from run_agent or run_workflow, whose questions `mcp-agent-proxy runs approve` answers")

// An approvedCaller has a modern server's input rounds answered within the call.
// If the client repeated the call for each round, each would need another approval.
type approvedCaller struct{ upstream.Caller }

func (approvedCaller) Modern() bool { return false }

// CanAsk reports whether the client shows forms to a person.
func (s *Session) CanAsk() bool {
	return wire.CheckQuestion(s.Capabilities(), wire.MethodElicit, nil) == nil
}

// Elicit puts a request of the proxy's own to the client, outside any call. Without a way to do so, it returns upstream.ErrUnreachable.
func (s *Session) Elicit(ctx context.Context, params json.RawMessage) (json.RawMessage, error) {
	if refusal := wire.CheckQuestion(s.Capabilities(), wire.MethodElicit, params); refusal != nil {
		return nil, refusal
	}
	peer := s.peer.Load()
	if peer == nil {
		return nil, upstream.ErrUnreachable
	}
	return (*peer).Ask(ctx, wire.MethodElicit, params)
}

func (c *runCall) approve(ctx context.Context, t tool) error {
	if !c.policy.rights.Asks(t.Tool) {
		return nil
	}
	options := c.box.options
	answer, err := options.Ask(ctx, task.CallKey(ctx), question.ForCall(options.Subject, t.Name, c.args))
	if err == nil {
		err = answer.Refusal()
	}
	if err != nil {
		return notApproved(t.Name, err)
	}
	return nil
}

// Approve gets a call the approval that it needs, if any, ahead of Call, which then finds the answer. So a run
// that journals a change before it makes it is not left in doubt by a crash during the question.
func (b *Toolbox) Approve(ctx context.Context, key, name string, args json.RawMessage) error {
	c := &runCall{box: b, policy: b.access.policy(), name: name, args: args}
	if len(c.policy.rights.AskTools) == 0 {
		return nil
	}
	_, r := admit(task.WithCallKey(ctx, key), name, c)
	if !r.Refused {
		return nil
	}
	masker := b.Masker()
	if ctx.Err() == nil { // otherwise a resume takes the call up again
		r.Failed = true
		b.record(r, args, fixed(masker))
	}
	return masker.Error(r.Err)
}

// elicitor returns what puts a server's elicitations to a person, for as long as call lasts.
func (c *runCall) elicitor(call context.Context, server string, pauses *wait.Pauses) client.AskFunc {
	var count atomic.Int64
	return func(ctx context.Context, _ string, params json.RawMessage) (json.RawMessage, error) {
		defer pauses.Begin()()
		defer c.files.pause()()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(call, cancel)()
		key := fmt.Sprintf("%s elicitation %d", task.CallKey(call), count.Add(1))
		answer, err := c.box.options.Ask(ctx, key, question.ForServer(server, c.box.Masker().JSON(params)))
		if err != nil {
			return nil, err
		}
		return answer.Result(), nil
	}
}

// limitCall bounds a run's call to a server. The time that a person takes to answer does not count.
func limitCall(ctx context.Context, limit time.Duration, pauses *wait.Pauses) (context.Context, context.CancelFunc) {
	return wait.WithMovingDeadline(ctx, pauses.Delaying(time.Now().Add(limit)), context.DeadlineExceeded)
}
