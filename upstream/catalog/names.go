package catalog

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/config"
)

const (
	// A name that must be cut keeps at least keptPrefix characters of its prefix.
	keptPrefix = 22
	separator  = "__"
)

// namespace returns what the names of a server with a prefix begin with.
func namespace(prefix string) string {
	if prefix == "" {
		return ""
	}
	return config.ToolSpelling(prefix) + separator
}

// hashedName depends on nothing but its arguments, so it is the same on every start.
func hashedName(server, space, name string) string {
	sum := sha256.Sum256([]byte(server + "\x00" + name))
	suffix := fmt.Sprintf("_%x", sum[:4])
	room := config.MaxToolName - len(suffix)
	if keep := max(keptPrefix, room-len(separator)-len(config.ToolSpelling(name))); len(space)-len(separator) > keep {
		space = space[:keep] + separator
	}
	stem := space + config.ToolSpelling(name)
	return stem[:min(len(stem), room)] + suffix
}

// A namer gives out the names of one list. Servers come to it in an order that
// the config alone decides, and the earlier keeps a name that two want.
type namer struct {
	taken  map[string]bool
	spaces []string // of the servers so far
	unread []string // of those among them whose lists are not known yet
}

func newNamer(reserved ...string) *namer {
	n := &namer{taken: map[string]bool{}}
	for _, name := range reserved {
		n.taken[name] = true
	}
	return n
}

// assign returns the published names of one server's entries. A server that
// shares its namespace also gets aliases, which hold whatever the others offer.
func (n *namer) assign(server, space string, originals []string, known bool) (names, aliases []string) {
	wanted := map[string]int{}
	for _, original := range originals {
		wanted[config.ToolSpelling(original)]++
	}
	within := func(name string) func(string) bool {
		return func(space string) bool { return strings.HasPrefix(name, space) }
	}
	for _, original := range originals {
		name, alias := space+config.ToolSpelling(original), ""
		if slices.ContainsFunc(n.spaces, within(name)) {
			alias = hashedName(server, space, original)
		}
		// A server whose list is unread may yet claim the name, which would then mean another tool.
		contested := n.taken[name] || slices.ContainsFunc(n.unread, within(name))
		spelledAlike := config.ToolSpelling(original) != original && wanted[config.ToolSpelling(original)] > 1
		if len(name) > config.MaxToolName || contested || spelledAlike {
			name = hashedName(server, space, original)
			for salt := server; n.taken[name] || wanted[strings.TrimPrefix(name, space)] > 0; {
				salt += "\x00"
				name = hashedName(salt, space, original)
			}
		}
		n.taken[name] = true
		names = append(names, name)
		aliases = append(aliases, alias)
	}
	n.spaces = append(n.spaces, space)
	if !known {
		n.unread = append(n.unread, space)
	}
	return names, aliases
}
