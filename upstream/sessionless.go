package upstream

import (
	"slices"
	"sync"
)

// maxSessionless bounds the sets of capabilities for which one principal's sessionless clients have a session.
const maxSessionless = 64

// A sessionlessTable holds the session that a principal's sessionless clients with the same capabilities share.
type sessionlessTable struct {
	mu       sync.Mutex
	sessions map[string][]sessionlessEntry // by principal; the latest used last
}

type sessionlessEntry struct {
	holder *Holder
	asSent string // the capabilities as they were last sent, so that most requests need no canonical form
}

// join returns the client's Holder, retained. Open makes one that the table then keeps.
func (t *sessionlessTable) join(c Client, open func(Client) *Holder) *Holder {
	t.mu.Lock()
	defer t.mu.Unlock()
	entries := t.sessions[c.Principal]
	i := slices.IndexFunc(entries, func(e sessionlessEntry) bool { return e.asSent == string(c.Capabilities) })
	if i < 0 {
		canonical := CanonicalCapabilities(c.Capabilities)
		i = slices.IndexFunc(entries, func(e sessionlessEntry) bool { return e.holder.session.capabilities == canonical })
	}
	var entry sessionlessEntry
	if i >= 0 {
		entry = entries[i]
		entries = slices.Delete(entries, i, i+1)
		entry.holder.session.mayUse.Store(new(c.MayUse)) // its rights may have changed
	} else {
		entry.holder = open(c)
	}
	if entry.asSent != string(c.Capabilities) { // the comparison allocates nothing
		entry.asSent = string(c.Capabilities)
	}
	if len(entries) >= maxSessionless {
		entries[0].holder.Release()
		entries = slices.Delete(entries, 0, 1)
	}
	t.sessions[c.Principal] = append(entries, entry)
	entry.holder.Retain()
	return entry.holder
}
