package workspace

import (
	"context"
	"regexp"
	"slices"
	"strings"
)

// trustedFilter matches the commands of Git LFS and git-crypt, which load no
// code from the checkout. Any other may be a script that an agent has edited, or
// load one, as "python -m" and "npx" do.
var trustedFilter = regexp.MustCompile(`^"?((/|[A-Za-z]:)[\w ./\\:@-]*[/\\])?git[- ](lfs|crypt)(\.exe)?"? (clean|smudge|filter-process)[\w %=-]*$`)

// at returns a git that runs in dir, and there starts none of the user's merge
// drivers, and only trusted filters. Git has no one switch for that.
func (g git) at(ctx context.Context, dir string) (git, error) {
	g.dir, g.overrides, g.filtersOff, g.decoders = dir, nil, nil, nil
	settings, err := g.list(ctx, "config", "-z", "--get-regexp", `^filter\..+\.(clean|smudge|process)$|^merge\..+\.driver$`)
	if err != nil && exitCode(err) != 1 { // 1: there are none
		return g, err
	}
	for _, setting := range settings {
		key, command, _ := strings.Cut(setting, "\n")
		name, isFilter := strings.CutPrefix(key[:strings.LastIndexByte(key, '.')], "filter.")
		if !isFilter {
			g.overrides = append(g.overrides, "-c", key+"=git merge-file --quiet %A %O %B || exit 1")
		}
		if !isFilter || trustedFilter.MatchString(command) {
			continue
		}
		if !strings.HasSuffix(key, ".clean") && command != "" && command != "cat" {
			g.decoders = append(g.decoders, name)
		}
		if !slices.Contains(g.filtersOff, name) {
			g.filtersOff = append(g.filtersOff, name)
			for _, off := range []string{"clean=", "smudge=", "process=", "required=false"} {
				g.overrides = append(g.overrides, "-c", "filter."+name+"."+off)
			}
		}
	}
	return g, nil
}

// splitFiltered splits off the changes to files that have one of these filters, which
// are off. Stored as they are on disk, they would show what it strips or encrypts.
func (g git) splitFiltered(ctx context.Context, all []change, filters []string) (changes []change, others []string, err error) {
	if len(filters) == 0 {
		return all, nil, nil
	}
	paths := make([]string, len(all))
	for i, c := range all {
		paths[i] = c.path
	}
	out, err := g.feed(paths).run(ctx, "check-attr", "-z", "--stdin", "filter")
	filtered := map[string]bool{}
	for fields := strings.Split(out, "\x00"); len(fields) >= 3; fields = fields[3:] { // path, "filter", name
		filtered[fields[0]] = slices.Contains(filters, fields[2])
	}
	for _, c := range all {
		if filtered[c.path] && !c.gone() {
			others = append(others, c.path)
		} else {
			changes = append(changes, c)
		}
	}
	return changes, others, err
}
