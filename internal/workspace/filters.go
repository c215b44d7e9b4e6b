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
	g.dir, g.overrides, g.filtersOff = dir, nil, nil
	settings, err := g.list(ctx, "config", "-z", "--get-regexp", `^filter\..+\.(clean|smudge|process)$|^merge\..+\.driver$`)
	if err != nil && exitCode(err) != 1 { // 1: there are none
		return g, err
	}
	for _, setting := range settings {
		key, command, _ := strings.Cut(setting, "\n")
		name, isFilter := strings.CutPrefix(key[:strings.LastIndexByte(key, '.')], "filter.")
		if !isFilter {
			g.overrides = append(g.overrides, "-c", key+"=git merge-file --quiet %A %O %B || exit 1")
		} else if !trustedFilter.MatchString(command) && !slices.Contains(g.filtersOff, name) {
			g.filtersOff = append(g.filtersOff, name)
			for _, off := range []string{"clean=", "smudge=", "process=", "required=false"} {
				g.overrides = append(g.overrides, "-c", "filter."+name+"."+off)
			}
		}
	}
	return g, nil
}

// withoutFiltered drops the changes to files whose filter is off. Stored as they
// are on disk, they would show what the filter strips or encrypts.
func (g git) withoutFiltered(ctx context.Context, changes []change) ([]change, error) {
	if len(g.filtersOff) == 0 {
		return changes, nil
	}
	paths := make([]string, len(changes))
	for i, c := range changes {
		paths[i] = c.path
	}
	out, err := g.feed(paths).run(ctx, "check-attr", "-z", "--stdin", "filter")
	filtered := map[string]bool{}
	for fields := strings.Split(out, "\x00"); len(fields) >= 3; fields = fields[3:] { // path, "filter", name
		filtered[fields[0]] = slices.Contains(g.filtersOff, fields[2])
	}
	return slices.DeleteFunc(changes, func(c change) bool { return filtered[c.path] && !c.gone() }), err
}
