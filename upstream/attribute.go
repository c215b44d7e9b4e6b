package upstream

import (
	"cmp"
	"slices"
)

// An origin is what can be told of where a server's request or notification comes from.
type origin struct {
	calls []*call // those that may have caused it, latest first, if all are one client's
	idle  bool    // no call can have caused it
	// doubted is the one client with calls in flight, if only another's strays keep the message from being its.
	doubted Caller
}

// attribute finds the origin of a message. It never guesses between clients.
// Via is the call on whose own stream the message came, if it did.
func (c *conn) attribute(via *call) origin {
	var calls []*call
	unnamed := via == nil || via.ours
	all := c.inFlight(func(k *call) bool {
		possible := unnamed || k == via
		if possible && k.givenUp.IsZero() {
			calls = append(calls, k)
		}
		return possible
	})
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
	slices.SortFunc(calls, func(a, b *call) int { return cmp.Compare(b.id, a.id) })
	return origin{calls: calls, idle: unnamed && len(all) == 0}
}

func clientID(caller Caller) string {
	if caller == nil {
		return ""
	}
	return caller.ID()
}
