package upstream

import (
	"slices"
	"time"
)

// maxStrays bounds the strays that one conn remembers.
const maxStrays = 1024

// A stray is a call that nobody waits for any more, and that has had no result. A server
// need not stop on a cancellation, nor say that it has, so the call may ask or log for as long as the conn lasts.
type stray struct {
	id     int64
	client string    // "" if it is no one client's
	due    time.Time // by then it has had the time that any call gets
}

// noteStray remembers a call that is about to leave the books without a result.
func (c *conn) noteStray(k *call) {
	if k.ours || c.agreed.Load().modern { // a modern server asks only in results, and is silent on a cancelled call
		return
	}
	s := stray{id: k.id, client: clientID(k.caller), due: time.Now().Add(c.s.callTimeout())}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.calls[k.id] == nil {
		return
	}
	if len(c.strays) >= maxStrays { // this one stands for them all
		if slices.ContainsFunc(c.strays, func(other stray) bool { return other.client != s.client }) {
			s.client = ""
		}
		c.strays, s.id = nil, -1
	}
	c.strays = append(c.strays, s)
}

// isSessionless reports whether the server cannot tell this conn from another, so that its strays would not end with it.
func (c *conn) isSessionless() bool {
	t, ok := c.t.(*streamable)
	return ok && t.sessionID.Load() == nil
}

// inheritStrays takes over those of the conn before, if the server may speak of them on this one.
func (c *conn) inheritStrays(before *conn) {
	if before == nil || !before.isSessionless() || !c.isSessionless() {
		return
	}
	before.mu.Lock()
	strays := slices.Clone(before.strays)
	before.mu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.strays = strays
}

// dropStray forgets a call whose result has come after all.
func (c *conn) dropStray(id int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.strays = slices.DeleteFunc(c.strays, func(s stray) bool { return s.id == id }); len(c.strays) == 0 {
		c.hindered.Store(false)
	}
}

// hasStrays reports whether the server may be at work on a stray that is not the given client's.
func (c *conn) hasStrays(except string) bool {
	if !c.s.f.isShared() {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.strays, func(s stray) bool { return s.client == "" || s.client != except })
}

// shedStrays ends a conn whose strays have cost a client a question, as nothing else is sure to end them.
// It does so only once all have had their time and no call is in flight, so no work that is wanted is cut short.
func (c *conn) shedStrays() {
	if !c.hindered.Load() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, k := range c.calls {
		if !k.ours {
			return
		}
	}
	if len(c.strays) > 0 && !slices.ContainsFunc(c.strays, func(s stray) bool { return time.Now().Before(s.due) }) {
		c.loseLocked(errStrays)
	}
}
