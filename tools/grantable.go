package tools

import (
	"maps"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/task"
)

// maxGrantList bounds a list of names in a description, which every request of an editor pays for.
const maxGrantList = 300

// grantParams returns allowed_tools and write_roots, each of which says what cfg lets a caller grant.
func grantParams(cfg *config.Config) (tools, roots param) {
	return param{name: "allowed_tools", kind: "array", about: aboutTools(cfg)}, param{name: "write_roots", kind: "array", about: aboutRoots(cfg)}
}

func aboutTools(cfg *config.Config) string {
	free, asked := grantable(cfg), cfg.Runs.AskTools
	if len(asked) == 0 {
		about := `Default ["@read"]. You may grant only what the config's runs.allowedTools has: ` + listForGrant(free) + "."
		if slices.Contains(free, "shell") {
			about += " shell is sandboxed, for builds and tests."
		}
		return about
	}
	about := `Default ["@read"]. Free to grant: ` + listForGrant(free) + ". The user is asked for more, within: " + listForGrant(asked) + "."
	if isListed(slices.Concat(cfg.Runs.AllowedTools, asked), cfg, "shell") {
		about += ` ["@read","shell"] lets it build and test, in a sandbox.`
	}
	return about
}

func aboutRoots(cfg *config.Config) string {
	free, asked := cfg.Runs.WriteRoots, cfg.Runs.AskRoots
	switch {
	case len(asked) == 0 && len(free) == 0:
		return "None can be granted until the config has runs.writeRoots."
	case len(asked) == 0:
		return "Workspace folders that may be changed. You may grant any within: " + listForGrant(free) + "."
	}
	about := "Folders that it may edit: any fix needs this, such as " + string(task.Encode(asked[:1])) +
		". Just pass it: this tool asks the user to approve, within: " + listForGrant(asked)
	if len(free) > 0 {
		about += ". Free to grant: " + listForGrant(free)
	}
	return about
}

// isListed reports whether patterns name one of the proxy's own tools for runs, which cfg does not deny.
func isListed(patterns []string, cfg *config.Config, name string) bool {
	return grant.Match(patterns, name, false) && !grant.Match(cfg.DeniedTools, name, false)
}

// grantable returns the config's patterns, after the shell and commands that they cover: no tool list shows those to an editor.
func grantable(cfg *config.Config) []string {
	own := []string{"shell"}
	for _, name := range slices.Sorted(maps.Keys(cfg.Commands)) {
		own = append(own, "command_"+name)
	}
	names := slices.DeleteFunc(slices.Clone(own), func(name string) bool {
		return !isListed(cfg.Runs.AllowedTools, cfg, name)
	})
	for _, pattern := range cfg.Runs.AllowedTools {
		if !slices.Contains(own, pattern) {
			names = append(names, pattern)
		}
	}
	return names
}

func listForGrant(names []string) string {
	if len(names) == 0 {
		return "nothing"
	}
	return task.OneLine(strings.Join(names, ", "), maxGrantList)
}
