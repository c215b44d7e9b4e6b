package workspace

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
)

// A change is a file that differs from HEAD, or may.
type change struct {
	code string // the state in the index and on disk, as git status gives it; or 'h' and the state on disk
	path string // ends in a slash for a repository of its own
}

// gone reports whether the file is deleted, or no longer tracked.
func (c change) gone() bool { return c.code == "D " || c.code[1] == 'D' && c.code[0] != 'U' }

// hidden reports whether git was told not to look at the file, which may then be unchanged.
func (c change) hidden() bool { return c.code[0] == 'h' }

// changes lists those in and below dir, by their paths from it. prefix is the
// way to dir from the top of the checkout.
func (g git) changes(ctx context.Context, prefix string) (changes []change, err error) {
	// Left to look into submodules itself, git would run their filters.
	lines, err := g.list(ctx, "status", "--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=dirty", "--", ".")
	if err != nil {
		return nil, err
	}
	for _, line := range lines {
		changes = append(changes, change{line[:2], strings.TrimPrefix(line[3:], prefix)})
	}
	index, err := g.index(ctx)
	if err != nil {
		return nil, err
	}
	for _, e := range index {
		switch {
		case e.submodule && !slices.ContainsFunc(changes, func(c change) bool { return c.path == e.path }):
			if dirty, err := g.isDirty(ctx, e.path); err != nil {
				return nil, err
			} else if dirty {
				changes = slices.Insert(changes, 0, change{" M", e.path}) // before the untracked files, which may be many
			}
		case e.skipped || e.assumed:
			if exists(filepath.Join(g.dir, e.path)) {
				changes = append(changes, change{"hM", e.path})
			} else if !e.skipped { // else a sparse checkout leaves it out
				changes = append(changes, change{"hD", e.path})
			}
		}
	}
	return changes, nil
}

// isDirty reports whether a submodule is checked out, and has changes.
func (g git) isDirty(ctx context.Context, submodule string) (bool, error) {
	dir := filepath.Join(g.dir, submodule)
	if !isCheckout(dir) || realPath(dir) != dir {
		return false, nil
	}
	g, err := g.at(ctx, dir)
	if err != nil {
		return false, err
	}
	changes, err := g.changes(ctx, "")
	return len(slices.DeleteFunc(changes, change.hidden)) > 0, err
}

// An indexEntry is a path that git tracks.
type indexEntry struct {
	path             string
	submodule        bool
	skipped, assumed bool // marked skip-worktree, or assume-unchanged
}

// index lists what is tracked in and below dir.
func (g git) index(ctx context.Context) ([]indexEntry, error) {
	lines, err := g.list(ctx, "ls-files", "-v", "--stage", "-z")
	if err != nil {
		return nil, err
	}
	entries := make([]indexEntry, len(lines))
	for i, line := range lines { // TAG MODE ID STAGE, a tab, and the path
		about, path, _ := strings.Cut(line, "\t")
		tag := about[0]
		entries[i] = indexEntry{path: path, submodule: strings.HasPrefix(about[2:], "160000 "), skipped: tag == 'S' || tag == 's', assumed: tag == 'h'}
	}
	return entries, nil
}
