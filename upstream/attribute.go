package upstream

import (
	"cmp"
	"slices"
	"time"
)

// maxStrays bounds the strays that one conn remembers.
const maxStrays = 1024

// A stray is a call that nobody waits for any more, and that its server has not answered.
// A server need not stop on a cancellation, nor say that it has, so the call may still ask or log.
type stray struct {
	id     int64
	client string    // "" if it is no one client's
	until  time.Time // by then it has had the time that any call gets
}

// noteStray remembers a call that is about to leave the books without its answer.
func (c *conn) noteStray(k *call) {
	if k.ours || c.agreed.Load().modern { // a modern server asks only in results, and is silent on a cancelled call
		return
	}
	s := stray{id: k.id, until: time.Now().Add(c.s.callTimeout())}
	if k.caller != nil {
		s.client = k.caller.ID()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.calls[k.id] == nil {
		return
	}
	if len(c.strays) >= maxStrays { // this one stands for them all
		c.strays, s = nil, stray{id: -1, until: s.until}
	}
	c.strays = append(c.strays, s)
}

// dropStray forgets a call whose answer has come after all.
func (c *conn) dropStray(id int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.strays = slices.DeleteFunc(c.strays, func(s stray) bool { return s.id == id })
}

// hasStrays reports whether the server may be at work on a stray that is not the given client's.
func (c *conn) hasStrays(except string) bool {
	if c.s.f.sole.Load() != nil { // there is no other client to mistake for it
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.strays = slices.DeleteFunc(c.strays, func(s stray) bool { return time.Now().After(s.until) })
	return slices.ContainsFunc(c.strays, func(s stray) bool { return s.client == "" || s.client != except })
}

// attribute returns the calls that may have caused a message, latest first, if all
// are one client's. It never guesses between clients. Idle says that no call can have caused it.
func (c *conn) attribute(via *call) (calls []*call, idle bool) {
	unnamed := via == nil || via.ours
	all := c.inFlight(func(k *call) bool {
		possible := unnamed || k == via
		if possible && k.givenUp.IsZero() {
			calls = append(calls, k)
		}
		return possible
	})
	client := ""
	for _, k := range all {
		if k.caller == nil || k.caller.ID() != all[0].caller.ID() {
			return nil, false
		}
		client = k.caller.ID()
	}
	if unnamed && c.hasStrays(client) {
		return nil, false
	}
	slices.SortFunc(calls, func(a, b *call) int { return cmp.Compare(b.id, a.id) })
	return calls, unnamed && len(all) == 0
}
