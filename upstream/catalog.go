package upstream

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/wire"
)

// aliasScheme begins the URI of a resource whose own URI an earlier server has: aliasScheme + SERVER + "/" + URI.
const aliasScheme = "mcp-agent-proxy://"

// A Catalog is an immutable view of what the fleet offers. Its lists are sorted by name.
type Catalog struct {
	Tools                         []Tool
	Prompts, Resources, Templates []Item

	servers  []*server // by name
	byName   map[string]*server
	offers   map[string]*offer
	spaces   map[string]string
	aliases  [listKinds]map[string]string
	toolAt   map[string]int
	withheld map[string]string // why a tool is not published, by the name that it would have
}

// Tool finds a tool by its published name.
func (c *Catalog) Tool(name string) (Tool, bool) {
	if t := c.tool(name); t != nil {
		return *t, true
	}
	return Tool{}, false
}

func (c *Catalog) tool(name string) *Tool {
	i, ok := c.toolAt[name]
	if !ok {
		if i, ok = c.toolAt[c.aliases[tools][name]]; !ok {
			return nil
		}
	}
	return &c.Tools[i]
}

// Prompt finds a prompt by its published name.
func (c *Catalog) Prompt(name string) (Item, bool) {
	if item, ok := search(c.Prompts, name); ok {
		return item, true
	}
	return search(c.Prompts, c.aliases[prompts][name])
}

// Resource finds the owner of a URI: it is listed, or is a template, or fits one.
func (c *Catalog) Resource(uri string) (Item, bool) {
	for _, items := range [][]Item{c.Resources, c.Templates} {
		if item, ok := search(items, uri); ok {
			return item, true
		}
	}
	if rest, ok := strings.CutPrefix(uri, aliasScheme); ok {
		escaped, original, _ := strings.Cut(rest, "/")
		if name, err := url.PathUnescape(escaped); err == nil && c.byName[name] != nil {
			return Item{Name: uri, Server: name, Original: original}, true
		}
	}
	best, bestFit := Item{}, -1
	for _, t := range c.Templates {
		if fit := fitTemplate(t.Name, uri); fit > bestFit {
			best, bestFit = Item{Name: uri, Server: t.Server, Original: uri, Definition: t.Definition}, fit
		}
	}
	return best, bestFit >= 0
}

func search(items []Item, name string) (Item, bool) {
	if i, ok := slices.BinarySearchFunc(items, name, func(item Item, name string) int { return cmp.Compare(item.Name, name) }); ok {
		return items[i], true
	}
	return Item{}, false
}

// fitTemplate returns how many characters of a URI a template spells out, or -1 if it does not fit.
// Any text fits an expression: servers differ in what they allow, and the owner has the last word.
func fitTemplate(template, uri string) (fit int) {
	literal, template, more := strings.Cut(template, "{")
	uri, ok := strings.CutPrefix(uri, literal)
	if !more {
		ok = ok && uri == ""
	}
	for fit = len(literal); ok && more; fit += len(literal) {
		_, template, _ = strings.Cut(template, "}")
		if literal, template, more = strings.Cut(template, "{"); more {
			_, uri, ok = strings.Cut(uri, literal)
		} else {
			ok = strings.HasSuffix(uri, literal)
		}
	}
	if !ok {
		return -1
	}
	return fit
}

// InstructionsOf joins the instructions of the servers that keep accepts.
func (c *Catalog) InstructionsOf(keep func(server string) bool) string {
	var parts []string
	for _, s := range c.servers {
		text, space := c.offers[s.name].instructions, c.spaces[s.name]
		switch {
		case strings.TrimSpace(text) == "" || !keep(s.name):
		case space != "":
			parts = append(parts, fmt.Sprintf("# Server %s (its tools and prompts are named %sNAME)\n\n%s", s.name, space, text))
		case len(c.servers) > 1:
			parts = append(parts, fmt.Sprintf("# Server %s\n\n%s", s.name, text))
		default:
			parts = append(parts, text)
		}
	}
	return strings.Join(parts, "\n\n")
}

func buildCatalog(cfg *config.Config, servers map[string]*server, reserved []string) *Catalog {
	c := &Catalog{byName: servers, offers: map[string]*offer{}, spaces: map[string]string{}, toolAt: map[string]int{}, withheld: map[string]string{}}
	c.aliases[tools], c.aliases[prompts] = map[string]string{}, map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		c.servers = append(c.servers, servers[name])
		c.offers[name], c.spaces[name] = servers[name].offer.Load(), namespace(cfg.Servers[name].Prefix)
	}
	enabled := slices.DeleteFunc(slices.Clone(c.servers), (*server).isDisabled)
	c.Resources, c.Templates = c.mergeURIs(resources, enabled), c.mergeURIs(templates, enabled)

	// The longer prefix has the better claim to a name that begins with both.
	slices.SortStableFunc(enabled, func(a, b *server) int { return len(c.spaces[b.name]) - len(c.spaces[a.name]) })
	toolNames, promptNames := newNamer(reserved...), newNamer()
	for _, s := range enabled {
		c.addTools(cfg, s.name, toolNames)
		entries := c.offers[s.name].lists[prompts].all()
		for i, name := range c.publish(prompts, s.name, entries, promptNames) {
			c.Prompts = append(c.Prompts, Item{name, s.name, entries[i].name, renamed(entries[i].definition, "name", entries[i].name, name)})
		}
	}
	slices.SortFunc(c.Tools, func(a, b Tool) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(c.Prompts, byName)
	for i, t := range c.Tools {
		c.toolAt[t.Name] = i
	}
	return c
}

func byName(a, b Item) int { return cmp.Compare(a.Name, b.Name) }

func renamed(definition raw, key, from, to string) raw {
	if from == to {
		return definition
	}
	return wire.Set(definition, key, wire.Quote(to))
}

// publish names the entries of one server.
func (c *Catalog) publish(kind listKind, server string, entries []entry, n *namer) []string {
	originals := make([]string, len(entries))
	for i, e := range entries {
		originals[i] = e.name
	}
	names, aliases := n.assign(server, c.spaces[server], originals, c.offers[server].lists[kind].isKnown())
	for i, alias := range aliases {
		if alias != "" {
			c.aliases[kind][alias] = names[i]
		}
	}
	return names
}

func (c *Catalog) addTools(cfg *config.Config, server string, n *namer) {
	spec, space := cfg.Servers[server], c.spaces[server]
	// A hashed name stands for its tool whether or not it is the published one just now. No glob is tried on it, as it could fit the hash.
	hasHashed := func(patterns []string, e entry) bool {
		return len(patterns) > 0 && slices.Contains(patterns, hashedName(server, space, e.name))
	}
	// A pattern may name a tool as its server does, or with the prefix. A slash is no special character in a name.
	matches := func(patterns []string, e entry, read bool) bool {
		return len(patterns) > 0 && (slices.Contains(patterns, e.name) || hasHashed(patterns, e) || grant.Match(patterns, e.name, read) ||
			grant.Match(patterns, config.ToolSpelling(e.name), read) || grant.Match(patterns, space+config.ToolSpelling(e.name), read))
	}
	isRead := func(e entry) bool { return e.readOnly && !e.openWorld || matches(spec.ReadOnlyTools, e, false) }
	var entries []entry
	for _, e := range c.offers[server].lists[tools].all() {
		if matches(spec.ExcludeTools, e, isRead(e)) {
			c.withheld[space+config.ToolSpelling(e.name)] = fmt.Sprintf("is in mcpServers.%s.excludeTools", server)
		} else if spec.IncludeTools != nil && !matches(spec.IncludeTools, e, isRead(e)) {
			c.withheld[space+config.ToolSpelling(e.name)] = fmt.Sprintf("is not in mcpServers.%s.includeTools", server)
		} else {
			entries = append(entries, e)
		}
	}
	for i, name := range c.publish(tools, server, entries, n) {
		e := entries[i]
		t := Tool{
			Name: name, Wanted: space + config.ToolSpelling(e.name), Hashed: hashedName(server, space, e.name),
			Server: server, Original: e.name, Description: e.description, InputSchema: e.schema,
			ReadOnly: e.readOnly || isRead(e), Read: isRead(e), Idempotent: e.idempotent,
		}
		// A deny holds for the same names as in a run, and for the one that the config and the server spell.
		verdict := grant.Grant{DeniedTools: cfg.DeniedTools}.Judge(grant.Tool{Name: name, Wanted: t.Wanted, Hashed: t.Hashed, Read: t.Read})
		if verdict == grant.Denied || grant.Match(cfg.DeniedTools, spec.Prefix+separator+e.name, t.Read) {
			c.withheld[name] = "is denied by deniedTools in the proxy's config"
			continue
		}
		t.Definition = renamed(e.definition, "name", e.name, name)
		if t.ModernDefinition = t.Definition; e.modern != nil {
			t.ModernDefinition = renamed(e.modern, "name", e.name, name)
		}
		c.Tools = append(c.Tools, t)
	}
}

func (c *Catalog) mergeURIs(kind listKind, servers []*server) (items []Item) {
	taken := map[string]bool{}
	for _, s := range servers {
		for _, e := range c.offers[s.name].lists[kind].all() {
			uri := e.name
			// An alias of another proxy behind this one must not pass for one of ours.
			if taken[uri] || strings.HasPrefix(uri, aliasScheme) {
				uri = aliasScheme + url.PathEscape(s.name) + "/" + uri
			}
			taken[uri] = true
			items = append(items, Item{uri, s.name, e.name, renamed(e.definition, kinds[kind].key, e.name, uri)})
		}
	}
	slices.SortFunc(items, byName)
	return items
}

// differences returns the notifications that tell how a catalog differs from an earlier one.
func (c *Catalog) differences(old *Catalog) (methods []string) {
	same := func(a, b []Item) bool {
		return slices.EqualFunc(a, b, func(a, b Item) bool { return a.Server == b.Server && string(a.Definition) == string(b.Definition) })
	}
	if !slices.EqualFunc(c.Tools, old.Tools, func(a, b Tool) bool {
		return a.Server == b.Server && a.Read == b.Read && string(a.ModernDefinition) == string(b.ModernDefinition)
	}) {
		methods = append(methods, wire.NotifyToolsChanged)
	}
	if !same(c.Prompts, old.Prompts) {
		methods = append(methods, wire.NotifyPromptsChanged)
	}
	if !same(c.Resources, old.Resources) || !same(c.Templates, old.Templates) {
		methods = append(methods, wire.NotifyResourcesChanged)
	}
	return methods
}
