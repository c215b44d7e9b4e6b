package upstream

import (
	"cmp"
	"slices"
	"time"
)

// overtakeTime is how long after a call's answer a notification that was sent
// before it may still arrive, if the two travel on different HTTP streams.
const overtakeTime = time.Second

// An origin is what can be told of where a server's request or notification comes from.
type origin struct {
	calls []*call // those that may have caused it, likeliest first, if all are one client's
	idle  bool    // no call can have caused it
	// doubted is the one client with calls in flight, if only another's strays keep the message from being its.
	doubted Caller
}

// attribute finds the origin of a message. It never guesses between clients.
// Via is the call on whose own stream the message came, if it did. Late says that its call's answer may have overtaken it.
func (c *conn) attribute(via *call, late bool) origin {
	var calls []*call
	unnamed := via == nil || via.ours
	all := c.inFlight(func(k *call) bool {
		possible := unnamed || k == via
		if possible && k.givenUp.IsZero() {
			calls = append(calls, k)
		}
		return possible
	})
	slices.SortFunc(calls, func(a, b *call) int { return cmp.Compare(b.id, a.id) })
	if unnamed && late {
		ended := c.justAnswered()
		all, calls = append(all, ended...), append(calls, ended...)
	}
	var client Caller
	for _, k := range all {
		if k.caller == nil || k.caller.ID() != all[0].caller.ID() {
			return origin{}
		}
		client = k.caller
	}
	if unnamed && c.hasStrays(clientID(client)) {
		return origin{doubted: client}
	}
	return origin{calls: calls, idle: unnamed && len(all) == 0}
}

// noteAnswered remembers, for overtakeTime, a call that is about to get its answer.
func (c *conn) noteAnswered(id int64) {
	if _, ownStreams := c.t.(*streamable); !ownStreams || c.agreed.Load().modern || !c.s.f.isShared() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if k := c.calls[id]; k != nil && !k.ours {
		client := clientID(k.caller)
		c.answered[client] = k
		time.AfterFunc(overtakeTime, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			if c.answered[client] == k {
				delete(c.answered, client)
			}
		})
	}
}

// justAnswered returns such calls of up to two clients, since a third would change no verdict.
func (c *conn) justAnswered() (calls []*call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, k := range c.answered {
		if calls = append(calls, k); len(calls) == 2 {
			break
		}
	}
	return calls
}

func clientID(caller Caller) string {
	if caller == nil {
		return ""
	}
	return caller.ID()
}
