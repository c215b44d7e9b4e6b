package upstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
)

// A route says where a published name leads.
type route struct {
	catalog  *Catalog
	server   *server
	original string
	tool     *Tool // nil for anything else
}

func (c *Catalog) route(kind listKind, name string) (route, bool) {
	var item Item
	var ok bool
	switch kind {
	case tools:
		if t := c.tool(name); t != nil {
			return route{c, c.byName[t.Server], t.Original, t}, true
		}
	case prompts:
		item, ok = c.Prompt(name)
	default:
		item, ok = c.Resource(name)
	}
	return route{c, c.byName[item.Server], item.Original, nil}, ok
}

// claimants returns the servers that could come to offer a name.
func (c *Catalog) claimants(kind listKind, name string) []*server {
	return slices.DeleteFunc(slices.Clone(c.servers), func(s *server) bool {
		space := c.spaces[s.name]
		return kind != resources && !strings.HasPrefix(name, space[:min(len(space), keptPrefix)])
	})
}

// Tool finds a tool. For a name that is not in the catalog, it first waits for the servers that may be about to offer it.
func (f *Fleet) Tool(ctx context.Context, name string) (Tool, bool) {
	if to, ok := f.look(ctx, tools, name); ok {
		return *to.tool, true
	}
	return Tool{}, false
}

func (f *Fleet) look(ctx context.Context, kind listKind, name string) (route, bool) {
	to, ok := f.Current().route(kind, name)
	if ok || kind == tools && to.catalog.withheld[name] != "" {
		return to, ok
	}
	claimants := to.catalog.claimants(kind, name)
	// One server that never starts must not hold up what another has by now.
	for starting := true; starting && ctx.Err() == nil; {
		starting = slices.ContainsFunc(claimants, func(s *server) bool { return !wait.Ready(s.tried) })
		if to, ok = f.Current().route(kind, name); ok {
			return to, true
		}
		if starting {
			wait.Sleep(ctx, coalesceTime/5)
		}
	}
	refresh(ctx, claimants, kind, true)
	return f.Current().route(kind, name)
}

// find returns the route to a tool or prompt, or the best reason why there is none.
func (f *Fleet) find(ctx context.Context, kind listKind, name string) (route, error) {
	to, ok := f.look(ctx, kind, name)
	if ok {
		return to, nil
	}
	if err := ctx.Err(); err != nil {
		return to, err
	}
	for _, s := range to.catalog.claimants(kind, name) {
		space := to.catalog.spaces[s.name]
		if to.catalog.withheld[name] != "" || s.conn.Load().isOpen() || !strings.HasPrefix(name, space) || space == "" && len(to.catalog.servers) > 1 {
			continue
		}
		if _, err := s.ready(ctx); err != nil {
			return to, s.explain(err)
		}
		if to, ok = f.Current().route(kind, name); ok {
			return to, nil
		}
	}
	return to, to.catalog.notFound(kind, name)
}

func (c *Catalog) notFound(kind listKind, name string) error {
	if why := c.withheld[name]; why != "" && kind == tools {
		return wordf(ErrNotFound, "tool %q %s", name, why)
	}
	return fmt.Errorf("%s %q %w", kinds[kind].noun, task.Clip(name, 200), ErrNotFound)
}

// tryOwners makes an attempt on the owner of a URI. A server may also have
// resources that it does not list, such as those that its tools link to. For
// such a URI, the likely servers are tried until one has it.
func (f *Fleet) tryOwners(ctx context.Context, uri string, attempt func(route) (raw, error)) (raw, error) {
	to, ok := f.Current().route(resources, uri)
	if !ok {
		refresh(ctx, f.Catalog(ctx).servers, resources, true)
		to, ok = f.Current().route(resources, uri)
	}
	if ok {
		return attempt(to)
	}
	err := to.catalog.notFound(resources, uri)
	candidates := to.catalog.likelyOwners(uri)
	for _, s := range candidates {
		if len(candidates) > 1 && !s.conn.Load().isOpen() {
			continue
		}
		result, failed := attempt(route{to.catalog, s, uri, nil})
		if _, refused := errors.AsType[*wire.Error](failed); !refused || len(candidates) == 1 {
			return result, failed
		}
	}
	return nil, err
}

// likelyOwners returns the servers that list URIs of the same scheme or none at all, or else all that have resources.
func (c *Catalog) likelyOwners(uri string) []*server {
	scheme, _, _ := strings.Cut(uri, ":")
	var alike, silent, all []*server
	for _, s := range c.servers {
		o := c.offers[s.name]
		if !o.hasResources {
			continue
		}
		all = append(all, s)
		listed := slices.Concat(o.lists[resources].all(), o.lists[templates].all())
		if len(listed) == 0 {
			silent = append(silent, s)
		} else if slices.ContainsFunc(listed, func(e entry) bool { return strings.HasPrefix(e.name, scheme+":") }) {
			alike = append(alike, s)
		}
	}
	if len(alike) == 0 {
		return append(silent, slices.DeleteFunc(all, func(s *server) bool { return slices.Contains(silent, s) })...)
	}
	return append(alike, silent...)
}
