package git

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"mcp-agent-proxy/internal/symlink"
)

// A Change is a file that differs from HEAD.
type Change struct {
	// Code is the file's state in the index and on disk, as git status --porcelain gives it.
	Code string
	// Path ends in a slash for a nested repository.
	Path string
	// DirtySubmodule is set for a submodule at its recorded commit, whose files have changed. No diff shows those.
	DirtySubmodule bool
}

// Untracked is the Code of a file that git does not track.
const Untracked = "??"

// Our own codes, for files that git was told not to look at. They may be unchanged.
const (
	hiddenPresent = "hM"
	hiddenDeleted = "hD"
)

func (c Change) hidden() bool { return c.Code == hiddenPresent || c.Code == hiddenDeleted }

// gone reports whether the file is deleted, or no longer tracked.
func (c Change) gone() bool { return c.Code == "D " || c.Code[1] == 'D' && c.Code[0] != 'U' }

// changes lists the changes in and below g's folder, hidden ones too, by their
// paths from it. prefix is the way to that folder from the top of the checkout.
func (g runner) changes(ctx context.Context, prefix string) ([]Change, error) {
	changes, _, err := g.changesAndIndex(ctx, prefix)
	return changes, err
}

func (g runner) changesAndIndex(ctx context.Context, prefix string) (changes []Change, index []indexEntry, err error) {
	var listing errgroup.Group
	listing.Go(func() (err error) {
		index, err = g.index(ctx)
		return err
	})
	// Left to look into submodules itself, git would run their filters.
	lines, err := g.fields(ctx, "status", "--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=dirty", "--", ".")
	if err := cmp.Or(err, listing.Wait()); err != nil {
		return nil, nil, err
	}
	for _, line := range lines {
		changes = append(changes, Change{Code: line[:2], Path: strings.TrimPrefix(line[3:], prefix)})
	}
	for _, e := range index {
		switch {
		case e.submodule && !slices.ContainsFunc(changes, func(c Change) bool { return c.Path == e.path }):
			dirty, err := g.isDirty(ctx, e.path)
			if err != nil {
				return nil, nil, err
			}
			if dirty {
				changes = slices.Insert(changes, 0, Change{Code: " M", Path: e.path, DirtySubmodule: true}) // before the untracked files, which may be many
			}
		case (e.skipWorktree || e.assumeUnchanged) && exists(filepath.Join(g.dir, e.path)):
			changes = append(changes, Change{Code: hiddenPresent, Path: e.path})
		case e.assumeUnchanged: // a missing skip-worktree file is only left out by a sparse checkout
			changes = append(changes, Change{Code: hiddenDeleted, Path: e.path})
		}
	}
	return changes, index, nil
}

// isDirty reports whether a submodule is checked out, and has changes.
func (g runner) isDirty(ctx context.Context, submodule string) (bool, error) {
	dir := filepath.Join(g.dir, submodule)
	if !isCheckout(dir) || !symlink.IsReal(dir) {
		return false, nil
	}
	g, err := g.withDir(ctx, dir)
	if err != nil {
		return false, err
	}
	changes, err := g.changes(ctx, "")
	return len(slices.DeleteFunc(changes, Change.hidden)) > 0, err
}

// An indexEntry is a path that git tracks.
type indexEntry struct {
	path, id        string
	submodule       bool
	skipWorktree    bool
	assumeUnchanged bool
}

// index lists what is tracked in and below g's folder.
func (g runner) index(ctx context.Context) ([]indexEntry, error) {
	lines, err := g.fields(ctx, "ls-files", "-v", "--stage", "-z")
	if err != nil {
		return nil, err
	}
	entries := make([]indexEntry, len(lines))
	for i, line := range lines {
		entries[i] = parseIndexEntry(line)
	}
	return entries, nil
}

// parseIndexEntry reads a line of ls-files -v --stage: TAG MODE ID STAGE, a tab, and the path.
func parseIndexEntry(line string) indexEntry {
	about, path, _ := strings.Cut(line, "\t")
	tag := about[0]
	mode, rest, _ := strings.Cut(about[2:], " ")
	id, _, _ := strings.Cut(rest, " ")
	return indexEntry{path: path, id: id, submodule: mode == submoduleMode, skipWorktree: tag == 'S' || tag == 's', assumeUnchanged: tag == 'h'}
}

// submodules lists the paths of those in an index.
func submodules(index []indexEntry) (paths []string) {
	for _, e := range index {
		if e.submodule {
			paths = append(paths, e.path)
		}
	}
	return paths
}

// within reports whether the slash-separated path is dir, or below it.
func within(dir, path string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }
