package workspace

import (
	"context"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"mcp-agent-proxy/internal/git"
	"mcp-agent-proxy/internal/text"
)

// An ignoreRule is one line of a .gitignore. We match them ourselves, since a
// workspace need not be a repository, nor git be installed.
type ignoreRule struct {
	dir      string // the absolute folder of its file, with slashes, also at the end
	glob     string
	anchored bool // glob is for the path below dir, not for a name at any depth
	dirOnly  bool
	negated  bool
	// Whatever glob matches starts and ends with these, which is far quicker to test.
	prefix, suffix string
}

// ignoreRules are in rising order of precedence.
type ignoreRules []ignoreRule

// rulesAbove returns the rules that folders above dir lay on it, from the top
// of the checkout down, or from root if there is no checkout. If they ignore
// dir or a folder on the way, they are dropped there: dir was asked for.
func rulesAbove(root, dir string) (rules ignoreRules) {
	top := git.Top(dir)
	if top == "" {
		top = root
	}
	rules = rules.with(top, filepath.Join(".git", "info", "exclude"))
	if rel, _ := inside(top, dir); rel != "." {
		for part := range strings.SplitSeq(rel, "/") {
			rules = rules.with(top, ".gitignore")
			top = filepath.Join(top, part)
			if rules.ignore(top, true) {
				rules = nil
			}
		}
	}
	return rules
}

// A trackedLister is git.Tracked or git.TrackedIgnored.
type trackedLister func(ctx context.Context, dir string, environ []string) ([]string, error)

// tracked returns the files below the folder start that list gives, and the folders
// that lead to them. They are part of the project, whatever the ignore rules say.
func (v *view) tracked(ctx context.Context, start string, list trackedLister) map[string]bool {
	dir := filepath.Join(v.dir, start)
	if git.Top(dir) == "" {
		return nil
	}
	files, _ := list(ctx, dir, v.gitEnviron()) // without a working git, the rules alone decide
	tracked := map[string]bool{}
	for _, file := range files {
		for file = path.Join(start, file); file != start && !tracked[file]; file = path.Dir(file) {
			tracked[file] = true
		}
	}
	return tracked
}

// with adds the rules of a file in dir, if that is there. Like git, it does not
// follow a symlink.
func (rules ignoreRules) with(dir, name string) ignoreRules {
	name = filepath.Join(dir, name)
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return rules
	}
	file, err := os.Open(name)
	if err != nil {
		return rules
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(text.NewReader(file), maxFileBytes)) // the lines that were read still count
	return append(slices.Clip(rules), parseIgnore(filepath.ToSlash(dir), string(content))...)
}

func parseIgnore(dir, text string) (rules ignoreRules) {
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		glob := strings.TrimRight(line, " ")
		if strings.HasSuffix(glob, `\`) && glob != line {
			glob += " "
		}
		if glob == "" || glob[0] == '#' {
			continue
		}
		r := ignoreRule{dir: strings.TrimSuffix(dir, "/") + "/"}
		glob, r.negated = strings.CutPrefix(glob, "!")
		glob, r.dirOnly = strings.CutSuffix(glob, "/")
		r.anchored = strings.Contains(glob, "/")
		r.glob = fromGitGlob(strings.TrimPrefix(glob, "/"))
		r.prefix, r.suffix = plainEnds(r.glob)
		if doublestar.ValidatePattern(r.glob) {
			rules = append(rules, r)
		}
	}
	return rules
}

// fromGitGlob rewrites what git and doublestar read differently: to git, a/**
// does not match a, braces are plain, and a range may hold named classes.
func fromGitGlob(glob string) string {
	if strings.HasSuffix(glob, "/**") {
		glob += "/*"
	}
	if !strings.ContainsAny(glob, "{}:") {
		return glob
	}
	return strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`,
		"[:digit:]", "0-9", "[:xdigit:]", "0-9a-fA-F", "[:lower:]", "a-z", "[:upper:]", "A-Z",
		"[:alpha:]", "a-zA-Z", "[:alnum:]", "a-zA-Z0-9", "[:space:]", " \t-\r", "[:blank:]", " \t").Replace(glob)
}

// plainEnds returns the text before a glob's first special character, and after its last.
// It leaves out a slash beside those, which ** may swallow.
func plainEnds(glob string) (prefix, suffix string) {
	const special = `*?[]{}\`
	first := strings.IndexAny(glob, special)
	if first < 0 {
		return glob, glob
	}
	return strings.TrimSuffix(glob[:first], "/"), strings.TrimPrefix(glob[strings.LastIndexAny(glob, special)+1:], "/")
}

func (r *ignoreRule) matches(name string) bool {
	return strings.HasPrefix(name, r.prefix) && strings.HasSuffix(name, r.suffix) && doublestar.MatchUnvalidated(r.glob, name)
}

// ignore reports whether the rules leave out the file or folder at abs.
func (rules ignoreRules) ignore(abs string, isDir bool) bool {
	abs = filepath.ToSlash(abs)
	base := path.Base(abs)
	for i := len(rules) - 1; i >= 0; i-- {
		r := &rules[i]
		name := base
		if r.anchored {
			name = strings.TrimPrefix(abs, r.dir)
		}
		if (isDir || !r.dirOnly) && r.matches(name) {
			return !r.negated
		}
	}
	return false
}
