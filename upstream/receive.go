package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/wire"
)

// maxQuestions bounds the requests of one server that wait for clients, and the URL elicitations remembered.
const maxQuestions = 1024

// receive takes one line, event or body from the server. Via is the call on
// whose own stream it came, if it did. It never waits for a client.
func (c *conn) receive(data []byte, via *call) {
	defer c.s.contain(nil)
	if batch, ok := wire.Batch(data); ok && len(batch) > 0 && wire.Get(batch[0], "jsonrpc") != nil {
		for _, part := range batch {
			c.receive(part, via)
		}
		return
	}
	switch m, err := wire.Parse(data); {
	case err != nil:
		c.receiveNoise(data, m)
	case m.IsResponse():
		c.receiveResponse(m, via)
	case m.IsRequest():
		c.receiveQuestion(m, via)
	default:
		c.receiveNotification(m, via)
	}
}

// callID reads a request id or progress token of ours, which some servers return as a string.
func callID(id raw) int64 {
	n, _ := strconv.ParseInt(string(bytes.Trim(id, `"`)), 10, 64) // 0 is no call's
	return n
}

func (c *conn) receiveResponse(m wire.Message, via *call) {
	c.answers.Add(1)
	id := callID(m.ID)
	if m.Error == nil {
		if !c.settle(id, m.Result, nil) {
			c.dropStray(id)
		}
		return
	}
	if id == 0 && via != nil {
		id = via.id
	} else if id == 0 {
		c.s.noise("an error about no request", []byte(m.Error.Message))
	}
	if m.Error.Code == wire.CodeURLElicitation {
		if k := c.find(id); k != nil {
			for elicitation := range wire.Elements(wire.Get(m.Error.Data, "elicitations")) {
				c.noteElicitation(elicitation, k.caller)
			}
		}
	}
	if !c.settle(id, nil, m.Error) {
		c.dropStray(id)
	}
}

// receiveNoise logs what is no message, and sees that no call waits in vain for an answer that was in it.
func (c *conn) receiveNoise(data []byte, sniffed wire.Message) {
	c.s.noise("skipped output that is not protocol", data)
	switch start := bytes.Index(data, []byte(`{"`)); {
	case !bytes.Contains(data, []byte(`"jsonrpc"`)):
	case start > 0:
		// Either text without a line end ran into an answer, or this is a trace of one that is about to come.
		if m, err := wire.Parse(data[start:]); err == nil && m.IsResponse() && c.find(callID(m.ID)) != nil {
			time.AfterFunc(time.Second, func() { c.receiveResponse(m, nil) })
		}
	case sniffed.Method == "":
		c.settle(callID(sniffed.ID), nil, unknownOutcome(fmt.Errorf("sent an answer that is not valid JSON-RPC: %s", c.s.quote(data))).forGood())
	}
}

// receiveTooLarge fails the one request that an oversized message belongs to, and reports whether err was about one.
func (c *conn) receiveTooLarge(err error, via *call) bool {
	big, ok := errors.AsType[*wire.TooLargeError](err)
	if !ok {
		return false
	}
	c.s.log.Warn("skipped a message", zap.Error(big))
	id := callID(big.ID)
	if via != nil {
		id = via.id
	}
	if big.Method == "" {
		c.answers.Add(1)
		c.settle(id, nil, unknownOutcome(fmt.Errorf("answered, but %w", big)).forGood())
	} else if big.ID != nil {
		c.spawn(func() { c.reply(big.ID, nil, wire.Errorf(wire.CodeInvalidRequest, "%v", big)) })
	}
	return true
}

func (c *conn) receiveNotification(m wire.Message, via *call) {
	switch m.Method {
	case wire.NotifyProgress:
		id := callID(wire.Get(m.Params, wire.MetaProgressToken))
		c.mu.Lock()
		k := c.calls[id]
		wanted := k != nil && k.token != nil && k.givenUp.IsZero()
		c.mu.Unlock()
		if wanted {
			k.caller.Notify(m.Method, wire.Set(m.Params, wire.MetaProgressToken, k.token))
		}
	case wire.NotifyToolsChanged:
		c.relist(tools, coalesceTime)
	case wire.NotifyPromptsChanged:
		c.relist(prompts, coalesceTime)
	case wire.NotifyResourcesChanged:
		c.relist(resources, coalesceTime)
		c.relist(templates, coalesceTime)
	case wire.NotifyResourceUpdated:
		c.s.f.resourceUpdated(c.s.name, m.Params)
	case wire.NotifyAcknowledged:
		if via == nil {
			via = c.find(callID(wire.Get(m.Params, "_meta", wire.MetaSubscriptionID)))
		}
		if via != nil && via.acked != nil {
			via.acked(m.Params)
		}
	case wire.NotifyCancelled:
		id := wire.Get(m.Params, "requestId")
		if c.dropQuestion(wire.Key(id)) {
			return
		}
		if k := c.find(callID(id)); k != nil && k.acked != nil { // how a modern server ends a subscription on stdio
			c.settle(k.id, nil, nil)
		}
	case wire.NotifyElicitationComplete:
		id := wire.String(wire.Get(m.Params, "elicitationId"))
		c.mu.Lock()
		caller := c.elicitations[id]
		delete(c.elicitations, id)
		c.mu.Unlock()
		if caller != nil {
			caller.Notify(m.Method, m.Params)
		}
	default:
		switch calls, idle := c.attribute(via); {
		case len(calls) > 0:
			calls[0].caller.Notify(m.Method, m.Params)
		case idle && m.Method == wire.NotifyMessage:
			c.s.f.emit(Change{Kind: Logged, Method: m.Method, Params: m.Params, Server: c.s.name})
		case c.s.log.Core().Enabled(zap.DebugLevel):
			c.s.log.Debug("a notification is no one client's", zap.String("params", c.s.quote(m.Params)))
		}
	}
}

// receiveQuestion relays a request of the server to the client whose call caused it.
func (c *conn) receiveQuestion(m wire.Message, via *call) {
	calls, idle := c.attribute(via)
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
		result, err := c.answer(ctx, m, calls, idle)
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

func (c *conn) answer(ctx context.Context, m wire.Message, calls []*call, idle bool) (result raw, err error) {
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
	if sole := c.s.f.soleCaller(); sole != nil && (idle || m.Method == wire.MethodListRoots || len(calls) > 1 && calls[0].caller.ID() == sole.ID()) {
		return ask(sole)
	}
	err = wire.CannotAsk(m.Method, "no client can be asked for %s: the calls in flight, with those that were abandoned and never answered, are not those of exactly one client", m.Method)
	for _, k := range calls {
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

// contain, when deferred, keeps a panic to the message that caused it.
func (s *server) contain(err *error) {
	if v := recover(); v != nil {
		s.log.Error("a handler panicked", zap.String("panic", s.redact(fmt.Sprint(v))), zap.Stack("stack"))
		if err != nil {
			*err = errors.New("internal error; the proxy's log has the details")
		}
	}
}
