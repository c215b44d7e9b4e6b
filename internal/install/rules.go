package install

import (
	"bytes"
	"context"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/editors"
)

// A projectRule is a rule of one project, or of the user if project is "".
type projectRule struct {
	editors.Rule
	project string
}

// A deny is a pattern for "deniedTools", under a project or at the config's top.
type deny struct{ project, pattern string }

// A rewrite repeats a rule for one published name or pattern.
type rewrite struct {
	rule      editors.Rule
	published string
	edit      editors.Edit
}

// judgeRules works out how the editor's rules for c come through a merge, and
// gives c an entry of its own if any of them would hold for more or fewer tools.
func (j *job) judgeRules(ctx context.Context, c *candidate, known []string, prefixes map[string]string) {
	projects := append([]string{""}, known...)
	if c.server.Project != "" {
		projects = []string{"", c.server.Project}
	}
	rules, err := readRules(c.editor, c.server.Name, projects, slices.Sorted(maps.Values(c.trial.Tools)))
	var proxyRules []projectRule // those that the merged tools would come under
	if err == nil {
		proxyRules, err = readRules(c.editor, editors.EntryName, projects, slices.Sorted(maps.Keys(c.trial.Tools)))
	}
	if err != nil {
		c.whyLeft = "the editor's rules for it cannot be read: " + err.Error()
		return
	}
	if j.switchesMatter(c) {
		own, proxy := j.switchRules(c)
		rules = append(rules, own...)
		proxyRules = append(proxyRules, proxy...)
	}
	if c.earlier != nil {
		c.staysMerged = j.usesNewNames(c, rules, proxyRules) || c.cfg.Servers[c.server.Name].Prefix != c.server.Name
	}

	for _, r := range rules {
		switch {
		case r.DependsOnLaunch && c.earlier == nil:
			c.whyLeft = describeRule(r) + ", depends on how the editor's entry starts it"
		case r.Effect == editors.Deny:
			c.carryDeny(r, rules)
		case appliesToEveryServer(r, proxyRules) && c.cfg.Catalog != config.CatalogSearch:
		case c.staysMerged:
			j.report.Rules = appendNew(j.report.Rules, describeRule(r))
		case !c.canRewrite(r, prefixes) || !j.mayEdit(ctx, r) || isOverruled(r, rules, proxyRules):
			c.keepOwnEntry("%s, cannot be rewritten for its tools' new names", describeRule(r))
		default:
			c.addRewrites(r)
		}
	}
	for _, r := range proxyRules {
		if c.earlier == nil && c.gainsEffect(r, rules) {
			c.keepOwnEntry("%s, would come to hold for its tools", describeRule(r))
		}
	}
}

func readRules(editor *editors.File, server string, projects, tools []string) ([]projectRule, error) {
	var all []projectRule
	for _, project := range projects {
		rules, err := editor.Rules(server, project, tools)
		if err != nil {
			return nil, err
		}
		for _, r := range rules {
			all = append(all, projectRule{Rule: r, project: project})
		}
	}
	return all, nil
}

func describeRule(r projectRule) string { return r.Text + ", in " + r.File }

// appliesToEveryServer reports whether a rule is for every server alike, so that it needs no rewriting.
func appliesToEveryServer(r projectRule, proxyRules []projectRule) bool {
	return r.Tools == "*" && !r.Opaque && slices.ContainsFunc(proxyRules, func(p projectRule) bool {
		return p.Tools == "*" && p.File == r.File && p.Text == r.Text
	})
}

// isOverruled reports whether a rule for every server outranks r in its file. The rewritten r, which goes last, might win.
func isOverruled(r projectRule, rules, proxyRules []projectRule) bool {
	return slices.ContainsFunc(rules, func(other projectRule) bool {
		return other.File == r.File && other.Rank > r.Rank && appliesToEveryServer(other, proxyRules)
	})
}

// carryDeny turns a deny into "deniedTools", which binds runs too. That list has
// no exceptions, so a deny that has some is left to the editor, and the list gets the other tools.
func (c *candidate) carryDeny(r projectRule, rules []projectRule) {
	exceptions := slices.DeleteFunc(slices.Clone(rules), func(other projectRule) bool {
		return other.Effect == editors.Deny || other.Rank <= r.Rank || !c.overlap(r.Tools, other.Tools)
	})
	patterns := c.published(r.Tools)
	if len(exceptions) > 0 && !c.isDisabled() {
		c.keepOwnEntry("%s, has an exception: %s", describeRule(r), exceptions[0].Text)
		patterns = slices.DeleteFunc(c.publishedNames(r.Tools), func(name string) bool {
			return slices.ContainsFunc(exceptions, func(e projectRule) bool { return coversTool(e.Tools, c.trial.Tools[name]) })
		})
	}
	for _, pattern := range patterns {
		c.denies = append(c.denies, deny{project: r.project, pattern: pattern})
	}
}

// overlap reports whether two globs over c's own tool names may match the same tool.
func (c *candidate) overlap(a, b string) bool {
	inBoth := func(name string) bool { return coversTool(b, c.trial.Tools[name]) }
	return coversTool(a, b) || coversTool(b, a) || slices.ContainsFunc(c.publishedNames(a), inBoth)
}

// maxWholePrefix is the longest prefix, with its "__", that a shortened name is sure to keep.
const maxWholePrefix = 24

// canRewrite reports whether a rule can be said of exactly the same tools under their new names.
func (c *candidate) canRewrite(r projectRule, prefixes map[string]string) bool {
	prefix := prefixOf(c.server.Name)
	for server, other := range prefixes {
		if server != c.server.Name && (strings.HasPrefix(other, prefix) || strings.HasPrefix(prefix, other)) {
			return false // a name could be either server's
		}
	}
	switch {
	case r.Rewrite == nil, c.cfg.Catalog == config.CatalogSearch: // there the editor sees every call as call_tool
		return false
	case editors.IsGlob(r.Tools):
		return r.TakesGlob && len(prefix) <= maxWholePrefix && !c.isDisabled()
	}
	// Only a trial tells how a long name is shortened.
	return len(c.publishedNames(r.Tools)) > 0 || len(prefix+r.Tools) <= config.MaxToolName
}

// mayEdit keeps install out of a read-only file, and out of one that a project shares through git.
func (j *job) mayEdit(ctx context.Context, r projectRule) bool {
	may, known := j.editable[r.File]
	if !known {
		info, err := os.Stat(r.File)
		writable := err == nil && info.Mode().Perm()&0o200 != 0
		may = writable && (r.project == "" || exposureOf(ctx, &file{path: r.File}) != tracked)
		j.editable[r.File] = may
	}
	return may
}

func (c *candidate) addRewrites(r projectRule) {
	names := c.published(r.Tools)
	if exact := c.publishedNames(r.Tools); len(exact) > 0 && !editors.IsGlob(r.Tools) {
		names = exact
	}
	for _, name := range names {
		edit := r.Rewrite(name)
		contradicts := func(earlier rewrite) bool {
			return earlier.edit.File == edit.File && slices.Equal(earlier.edit.Keys, edit.Keys) && !bytes.Equal(earlier.edit.Value, edit.Value)
		}
		if slices.ContainsFunc(c.rewrites, contradicts) {
			c.keepOwnEntry("%s, and another rule would get the same new name", describeRule(r))
		}
		c.rewrites = append(c.rewrites, rewrite{rule: r.Rule, published: name, edit: edit})
	}
}

// gainsEffect reports whether a rule for the proxy's entry would bring one of c's tools an effect that it does not have now.
func (c *candidate) gainsEffect(p projectRule, rules []projectRule) bool {
	for published, own := range c.trial.Tools {
		hasEffect := slices.ContainsFunc(rules, func(r projectRule) bool {
			return r.Effect == p.Effect && (r.project == "" || r.project == p.project) && coversTool(r.Tools, own)
		})
		if coversTool(p.Tools, published) && !hasEffect {
			return true
		}
	}
	return false
}

// published turns a glob over a server's own tool names into patterns for the
// published ones. Those that had to be shortened or respelled are named one by one.
func (c *candidate) published(glob string) []string {
	pattern := prefixOf(c.server.Name) + glob
	uncovered := slices.DeleteFunc(c.publishedNames(glob), func(name string) bool { return coversTool(pattern, name) })
	return append([]string{pattern}, uncovered...)
}

// publishedNames lists the published names of the known tools that a glob over their own names matches.
func (c *candidate) publishedNames(glob string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.trial.Tools)), func(name string) bool { return !coversTool(glob, c.trial.Tools[name]) })
}

// coversTool matches a tool's name as its server spells it, or as editors do.
func coversTool(glob, tool string) bool {
	asWritten, _ := path.Match(glob, tool) // a malformed pattern matches nothing
	respelled, _ := path.Match(glob, config.ToolSpelling(tool))
	return asWritten || respelled
}

// deniesDiffer reports whether another editor's move of the same server denies other tools than c's would.
func (j *job) deniesDiffer(c *candidate, other *move, ours *config.Config) bool {
	var theirs []string
	for _, a := range other.Added {
		switch {
		case a.Item != "":
			theirs = append(theirs, a.Item)
		case a.Value != "" && !slices.Equal(a.Keys, other.Ours):
			return true // it is turned off in a project
		}
	}
	var mine []string
	for _, d := range c.denies {
		mine = append(mine, d.pattern)
	}
	isNew := func(pattern string) bool {
		return !slices.Contains(theirs, pattern) && !slices.Contains(ours.DeniedTools, pattern)
	}
	isLacking := func(pattern string) bool { return !slices.Contains(mine, pattern) }
	return len(c.server.OffIn) > 0 || slices.ContainsFunc(mine, isNew) || slices.ContainsFunc(theirs, isLacking)
}
