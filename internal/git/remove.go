package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"mcp-agent-proxy/internal/symlink"
)

// remove deletes the checkout and git's record of it. It does not prune, which
// would also forget the user's worktrees on a disk that is not mounted.
func (r *Repo) remove(ctx context.Context, w worktree) error {
	if err := w.removeFiles(); err != nil {
		return err
	}
	err := r.locked(ctx, func() error {
		removeErr := r.git.run(ctx, "worktree", "remove", "--force", "--force", w.top)
		if removeErr == nil {
			return nil
		}
		list, err := r.git.text(ctx, "worktree", "list", "--porcelain")
		if strings.Contains(list, "/"+filepath.Base(w.home)+"/") {
			return removeErr
		}
		return err // git had no record of it
	})
	if err != nil {
		return err
	}
	return os.RemoveAll(w.home)
}

// removeFiles deletes the checkout, but not git's record of it.
func (w worktree) removeFiles() error {
	if err := os.Remove(filepath.Join(w.home, readyFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	emptyInParallel(w.top)
	if os.RemoveAll(w.top) == nil {
		return nil
	}
	// Package managers leave read-only folders.
	_ = filepath.WalkDir(w.top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // what still resists is reported below
		}
		return nil
	})
	return os.RemoveAll(w.top)
}

// emptyInParallel deletes what it can of the folders two levels below dir, where most of a project's files are.
func emptyInParallel(dir string) {
	if !symlink.IsReal(dir) {
		return
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return
	}
	defer root.Close()
	var group errgroup.Group
	group.SetLimit(workers)
	children, _ := fs.ReadDir(root.FS(), ".")
	for _, child := range children {
		if !child.IsDir() {
			continue
		}
		grandchildren, _ := fs.ReadDir(root.FS(), child.Name())
		for _, grandchild := range grandchildren {
			if grandchild.IsDir() {
				group.Go(func() error { return root.RemoveAll(filepath.Join(child.Name(), grandchild.Name())) })
			}
		}
	}
	_ = group.Wait() // the caller removes the rest, and reports what resists
}
