package run

import (
	"slices"
	"strings"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/upstream"
)

// The tools that runs have of their own, by what grants them.
var (
	readerTools = []string{"read_file", "list_files", "search_files", "git_status", "git_diff", "git_log"}
	writerTools = []string{"write_file", "edit_file", "delete_file"}
	innerTools  = []string{delegateName, "remember", "recall", "set_state", "graph_add", "graph_query"}
)

// An offer is a tool that a run could be granted.
type offer struct {
	grant.Tool
	server string
}

func isOwn(cfg *config.Config, name string) bool {
	if command, ok := strings.CutPrefix(name, commandPrefix); ok {
		_, ok = cfg.Commands[command]
		return ok
	}
	return slices.Contains(readerTools, name) || slices.Contains(writerTools, name) || slices.Contains(innerTools, name)
}

// upstreamOffer offers a server's tool. Without a prefix it may have the name of a run's own, and then goes by its hashed one.
func upstreamOffer(cfg *config.Config, t upstream.Tool) offer {
	name := t.Name
	if isOwn(cfg, name) {
		name = t.Hashed
	}
	return offer{grant.Tool{Name: name, Wanted: t.Wanted, Hashed: t.Hashed, Kind: grant.Upstream, ReadOnly: t.ReadOnly, Read: t.Read}, t.Server}
}

// upstreamTool finds the server's tool that runs know by a name.
func (e *Engine) upstreamTool(cfg *config.Config, name string) (upstream.Tool, bool) {
	catalog := e.fleet.Current()
	if t, ok := catalog.Tool(name); ok && !isOwn(cfg, name) {
		return t, true
	}
	for _, t := range catalog.Tools {
		if upstreamOffer(cfg, t).Name == name {
			return t, true
		}
	}
	return upstream.Tool{}, false
}

// offers lists every tool that there is for runs.
func (e *Engine) offers(cfg *config.Config) (all []offer) {
	for _, name := range readerTools {
		all = append(all, offer{Tool: grant.Tool{Name: name, Kind: grant.Reader, ReadOnly: true, Read: true}})
	}
	for _, name := range writerTools {
		all = append(all, offer{Tool: grant.Tool{Name: name, Kind: grant.Writer}})
	}
	for _, name := range innerTools {
		all = append(all, offer{Tool: grant.Tool{Name: name, Kind: grant.Inner}})
	}
	for name := range cfg.Commands {
		all = append(all, offer{Tool: grant.Tool{Name: commandPrefix + name, Kind: grant.Command}})
	}
	for _, t := range e.fleet.Current().Tools {
		all = append(all, upstreamOffer(cfg, t))
	}
	return all
}
