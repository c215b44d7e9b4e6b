package upstream

import (
	"sync"
	"time"

	"mcp-agent-proxy/upstream/catalog"
)

const (
	// cacheRefreshAge is the age at which cached lists are read again, even if that takes a start.
	cacheRefreshAge = 24 * time.Hour
	// maxKnownLists bounds the kinds of client for which one server's lists stay in memory.
	maxKnownLists = 64
)

// knownLists holds what a fresh instance of a server lists, for each kind of client: see slots.listsKey.
// It is what a session without an instance sees, and it is backed by the cache on disk.
type knownLists struct {
	launch *launch
	cache  catalog.Cache

	saving sync.Mutex // orders writes to the cache; taken before mu

	mu      sync.Mutex
	entries map[string]*knownEntry // by key
	latest  *catalog.Snapshot      // the last with tools, under any key
}

type knownEntry struct {
	snapshot *catalog.Snapshot
	saved    *catalog.Snapshot // what the disk holds
	savedAt  time.Time
}

func newKnownLists(l *launch) *knownLists {
	return &knownLists{launch: l, cache: catalog.Cache{StateDir: l.first.StateDir}, entries: map[string]*knownEntry{}, latest: &catalog.Snapshot{}}
}

func (k *knownLists) cacheKey(key string) string {
	return digest(k.launch.name, identity(k.launch.spec), key)
}

// entry loads an entry at its first use. The caller holds mu.
func (k *knownLists) entry(key string) *knownEntry {
	if e := k.entries[key]; e != nil {
		return e
	}
	if len(k.entries) >= maxKnownLists {
		clear(k.entries)
	}
	e := &knownEntry{}
	if !k.launch.isDisabled() {
		e.saved, e.savedAt = k.cache.Load(k.cacheKey(key))
	}
	if e.saved != nil {
		k.remember(e, e.saved)
	} else {
		// A handshake cannot wait for a start, so another client's instructions are better than none.
		e.snapshot = &catalog.Snapshot{Identity: k.latest.Identity, Instructions: k.latest.Instructions, SkipDiscover: k.latest.SkipDiscover}
	}
	k.entries[key] = e
	return e
}

func (k *knownLists) remember(e *knownEntry, snapshot *catalog.Snapshot) {
	if snapshot.Knows(catalog.Tools) || k.latest == e.snapshot {
		k.latest = snapshot
	}
	e.snapshot = snapshot
}

func (k *knownLists) get(key string) *catalog.Snapshot {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.entry(key).snapshot
}

// getAny returns the lists that were last seen for any client.
func (k *knownLists) getAny() *catalog.Snapshot {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.latest
}

// isCurrent reports whether the lists are known, and recent enough to be shown without a start.
func (k *knownLists) isCurrent(key string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	e := k.entry(key)
	return e.snapshot.Knows(catalog.Tools) && !e.snapshot.Borrowed && time.Since(e.savedAt) < cacheRefreshAge
}

func (k *knownLists) set(key string, snapshot *catalog.Snapshot) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.remember(k.entry(key), snapshot)
}

// save brings the disk up to date with an entry that an instance has just confirmed.
func (k *knownLists) save(key string) {
	k.saving.Lock()
	defer k.saving.Unlock()
	k.mu.Lock()
	e := k.entry(key)
	snapshot := e.snapshot
	needless := snapshot.Borrowed || snapshot == e.saved && time.Since(e.savedAt) < time.Hour
	if !needless {
		e.saved, e.savedAt = snapshot, time.Now()
	}
	k.mu.Unlock()
	if needless {
		return
	}
	if err := k.cache.Save(k.cacheKey(key), snapshot); err != nil {
		k.launch.log.Warn("cannot cache the catalog", err)
	}
}

// expire makes isCurrent false until the lists have been read again.
func (k *knownLists) expire() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, e := range k.entries {
		e.savedAt = time.Time{}
	}
}

// borrow fills in what the cache lacks from the server that this one replaces, so that tools do not vanish during a restart.
func (k *knownLists) borrow(replaced *knownLists) {
	if k.launch.isDisabled() {
		return
	}
	replaced.mu.Lock()
	defer replaced.mu.Unlock()
	k.mu.Lock()
	defer k.mu.Unlock()
	for key, old := range replaced.entries {
		if e := k.entry(key); e.saved == nil {
			borrowed := *old.snapshot
			borrowed.Borrowed, borrowed.SkipDiscover = true, false
			k.remember(e, &borrowed)
		}
	}
}
