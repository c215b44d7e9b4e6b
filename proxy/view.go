package proxy

import (
	"bytes"
	"encoding/json"
	"hash/maphash"
	"maps"
	"slices"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/wire"
	"mcp-agent-proxy/upstream"
)

// A view is one catalog as one token sees it under one config. It is immutable.
type view struct {
	catalog *upstream.Catalog
	config  *config.Config
	who     grant.Caller
	servers map[string]bool // those of which who may call a tool

	tools, modernTools, prompts, resources, templates json.RawMessage // arrays
	digest                                            digest
}

// A digest tells whether a client's lists have changed.
type digest struct{ tools, prompts, resources uint64 }

// view returns what the owner of a token ("" for the user) sees of a catalog.
func (p *Proxy) view(owner string, catalog *upstream.Catalog) *view {
	cfg := p.config.Load()
	if cached, ok := p.views.Load(owner); ok {
		if v := cached.(*view); v.catalog == catalog && v.config == cfg {
			return v
		}
	}
	v := &view{catalog: catalog, config: cfg, servers: map[string]bool{}}
	if owner != "" {
		v.who = grant.Caller{Name: owner, AllowedTools: tokenNamed(cfg, owner).AllowedTools}
	}

	searched := cfg.Catalog == config.CatalogSearch
	tools, own := map[string]*upstream.Tool{}, map[string]json.RawMessage{}
	for i, t := range catalog.Tools {
		if v.who.May(t.Name, t.Read, cfg.DeniedTools) {
			if v.servers[t.Server] = true; !searched {
				tools[t.Name] = &catalog.Tools[i]
			}
		}
	}
	if searched {
		own = searchTools()
	}
	if p.tools != nil {
		maps.Copy(own, p.tools.List(v.who))
	}
	for name, definition := range own {
		if !isDenied(cfg, name) {
			tools[name] = &upstream.Tool{Definition: definition, ModernDefinition: definition}
		}
	}
	var legacy, modern []json.RawMessage
	for _, name := range slices.Sorted(maps.Keys(tools)) {
		legacy, modern = append(legacy, tools[name].Definition), append(modern, tools[name].ModernDefinition)
	}
	v.tools = wire.Array(legacy)
	if v.modernTools = wire.Array(modern); bytes.Equal(v.modernTools, v.tools) {
		v.modernTools = v.tools // one copy is enough
	}
	v.prompts, v.resources, v.templates = v.filter(catalog.Prompts), v.filter(catalog.Resources), v.filter(catalog.Templates)

	hash := func(list []byte) uint64 { return maphash.Bytes(p.seed, list) }
	v.digest = digest{hash(v.modernTools), hash(v.prompts), hash(v.resources) + 3*hash(v.templates)}
	p.views.Store(owner, v)
	return v
}

// isDenied reports whether the config denies one of our own tools.
func isDenied(cfg *config.Config, name string) bool {
	return grant.Match(cfg.DeniedTools, name, false)
}

// reaches reports whether the caller may use a server's prompts, resources and
// logs. A token that is limited to some tools must not read other servers' data
// that way, so it needs one of the server's tools, or a pattern for all of them.
func (v *view) reaches(server string) bool {
	return v.who.AllowedTools == nil || v.servers[server] || grant.Match(v.who.AllowedTools, server+"__", false)
}

func (v *view) filter(items []upstream.Item) json.RawMessage {
	var definitions []json.RawMessage
	for _, item := range items {
		if v.reaches(item.Server) {
			definitions = append(definitions, item.Definition)
		}
	}
	return wire.Array(definitions)
}
