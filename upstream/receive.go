package upstream

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/wire"
)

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
	c.noteAnswered(id)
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
	c.mu.Lock()
	k := c.calls[id]
	cancelled := k != nil && !k.givenUp.IsZero()
	c.mu.Unlock()
	if cancelled { // some servers acknowledge that with an error at once, and may work on
		c.noteStray(k)
	} else if k != nil && m.Error.Code == wire.CodeURLElicitation {
		for elicitation := range wire.Elements(wire.Get(m.Error.Data, "elicitations")) {
			c.noteElicitation(elicitation, k.caller)
		}
	}
	c.settle(id, nil, m.Error)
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
		switch from := c.attribute(via, true); {
		case len(from.calls) > 0:
			from.calls[0].caller.Notify(m.Method, m.Params)
		case from.idle && m.Method == wire.NotifyMessage && !(c.agreed.Load().modern && c.s.f.isShared()): // a modern log is always some call's
			c.s.f.emit(Change{Kind: Logged, Method: m.Method, Params: m.Params, Server: c.s.name})
		case c.s.log.Core().Enabled(zap.DebugLevel):
			c.s.log.Debug("a notification is no one client's", zap.String("params", c.s.quote(m.Params)))
		}
	}
}
