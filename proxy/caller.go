package proxy

import (
	"context"
	"crypto/rand"
	"encoding/json"

	"mcp-agent-proxy/internal/wire"
)

// The methods below make a request an upstream.Caller.

func (r *request) ID() string                    { return r.caller }
func (r *request) Modern() bool                  { return r.modern }
func (r *request) Capabilities() json.RawMessage { return r.capabilities }

func (r *request) LogLevel() string {
	if r.modern {
		return r.logLevel
	}
	return r.session.level()
}

func (r *request) Notify(method string, params json.RawMessage) {
	if method == wire.NotifyMessage {
		if level := r.LogLevel(); r.modern && level == "" || !wantsLog(level, params) {
			return
		}
	}
	switch {
	case r.modern && !isNoise(method): // a modern call's stream carries nothing else
	case r.ctx.Err() == nil:
		r.out.post(notification(method, params))
	case !r.modern && method != wire.NotifyProgress:
		r.session.notify(method, params)
	}
}

func (r *request) Ask(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
	if err := wire.CheckQuestion(r.capabilities, method, params); err != nil {
		return nil, err
	}
	if r.modern { // it would have been an exchange, if it could be asked
		return nil, wire.Errorf(wire.CodeInvalidRequest, "the client cannot be asked for %s during %s", method, r.msg.Method)
	}
	if method == wire.MethodElicit && wire.String(wire.Get(params, "mode")) == "url" && wire.Get(params, "elicitationId") == nil {
		params = wire.Set(params, "elicitationId", wire.Quote(rand.Text())) // only the legacy era has it
	}
	ctx, cancel := r.p.answerDeadline(ctx, method)
	defer cancel()
	return r.session.ask(ctx, r, method, params)
}
