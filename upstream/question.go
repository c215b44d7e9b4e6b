package upstream

import (
	"context"
	"errors"

	"mcp-agent-proxy/internal/wire"
)

// maxQuestions bounds the requests of one server that wait for clients, and the URL elicitations remembered.
const maxQuestions = 1024

// receiveQuestion relays a request of the server to the client whose call caused it.
func (c *conn) receiveQuestion(m wire.Message, via *call) {
	from := c.attribute(via, false) // a call waits for the answer, so it has not ended
	key := wire.Key(m.ID)
	ctx, cancel := context.WithCancel(c.ctx)
	c.mu.Lock()
	admitted := len(c.questions) < maxQuestions && c.questions[key] == nil
	if admitted {
		c.questions[key] = cancel
	}
	c.mu.Unlock()
	if !admitted {
		cancel()
		c.s.noise("dropped a request, because its id is in use or too many are open", []byte(m.Method))
		return
	}
	c.spawn(func() {
		defer cancel()
		result, err := c.answer(ctx, m, from)
		if c.dropQuestion(key) { // else the server has withdrawn it
			c.reply(m.ID, result, err)
		}
	})
}

func (c *conn) dropQuestion(key string) bool {
	c.mu.Lock()
	cancel := c.questions[key]
	delete(c.questions, key)
	c.mu.Unlock()
	if cancel != nil {
		cancel()
	}
	return cancel != nil
}

func (c *conn) answer(ctx context.Context, m wire.Message, from origin) (result raw, err error) {
	defer c.s.contain(&err)
	switch m.Method {
	case wire.MethodPing:
		return wire.Object(), nil
	case wire.MethodListRoots:
		c.wantRoots.Store(true)
	case wire.MethodInitialize, wire.MethodDiscover: // and it will send this back too, as its answer
		return nil, wire.Errorf(wire.CodeMethodNotFound, "it echoes what it is sent, so it is not an MCP server; check its command")
	}
	ask := func(caller Caller) (raw, error) {
		c.noteElicitation(m.Params, caller)
		return caller.Ask(ctx, m.Method, m.Params)
	}
	// The process's only client also answers what comes between calls, and tells the roots for its runs.
	if sole := c.s.f.soleCaller(); sole != nil && (from.idle || m.Method == wire.MethodListRoots || len(from.calls) > 1 && from.calls[0].caller.ID() == sole.ID()) {
		return ask(sole)
	}
	if from.doubted != nil && !c.isSessionless() {
		if refusal := wire.CheckQuestion(from.doubted.Capabilities(), m.Method, m.Params); refusal != nil {
			return nil, refusal
		}
		c.hindered.Store(true)
		return nil, wire.CannotAsk(m.Method, "no client can be asked for %s: it may come from another client's call that was abandoned and may still be running; "+
			"call again when such calls have had another %v (mcpServers.%s.callTimeout) and the server is idle, as the proxy then restarts it", m.Method, c.s.callTimeout(), c.s.name)
	}
	err = wire.CannotAsk(m.Method, "no client can be asked for %s: the calls in flight, with those that were abandoned, are not those of exactly one client; "+
		"call again, from a client, once the others have ended; one that was abandoned counts for %v or more", m.Method, lingerTime)
	for _, k := range from.calls {
		// A call that ends without the answer was not the one that asked.
		if result, err = ask(k.caller); err == nil || ctx.Err() != nil || c.find(k.id) != nil {
			break
		}
	}
	return result, err
}

func (c *conn) reply(id, result raw, err error) {
	m := wire.Message{ID: id, Result: result}
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		m.Error = refusal
	} else if err != nil {
		m.Error = wire.Errorf(wire.CodeInternal, "%v", err)
	}
	if err := c.tell(c.ctx, m); err != nil {
		c.s.debug("could not answer a request", err)
	}
}

// noteElicitation remembers who is to hear that a URL elicitation is complete.
func (c *conn) noteElicitation(params raw, caller Caller) {
	id := wire.String(wire.Get(params, "elicitationId"))
	if id == "" {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.elicitations) >= maxQuestions { // servers need not send the notice, so these never came
		clear(c.elicitations)
	}
	c.elicitations[id] = caller
}
