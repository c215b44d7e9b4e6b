package install

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/editors"
	"mcp-agent-proxy/internal/keyfile"
	"mcp-agent-proxy/internal/paths"
)

// adopt moves the candidates that can move, and returns those.
func (j *job) adopt(ctx context.Context, candidates []*candidate, ours *file, trials *trials) []*candidate {
	if len(candidates) == 0 {
		return nil
	}
	for _, c := range candidates {
		c.whyLeft = j.prepare(c, ours.doc, trials.scratch)
	}
	leaveExposedSecrets(ctx, candidates, ours)
	trials.run(ctx, j.opts, j.places.StateDir, candidates)
	j.chooseEntries(ctx, candidates, ours.doc, trials)

	var moved []*candidate
	sections := newSections(&j.files)
	defer sections.rejoin()
	for _, c := range candidates {
		if c.whyLeft == "" && c.earlier == nil {
			c.whyLeft = j.conflict(c, ours.doc)
		}
		switch {
		case c.whyLeft == "":
			j.move(c, ours, sections)
			moved = append(moved, c)
		case c.earlier != nil:
			j.note("The editor's rules for %s are not rewritten yet, because %s. Run install again once that is solved.", c.server.Name, c.whyLeft)
		default:
			j.report.Left = append(j.report.Left, c.describe(c.whyLeft))
		}
	}
	j.noteDifferences(candidates, moved)
	return moved
}

// noteDifferences tells what the move changes, and no setting could keep as it was.
func (j *job) noteDifferences(candidates, moved []*candidate) {
	client := j.opts.Client
	for _, c := range moved {
		if c.earlier != nil {
			continue
		}
		j.note(`The adopted servers are for %s alone. To share one, add another editor to its "clients" in %s, or remove that setting.`, client, j.places.Config)
		if c.server.Entry.Command != "" && slices.Contains([]string{editors.ClaudeCode, editors.VSCode, editors.Zed, editors.OpenCode}, client) {
			j.note(`%s gave its servers your shell's variables; the proxy gives each little more than its own "env". If one needs another, name that under its "inheritEnv" in %s.`, client, j.places.Config)
		}
		if c.whyOwn != "" {
			continue
		}
		j.noteLostSwitches(c)
		if c.server.Project == "" && editors.ProjectFile(client, ".") != "" {
			j.report.Rules = appendNew(j.report.Rules, "any rules in your other projects, unless the editor lists those as opened")
		}
		for _, left := range candidates {
			if left.whyLeft != "" && left.server.Skip == "" && left.server.Name == c.server.Name && (left.server.Project == "") != (c.server.Project == "") {
				j.note("In %s, the project's %s no longer hides yours of that name, since only one of them moved.", left.server.Project+c.server.Project, c.server.Name)
			}
		}
	}
}

// prepare resolves a server as our config would hold it, or says why it cannot move.
func (j *job) prepare(c *candidate, ours *configfile.Doc, scratch string) (reason string) {
	reason = cmp.Or(c.whyLeft, c.server.Skip, c.server.Problem)
	if reason != "" {
		return reason
	}
	if c.server.Project != "" && !j.resolver.isWorkspace(c.server.Project) {
		return "its project's folder is gone, or is the home directory, which the proxy does not take as a workspace"
	}
	workspace := cmp.Or(c.server.Project, j.places.Workspace, scratch)
	var err error
	if c.earlier != nil {
		c.cfg, err = j.resolver.resolveOnly(ours, c, workspace)
	} else {
		err = j.resolver.resolveNew(c, ours, workspace)
	}
	if err != nil {
		return "the proxy's config cannot hold it: " + err.Error()
	}
	if _, keys := keyfile.Split(c.server.Name, c.server.Entry); len(keys) > 0 && c.server.Entry.EnvFile != "" && c.earlier == nil {
		return `its entry holds a key, and has an "envFile" already; move the key there, and adopt again`
	}
	return c.cfg.Servers[c.server.Name].Problem
}

// conflict says why a server cannot take its place in our config, if another has it.
func (j *job) conflict(c *candidate, ours *configfile.Doc) string {
	keys := j.resolver.keysIn(ours, c.server.Project, "mcpServers", c.server.Name)
	hasEntry := ours.Root().Get(keys...).Exists()
	other := j.receipts.sharedWith(j.places.Config, keys)
	if c.server.Project != "" && !hasEntry && other == nil {
		return "" // a project's server replaces any other of its name
	}
	cfg, err := j.resolver.resolveOnly(ours, c, c.cfg.Workspace)
	if err != nil {
		return err.Error()
	}
	old, taken := cfg.Servers[c.server.Name]
	if !hasEntry { // it may come from an import of this very file
		taken = taken && c.server.Project == "" && !slices.ContainsFunc(cfg.Sources, func(p string) bool { return paths.Same(p, c.from.path) })
	}
	next := c.cfg.Servers[c.server.Name]
	old.Type = cmp.Or(old.Type, config.HTTP)
	next.Type = cmp.Or(next.Type, config.HTTP)
	if taken && !reflect.DeepEqual(withoutKeyVariables(old, c), withoutKeyVariables(next, c)) {
		return "the proxy's config has a different server of this name; rename one of them, or remove this one if they do the same"
	}
	if other != nil && j.deniesDiffer(c, other, cfg) {
		return "the proxy's config has this server from an editor that turns off other tools or projects; rename one of them"
	}
	return ""
}

// withoutKeyVariables drops the variables that a key file adds for the keys in c's arguments.
func withoutKeyVariables(s config.Server, c *candidate) config.Server {
	env := map[string]string{}
	maps.Copy(env, s.Env)
	_, keys := keyfile.Split(c.server.Name, c.server.Entry)
	for _, key := range keys {
		if _, isOwn := c.server.Entry.Env[key.Name]; !isOwn {
			delete(env, key.Name)
		}
	}
	s.Env = env
	return s
}
