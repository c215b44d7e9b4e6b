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

// A sendForm shows a form, and returns the client's result.
type sendForm func(ctx context.Context, form json.RawMessage) (json.RawMessage, error)

// byElicitation asks a person through send.
func byElicitation(send sendForm) func(context.Context, desk.Open) (question.Answer, error) {
	return func(ctx context.Context, q desk.Open) (question.Answer, error) {
		result, err := send(ctx, q.Form())
		if err != nil {
			return question.Answer{}, err
		}
		return q.ReadResult(result)
	}
}

// maxRounds stays below the ten input rounds at which the official SDKs' clients fail a call.
const maxRounds = 8

var errTooManyRounds = errors.New("the call has had its share of input rounds")

// attend puts a run's questions to the call's client until stop is called.
// It calls endWait if the next question has to wait for another call.
func (c *call) attend(ctx context.Context, id string, endWait func()) (stop func()) {
	switch {
	case !c.session.CanAsk() || c.name == cancelRun:
		return func() {}
	case c.peer.Modern():
		return attendWhile(ctx, c.engine, id, run.Person{Who: c.who, Ask: byElicitation(c.elicitInRounds(endWait))})
	}
	return attendWhile(ctx, c.engine, id, run.Person{Who: c.who, Ask: byElicitation(c.elicitByRequest), Connection: c.session})
}

// elicitInRounds answers the client's request with each form. The call's time stands still until the client is back.
func (c *call) elicitInRounds(endWait func()) sendForm {
	rounds := 0
	return func(ctx context.Context, form json.RawMessage) (json.RawMessage, error) {
		if rounds++; rounds > maxRounds {
			endWait()
			return nil, errTooManyRounds
		}
		defer c.parked.Begin()()
		return c.peer.Ask(ctx, wire.MethodElicit, form)
	}
}

// elicitByRequest prefers the session's stream to the call's, since a person may need longer than wait_secs.
func (c *call) elicitByRequest(ctx context.Context, form json.RawMessage) (json.RawMessage, error) {
	result, err := c.session.Elicit(ctx, form)
	if errors.Is(err, upstream.ErrUnreachable) {
		return c.peer.Ask(ctx, wire.MethodElicit, form)
	}
	return result, err
}
