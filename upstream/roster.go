package upstream

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/upstream/catalog"
)

// maxCatalogs bounds the merged catalogs that a roster keeps for its sessions to share.
const maxCatalogs = 16

// A roster is a fleet's servers under one config. An edit makes a new one.
type roster struct {
	config  *config.Config
	options Options
	servers []*server // sorted by name
	byName  map[string]*server

	mu     sync.Mutex
	merged []*view // the latest last
}

// named returns the servers of some names.
func (r *roster) named(names []string) (servers []*server) {
	for _, name := range names {
		if s := r.byName[name]; s != nil {
			servers = append(servers, s)
		}
	}
	return servers
}

func (r *roster) callTimeout(server string) time.Duration {
	return cmp.Or(r.config.Servers[server].CallTimeout, defaultCallTimeout)
}

// prepareListed starts what a session needs for its lists. An unlisted server is
// left to its own entry, which is starting it too, and it may not be able to run twice.
func (r *roster) prepareListed(session *session) {
	for _, s := range r.servers {
		if !r.config.Unlisted[s.launch.name] {
			s.prepare(session)
		}
	}
}

// A view is one session's catalog, and what it was made from.
type view struct {
	version   uint64 // of the pool's changes
	roster    *roster
	snapshots []*catalog.Snapshot
	catalog   *Catalog
}

// currentView returns a session's catalog, and keeps it in cached. It is the same one until the lists differ.
func currentView(cached *atomic.Pointer[view], latest *atomic.Pointer[roster], changes *changes, session *session) *Catalog {
	version, r := changes.version.Load(), latest.Load()
	old := cached.Load()
	if old != nil && old.version == version && old.roster == r {
		return old.catalog
	}
	v := &view{version: version, roster: r}
	for _, s := range r.servers {
		v.snapshots = append(v.snapshots, s.snapshot(session))
	}
	if old != nil && old.roster == r && slices.Equal(old.snapshots, v.snapshots) {
		v.catalog = old.catalog
	} else {
		v.catalog = r.merge(v.snapshots)
	}
	cached.Store(v)
	return v.catalog
}

// merge returns the catalog of one snapshot for each server. Sessions that see the same lists get the same one.
func (r *roster) merge(snapshots []*catalog.Snapshot) *Catalog {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, known := range r.merged {
		if slices.Equal(known.snapshots, snapshots) {
			return known.catalog
		}
	}
	parts := make([]catalog.Server, len(r.servers))
	for i, s := range r.servers {
		parts[i] = catalog.Server{Name: s.launch.name, Settings: r.config.Servers[s.launch.name], Snapshot: snapshots[i]}
	}
	var reserved []string
	if r.options.Reserved != nil {
		reserved = r.options.Reserved(r.config)
	}
	merged := catalog.Merge(parts, reserved)
	r.merged = append(r.merged, &view{snapshots: snapshots, catalog: merged})
	if len(r.merged) > maxCatalogs {
		r.merged = slices.Delete(r.merged, 0, 1)
	}
	return merged
}
