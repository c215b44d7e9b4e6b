package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// maxStatusLines is how many changed files are named in one answer.
const maxStatusLines = 1000

// git returns a git that runs in Root, the way to Root from the checkout's top,
// and the path to which name limits a tool: by default, all of Root.
func (v *view) git(ctx context.Context, name string) (g git, prefix, scope string, err error) {
	if g, err = openGit(ctx, v.dir, v.Environ); err == nil {
		_, prefix, err = g.locate(ctx)
	}
	if scope = "."; err == nil && name != "" {
		scope, err = v.readable(name)
	}
	return g, prefix, scope, err
}

// visibleChanges lists the changes that the task may know of, relative to Root.
func (v *view) visibleChanges(ctx context.Context, g git, prefix string) ([]change, error) {
	changes, err := g.changes(ctx, prefix)
	return slices.DeleteFunc(changes, func(c change) bool { return c.hidden() || !v.canRead(strings.TrimSuffix(c.path, "/")) }), err
}

func (v *view) gitStatus(ctx context.Context, _ struct{}) (string, error) {
	g, prefix, _, err := v.git(ctx, "")
	if err != nil {
		return "", err
	}
	branch, err := g.run(ctx, "branch", "--show-current")
	if err != nil {
		return "", err
	}
	changes, err := v.visibleChanges(ctx, g, prefix)
	if err != nil {
		return "", err
	}
	lines := []string{"## " + cmp.Or(branch, "HEAD (no branch)")}
	for _, c := range changes[:min(len(changes), maxStatusLines)] {
		lines = append(lines, c.code+" "+c.path)
	}
	answer := strings.Join(lines, "\n")
	if len(changes) == 0 {
		answer = withNote(answer, "no changes")
	} else if len(changes) > maxStatusLines {
		answer = withNote(answer, "and %d more", len(changes)-maxStatusLines)
	}
	return answer, nil
}

type diffArgs struct {
	Ref    string `json:"ref,omitempty" jsonschema:"a commit to compare the files with (default HEAD), or a range such as main...HEAD or abc123^..abc123"`
	Path   string `json:"path,omitempty" jsonschema:"only this file or folder"`
	Staged bool   `json:"staged,omitempty" jsonschema:"only what is staged"`
	Stat   bool   `json:"stat,omitempty" jsonschema:"give lines added, lines removed and path for each file, not a patch"`
}

func (v *view) gitDiff(ctx context.Context, a diffArgs) (string, error) {
	g, prefix, scope, err := v.git(ctx, a.Path)
	if err != nil {
		return "", err
	}
	revisions, err := g.revisions(ctx, a.Ref)
	if err == nil && revisions == "" {
		revisions, err = g.run(ctx, "hash-object", "-t", "tree", "--stdin") // the empty tree
	}
	if err != nil {
		return "", err
	}
	diff := []string{"diff", "--no-ext-diff", "--no-textconv", "--no-color", "--submodule=short", "--ignore-submodules=dirty",
		"--relative", "--src-prefix=a/", "--dst-prefix=b/", revisions}
	if a.Staged {
		diff = append(diff, "--cached")
	}
	names, err := g.list(ctx, slices.Concat(diff, []string{"--name-only", "-z", "--no-renames", "--", ":(literal)" + scope})...)
	if err != nil {
		return "", err
	}
	if a.Stat {
		diff = append(diff, "--numstat")
	}
	answer, err := v.diffReadable(ctx, g, diff, names)
	if err != nil {
		return "", err
	}
	if !a.Staged && !strings.Contains(revisions, "..") {
		changes, err := v.visibleChanges(ctx, g, prefix)
		if err != nil {
			return "", err
		}
		answer = noteUntracked(answer, changes, scope)
	}
	return cmp.Or(answer, "[no changes]"), nil
}

// diffReadable runs diff on those of names that the task may read. Git is told
// which files to show, so it never opens the others, not even to find a rename.
func (v *view) diffReadable(ctx context.Context, g git, diff, names []string) (string, error) {
	const batchBytes = 16 << 10 // Windows limits a command line to twice this
	var allowed, denied []string
	for _, name := range names {
		if v.canRead(name) {
			allowed = append(allowed, name)
		} else {
			denied = append(denied, name)
		}
	}
	var out strings.Builder
	for len(allowed) > 0 {
		args := slices.Concat(diff, []string{"--find-renames", "--"})
		for size := 0; len(allowed) > 0 && size < batchBytes; allowed = allowed[1:] {
			args = append(args, ":(literal)"+allowed[0])
			size += len(args[len(args)-1])
			for _, name := range denied { // a file that became a folder would bring that folder in
				if rest, ok := strings.CutPrefix(name, allowed[0]); ok && strings.HasPrefix(rest, "/") {
					args = append(args, ":(exclude,literal)"+name)
				}
			}
		}
		g.limit = maxReadBytes - out.Len()
		part, err := g.run(ctx, args...)
		if part != "" {
			out.WriteString(part + "\n")
		}
		if errors.Is(err, errTooLong) {
			return withNote(out.String(), "the diff is cut here; set stat to see its files, then ask by path"), nil
		} else if err != nil {
			return "", err
		}
	}
	return out.String(), nil
}

// noteUntracked names the new files, which a review of the diff alone would miss.
func noteUntracked(answer string, changes []change, scope string) string {
	const most = 50
	var names []string
	for _, c := range changes {
		if _, ok := inside(scope, c.path); ok && c.code == "??" {
			names = append(names, c.path)
		}
	}
	if len(names) == 0 {
		return answer
	}
	if len(names) > most {
		names = append(names[:most], fmt.Sprintf("and %d more", len(names)-most))
	}
	return withNote(answer, "untracked, so not shown: %s", strings.Join(names, ", "))
}

type logArgs struct {
	Ref   string `json:"ref,omitempty" jsonschema:"a commit to start from (default HEAD), or a range such as main..HEAD"`
	Path  string `json:"path,omitempty" jsonschema:"only commits that change this file or folder"`
	Limit int    `json:"limit,omitempty" jsonschema:"default 20"`
}

func (v *view) gitLog(ctx context.Context, a logArgs) (string, error) {
	g, prefix, scope, err := v.git(ctx, a.Path)
	if err != nil {
		return "", err
	}
	revisions, err := g.revisions(ctx, a.Ref)
	if err != nil || revisions == "" {
		return "[no commits]", err
	}
	args := []string{"log", "--no-show-signature", "--no-follow", "--no-patch", "--encoding=UTF-8", "--date=short", "--format=%h %ad %an: %s",
		"--max-count=" + strconv.Itoa(bounded(a.Limit, 20, 1000)), revisions, "--"}
	if scope != "." || prefix != "" {
		args = append(args, ":(literal)"+scope)
	}
	g.limit = maxReadBytes
	out, err := g.run(ctx, args...)
	return cmp.Or(out, "[no commits]"), err
}

// revisions turns a model's commit or range into commit ids, which cannot be
// taken for an option or a file. With no ref and no commit yet, it returns "".
func (g git) revisions(ctx context.Context, ref string) (string, error) {
	if ref == "" || ref == "HEAD" {
		return g.commit(ctx, "HEAD")
	}
	for _, dots := range []string{"...", ".."} {
		if from, to, ok := strings.Cut(ref, dots); ok {
			from, fromErr := g.mustCommit(ctx, cmp.Or(from, "HEAD"))
			to, toErr := g.mustCommit(ctx, cmp.Or(to, "HEAD"))
			return from + dots + to, cmp.Or(fromErr, toErr)
		}
	}
	return g.mustCommit(ctx, ref)
}
