package tools

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"mcp-agent-proxy/internal/question"
	"mcp-agent-proxy/internal/run"
	"mcp-agent-proxy/internal/run/desk"
	"mcp-agent-proxy/internal/wire"
	"mcp-agent-proxy/upstream"
)

// This file brings a run's questions to the client that waits on it, by elicitation. No tool takes an answer.

// attendWhile puts a run's questions to a person until stop is called.
func attendWhile(ctx context.Context, engine *run.Engine, id string, p run.Person) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var attending sync.WaitGroup
	attending.Go(func() { engine.Attend(ctx, id, p) })
	return func() {
		cancel()
		attending.Wait()
	}
}

// byElicitation asks a person through a function that sends a form.
func byElicitation(send func(ctx context.Context, form json.RawMessage) (json.RawMessage, error)) func(context.Context, desk.Open) (question.Answer, error) {
	return func(ctx context.Context, q desk.Open) (question.Answer, error) {
		result, err := send(ctx, q.Form())
		if err != nil {
			return question.Answer{}, err
		}
		return q.ReadResult(result)
	}
}

// attend puts a run's questions to the call's client until stop is called.
func (c *call) attend(ctx context.Context, id string) (stop func()) {
	switch {
	case !c.session.CanAsk() || c.name == cancelRun:
		return func() {}
	case c.peer.Modern():
		return attendWhile(ctx, c.engine, id, run.Person{Who: c.who, Ask: byElicitation(c.elicitInRound)})
	}
	return attendWhile(ctx, c.engine, id, run.Person{Who: c.who, Ask: byElicitation(c.elicitByRequest), Connection: c.session})
}

// elicitInRound answers the client's request with the form. The call's time stands still until the client is back.
func (c *call) elicitInRound(ctx context.Context, form json.RawMessage) (json.RawMessage, error) {
	defer c.parked.Begin()()
	return c.peer.Ask(ctx, wire.MethodElicit, form)
}

// elicitByRequest prefers the session's stream to the call's, since a person may need longer than wait_secs.
func (c *call) elicitByRequest(ctx context.Context, form json.RawMessage) (json.RawMessage, error) {
	result, err := c.session.Elicit(ctx, form)
	if errors.Is(err, upstream.ErrUnreachable) {
		return c.peer.Ask(ctx, wire.MethodElicit, form)
	}
	return result, err
}
