package upstream

import (
	"context"
	"slices"
	"time"

	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/upstream/catalog"
)

// firstListTime is how long after its start a list waits for an instance of which nothing is cached.
const firstListTime = 8 * time.Second

// Current returns the session's catalog as it is. It returns the same one until something changes.
func (h *Holder) Current() *Catalog {
	return currentView(&h.session.view, h.roster, h.changes, h.session)
}

// Catalog is Current, after a bounded wait for the servers that are starting and of which nothing is cached.
func (h *Holder) Catalog(ctx context.Context) *Catalog {
	r := h.roster.Load()
	r.prepareListed(h.session)
	for _, inst := range listingInstances(r.servers, h.session) {
		if !inst.cached {
			wait.For(ctx, inst.tried, firstListTime-time.Since(inst.since))
		}
	}
	return h.Current()
}

// PrepareUnlisted starts the servers of Config.Unlisted whose lists are not known. A run needs them.
func (h *Holder) PrepareUnlisted() {
	r := h.roster.Load()
	for _, s := range r.servers {
		if r.config.Unlisted[s.launch.name] {
			s.prepare(h.session)
		}
	}
}

// Fresh is Catalog for a client that asks for a list by the given method. It also
// waits, briefly, for changes that have been announced, and looks for those that would not be.
func (h *Holder) Fresh(ctx context.Context, method string) *Catalog {
	h.Catalog(ctx)
	for kind := range catalog.Kinds {
		if kind.Protocol().Method == method {
			refresh(ctx, listingInstances(h.roster.Load().servers, h.session), kind, false)
		}
	}
	return h.Current()
}

// FindTool returns the tool of a published name, or the best reason why there is none.
// For a name that is not in the catalog, it first waits for the servers that may be about to offer it.
func (h *Holder) FindTool(ctx context.Context, name string) (Tool, error) {
	c, err := h.catalogWith(ctx, catalog.Tools, name)
	if err != nil {
		return Tool{}, err
	}
	tool, _ := c.Tool(name)
	return tool, nil
}

// catalogWith returns a catalog that has a tool or prompt, or the best reason why there is none.
func (h *Holder) catalogWith(ctx context.Context, kind catalog.Kind, name string) (*Catalog, error) {
	c := h.Current()
	if c.Has(kind, name) {
		return c, nil
	}
	if kind == catalog.Tools && c.IsFiltered(name) {
		return nil, c.NotFound(kind, name)
	}
	r := h.roster.Load()
	possible := listingInstances(r.named(c.PossibleOwners(name)), h.session)
	// One server that never starts must not hold up what another has by now.
	for {
		starting := slices.ContainsFunc(possible, func(inst *instance) bool { return !wait.Ready(inst.tried) })
		if c := h.Current(); c.Has(kind, name) {
			return c, nil
		}
		if !starting || !wait.Sleep(ctx, debounceTime/5) {
			break
		}
	}
	refresh(ctx, possible, kind, true)
	// A server that is idle may have it by now, and one that is down is the better reason.
	for _, s := range r.named(c.NamedOwners(name)) {
		if c := h.Current(); c.Has(kind, name) || c.IsFiltered(name) || ctx.Err() != nil {
			break
		}
		reached := func(*instance, *connection) (raw, error) { return nil, nil }
		if _, err := h.deliver(ctx, s.launch.name, true, reached); err != nil {
			return nil, err
		}
	}
	c = h.Current()
	switch {
	case c.Has(kind, name):
		return c, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	return nil, c.NotFound(kind, name)
}

// listingInstances returns the instances of some servers whose lists a session sees.
func listingInstances(servers []*server, session *session) (instances []*instance) {
	for _, s := range servers {
		if inst, _ := s.instanceOf(session); inst != nil {
			instances = append(instances, inst)
		}
	}
	return instances
}

// refresh brings one list of some instances up to date. Missing says that a client has named something that is not in it.
func refresh(ctx context.Context, instances []*instance, kind catalog.Kind, missing bool) {
	var readings []*reading
	for _, inst := range instances {
		if c := inst.open(); c != nil {
			readings = append(readings, c.lists.refresh(kind, missing))
		}
	}
	for _, r := range readings {
		if r != nil {
			wait.For(ctx, r.done, freshListTime-time.Since(r.asked))
		}
	}
}
