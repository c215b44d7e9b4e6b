package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
)

// A TaskDir is the folder in which a task works. If it is in a worktree that
// [Repo.Worktree] made, some changes there could never reach the user, and others
// only if they are recorded. Anywhere else its methods do nothing.
type TaskDir struct {
	Root     string // with its symlinks resolved; paths start here
	Top      string // Top(Root)
	Original string // the same folder in the user's checkout, or ""
	// Environ is called only in a worktree, since it resolves every folder of PATH.
	Environ func() []string
}

// CheckChange refuses a change to the file at rel that the worktree's branch could not carry.
func (d TaskDir) CheckChange(ctx context.Context, rel string) error {
	if !d.inWorktree() {
		return nil
	}
	reason, err := d.whyNotCarried(ctx, rel)
	if reason != "" {
		return fmt.Errorf("%s, so this worktree's branch cannot carry a change to it; leave it, and say in your answer what should change there", reason)
	}
	return err
}

func (d TaskDir) whyNotCarried(ctx context.Context, rel string) (reason string, err error) {
	for dir := path.Dir(rel); dir != "."; dir = path.Dir(dir) {
		here := filepath.Join(d.Root, dir)
		if isCheckout(here) || !exists(here) && d.originalHas(path.Join(dir, ".git")) {
			return "it is in " + dir + ", a submodule or repository of its own", nil
		}
	}
	g, err := newRunner(ctx, d.Root, d.Environ())
	if err != nil {
		return "", err
	}
	_, filtered, err := g.splitFiltered(ctx, []Change{{Code: " M", Path: rel}}, g.filters.smudging)
	if err != nil {
		return "", err
	}
	if len(filtered) > 0 {
		return "it is stored through a git filter, which does not run here", nil
	}

	probe := "./" + rel
	if info, err := os.Lstat(filepath.Join(d.Root, rel)); err == nil && info.IsDir() {
		probe += "/file" // check-ignore fails only for what lies inside a submodule
	}
	err = g.run(ctx, "check-ignore", "--quiet", "--", probe)
	switch {
	case err == nil && d.originalHas(rel):
		return "git ignores it, and the user's checkout has a copy of its own", nil
	case err == nil, exitCode(err) == exitNo: // new and ignored, or not ignored
		return "", nil
	}
	index, _ := g.index(ctx) // without it, the first error stands
	if slices.ContainsFunc(submodules(index), func(dir string) bool { return within(dir, rel) }) {
		return "it belongs to a submodule", nil
	}
	return "", err
}

func (d TaskDir) originalHas(rel string) bool {
	return d.Original != "" && d.Original != d.Root && exists(filepath.Join(d.Original, rel))
}

// RecordWrite makes the file at rel part of the task's work, even if git ignores it.
func (d TaskDir) RecordWrite(rel string) error {
	if !d.inWorktree() {
		return nil
	}
	fromTop, err := filepath.Rel(d.Top, filepath.Join(d.Root, rel))
	if err != nil {
		return err
	}
	file, err := os.OpenFile(d.writtenPath(), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(filepath.ToSlash(fromTop) + "\x00")
	return errors.Join(err, file.Close())
}

// inWorktree reports whether Root's checkout is one of our worktrees.
func (d TaskDir) inWorktree() bool { return d.Top != "" && exists(d.writtenPath()) }

func (d TaskDir) writtenPath() string { return filepath.Join(filepath.Dir(d.Top), writtenFile) }
