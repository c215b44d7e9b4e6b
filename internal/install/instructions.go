package install

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/editors"
)

// The proxy's instructions are a first line, and then each server's under a heading.
const (
	claudeInstructions = 2048 // where Claude Code cuts an entry's; 4096 in its later releases
	firstLineBytes     = 300  // the first line without the names in it, and the search catalog's paragraph
)

// fitInstructions gives an entry of its own to each server whose instructions the editor would cut.
func (j *job) fitInstructions(ctx context.Context, candidates []*candidate, ours *configfile.Doc, trials *trials) {
	withInstructions := slices.DeleteFunc(slices.Clone(candidates), func(c *candidate) bool { return c.whyOwn != "" || c.trial.Instructions == "" })
	if j.opts.Client == editors.Codex {
		for _, c := range withInstructions {
			c.keepOwnEntry("it has instructions, and Codex shows its model the first line of each entry's")
		}
	}
	if j.opts.Client != editors.ClaudeCode {
		return
	}
	// The user's servers take their share of every project's room, so they come first. Then the short ones.
	slices.SortStableFunc(withInstructions, func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(a.server.Project, b.server.Project), cmp.Compare(len(a.trial.Instructions), len(b.trial.Instructions)))
	})
	taken := map[string]int{}  // by project: by the candidates that are merged
	others := map[string]int{} // by project: by all else
	for _, c := range withInstructions {
		size := len(c.trial.Instructions + "\n\n")
		if _, known := others[c.server.Project]; !known {
			others[c.server.Project] = j.instructionsOfOthers(ctx, c, candidates, ours, trials)
		}
		used := taken[""] + others[c.server.Project]
		if c.server.Project != "" {
			used += taken[c.server.Project]
		}
		if used+size > claudeInstructions {
			c.keepOwnEntry("its instructions would not fit into the %d characters that Claude Code takes from one entry", claudeInstructions)
		}
		if c.whyOwn == "" {
			taken[c.server.Project] += size
		}
	}
}

// instructionsOfOthers measures the proxy's instructions in c's workspace, without
// the candidates' own. It starts the servers that the config already has for the editor,
// but no more of them once there is no room left.
func (j *job) instructionsOfOthers(ctx context.Context, c *candidate, candidates []*candidate, ours *configfile.Doc, trials *trials) int {
	cfg, err := j.resolver.resolveForEditor(ours, c.cfg.Workspace)
	if err != nil {
		return claudeInstructions
	}
	var names []string
	for name := range cfg.Agents {
		names = append(names, "agent_"+name)
	}
	for name := range cfg.Workflows {
		names = append(names, "workflow_"+name)
	}
	others := maps.Clone(cfg.Servers)
	for _, other := range candidates {
		if other.server.Project == "" || other.server.Project == c.server.Project {
			names = append(names, other.server.Name)
			delete(others, other.server.Name)
		}
	}
	var size atomic.Int64
	size.Add(firstLineBytes)
	for _, name := range slices.AppendSeq(names, maps.Keys(others)) {
		size.Add(int64(len(name + ", ")))
	}
	var group errgroup.Group
	group.SetLimit(parallelTrials)
	for name, server := range others {
		if server.Disabled || cfg.Unlisted[name] || size.Load() > claudeInstructions {
			continue
		}
		group.Go(func() error {
			alone := *cfg
			alone.Servers = map[string]config.Server{name: server}
			size.Add(int64(len(trials.try(ctx, j.opts, j.places.StateDir, alone).Instructions + "\n\n")))
			return nil
		})
	}
	_ = group.Wait() // no trial returns an error
	return int(size.Load())
}
