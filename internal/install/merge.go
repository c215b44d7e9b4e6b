package install

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/editors"
	"mcp-agent-proxy/internal/editors/switches"
)

// chooseEntries decides of each candidate whether it is merged into the proxy's
// entry, keeps an entry of its own, or is left. It is merged if that loses nothing.
func (j *job) chooseEntries(ctx context.Context, candidates []*candidate, ours *configfile.Doc, trials *trials) {
	if len(moving(candidates)) == 0 {
		return
	}
	prefixes := j.prefixes(candidates, ours)
	known := j.knownProjects()
	j.switches, j.switchesErr = switches.Read(ctx, j.opts.Client, j.targets[0], j.opts.Environ)
	for _, c := range moving(candidates) {
		j.judgeRules(ctx, c, known, prefixes)
		if c.trial.HasViews {
			c.keepOwnEntry("it has MCP App views, which call its tools by their own names")
		}
		if j.switchesErr != nil && j.switchesMatter(c) && !c.isDisabled() {
			c.keepOwnEntry("what you turned off or approved in the editor's window cannot be read (%v); if there is nothing, --merge merges it", j.switchesErr)
		}
	}
	j.fitInstructions(ctx, moving(candidates), ours, trials)

	// The editor has one entry for a name, whichever scope defines the server.
	own := map[string]bool{}
	for _, m := range j.receipts.own.Moved {
		own[m.Name] = own[m.Name] || m.OwnEntry
	}
	for _, c := range moving(candidates) {
		own[c.server.Name] = own[c.server.Name] || c.whyOwn != ""
	}
	for _, c := range moving(candidates) {
		if own[c.server.Name] {
			c.keepOwnEntry("another server of this name keeps its entry")
		}
		if c.whyOwn != "" {
			c.whyLeft = whyNoOwnEntry(ctx, c)
		}
	}
}

// switchesMatter reports whether the switches in the editor's window can keep c from being
// merged. After an earlier release's install, they are those of the proxy's entry.
func (j *job) switchesMatter(c *candidate) bool { return !j.opts.Merge && c.earlier == nil }

// switchRules returns the switches in the editor's window for c, and those that its tools would come under if it were merged.
func (j *job) switchRules(c *candidate) (own, proxy []projectRule) {
	server := switches.Server{Name: c.server.Name, Tools: slices.Sorted(maps.Values(c.trial.Tools)), InProject: c.server.Project != ""}
	for _, r := range j.switches.Rules(server) {
		own = append(own, projectRule{Rule: r})
	}
	for _, r := range j.switches.Rules(switches.Server{Name: editors.EntryName, Tools: slices.Sorted(maps.Keys(c.trial.Tools))}) {
		proxy = append(proxy, projectRule{Rule: r})
	}
	return own, proxy
}

// noteLostSwitches reports the switches that c's merge resets.
func (j *job) noteLostSwitches(c *candidate) {
	if j.switchesErr != nil {
		j.report.Rules = appendNew(j.report.Rules, "what you turned off or approved in the editor's window")
	}
	own, proxy := j.switchRules(c)
	for _, r := range own {
		if !appliesToEveryServer(r, proxy) {
			j.report.Rules = appendNew(j.report.Rules, describeRule(r))
		}
	}
}

func moving(candidates []*candidate) []*candidate {
	return slices.DeleteFunc(slices.Clone(candidates), func(c *candidate) bool { return c.whyLeft != "" })
}

// keepOwnEntry records the first reason why c cannot be merged.
func (c *candidate) keepOwnEntry(format string, args ...any) {
	if !c.staysMerged {
		c.whyOwn = cmp.Or(c.whyOwn, fmt.Sprintf(format, args...))
	}
}

// whyNoOwnEntry says why a server that needs an entry of its own cannot have one, or returns "".
func whyNoOwnEntry(ctx context.Context, c *candidate) string {
	switch {
	case c.isDisabled():
		return "it is turned off, and cannot be merged: " + c.whyOwn
	case c.server.Name == editors.EntryName:
		return "it has the name that the proxy needs, and cannot be merged: " + c.whyOwn
	case c.editor.Root != "" && exposureOf(ctx, c.from) == tracked:
		return "an entry of its own would put this machine's paths into a file that git tracks, and it cannot be merged: " + c.whyOwn
	}
	return ""
}

// prefixes returns what the tools' names will begin with, by server.
func (j *job) prefixes(candidates []*candidate, ours *configfile.Doc) map[string]string {
	prefixes := map[string]string{}
	for _, c := range candidates {
		prefixes[c.server.Name] = prefixOf(c.server.Name)
	}
	if cfg, err := j.resolver.resolve(ours, j.places.Workspace); err == nil { // Install has checked it
		for name, s := range cfg.Servers {
			prefixes[name] = prefixOf(s.Prefix)
		}
	}
	return prefixes
}

func prefixOf(server string) string { return config.ToolSpelling(server) + "__" }
