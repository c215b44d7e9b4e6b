package upstream

import (
	"context"

	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
)

// maxRounds bounds how often one request is repeated with answers for a modern server.
const maxRounds = 16

// converse carries one request to its result. For a caller that cannot take a
// modern server's input_required, it puts the questions itself and repeats the request.
func (c *conn) converse(ctx context.Context, r *request, subject wire.Member, schema raw) (raw, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c.shedStrays() // the request is then undelivered, and waits for the next conn
	modern := c.agreed.Load().modern
	if r.caller != nil && !modern {
		if level := r.caller.LogLevel(); !c.logsAt(level) {
			c.setLevel(ctx, func() string {
				if c.logsAt(level) {
					return ""
				}
				return level
			})
		}
	}
	changes := append(make([]wire.Member, 0, 4), subject, wire.Without("_meta"))
	for range maxRounds {
		k := c.newCall()
		k.caller, k.schema = r.caller, schema
		changes[1].Value = c.translateMeta(r, k, modern)
		c.begin(k, r.method, wire.Edit(r.params, changes...))
		result, err := c.await(ctx, k)
		if err != nil || !modern || r.caller != nil && r.caller.Modern() || wire.String(wire.Get(result, "resultType")) != wire.ResultInputRequired {
			return result, err
		}
		answers, err := c.askAll(ctx, r.caller, wire.Get(result, "inputRequests"))
		if err != nil {
			return nil, err
		}
		changes = append(changes[:2], wire.With("inputResponses", answers), wire.With("requestState", wire.Get(result, "requestState")))
	}
	return nil, wire.Errorf(wire.CodeInternal, "server %q still asks for input after %d rounds", c.s.name, maxRounds)
}

// translateMeta returns a request's _meta for the server's era, with a progress token that no other call has.
func (c *conn) translateMeta(r *request, k *call, modern bool) raw {
	if r.meta == nil && !modern {
		return nil
	}
	var version, info, capabilities, level, token, client raw
	if own := wire.Get(r.meta, wire.MetaProgressToken); !wire.IsNull(own) && r.caller != nil {
		k.token, token = own, k.wireID()
	}
	if modern {
		version, capabilities = raw(`"`+wire.Latest+`"`), raw("{}")
		if info = wire.Get(r.meta, wire.MetaClientInfo); info == nil {
			info = c.s.f.info
		}
		if r.caller != nil {
			if declared := r.caller.Capabilities(); wire.IsObject(declared) {
				capabilities = declared
			}
			if wanted := r.caller.LogLevel(); wanted != "" {
				level = wire.Quote(wanted)
			}
			if c.agreed.Load().isProxy {
				client = wire.Quote(c.s.f.id + "/" + r.caller.ID()) // several proxies may share one behind them
			}
		}
	}
	meta := wire.Edit(r.meta, wire.With(wire.MetaProgressToken, token), wire.With(wire.MetaProtocolVersion, version),
		wire.With(wire.MetaClientInfo, info), wire.With(wire.MetaClientCapabilities, capabilities), wire.With(wire.MetaLogLevel, level),
		wire.With(wire.MetaOnBehalfOf, client))
	if string(meta) == "{}" {
		return nil
	}
	return meta
}

// askAll returns the caller's answers to the questions of an input_required result.
func (c *conn) askAll(ctx context.Context, caller Caller, questions raw) (raw, error) {
	var answers []wire.Member
	for key, question := range wire.Members(questions) {
		method := wire.String(wire.Get(question, "method"))
		if caller == nil {
			return nil, wire.Errorf(wire.CodeInvalidRequest, "server %q needs an answer to %s, and this call has no client to ask", c.s.name, c.s.quote([]byte(method)))
		}
		answer, err := caller.Ask(ctx, method, wire.Get(question, "params"))
		if err != nil {
			return nil, err
		}
		answers = append(answers, wire.With(key, answer))
	}
	if answers == nil { // the server only wants to be called again
		if !wait.Sleep(ctx, minBackoff) {
			return nil, ctx.Err()
		}
		return nil, nil
	}
	return wire.Object(answers...), nil
}
