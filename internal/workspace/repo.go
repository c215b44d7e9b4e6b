package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// A Repo is the git repository around a workspace. It keeps no state of its
// own, so any number of them, in any number of processes, may work at once.
type Repo struct {
	git       git    // at the top of the user's checkout
	prefix    string // from there to the workspace: "" or a path that ends in a slash
	workspace *view  // judges paths; its root is not open
	dir       string // holds worktrees and locks
	common    string // the git folder that all the worktrees share
}

// OpenRepo finds the repository of the workspace f, which may be a subfolder of
// its checkout. What f may not read stays out of snapshots and worktrees.
func OpenRepo(ctx context.Context, f Folder, worktreesDir string) (*Repo, error) {
	v, err := f.open()
	if err != nil {
		return nil, err
	}
	v.close()
	var top, prefix string
	g, err := openGit(ctx, v.dir, f.Environ)
	if err == nil {
		top, prefix, err = g.locate(ctx)
	}
	if errors.Is(err, ErrNoRepository) {
		err = fmt.Errorf("%w; run git init in it", err)
	}
	if err != nil {
		return nil, fmt.Errorf("a worktree needs git: %w", err)
	}
	g.dir = filepath.FromSlash(top)
	r := &Repo{git: g, prefix: prefix, workspace: v, dir: realPath(worktreesDir)}
	if prefix != "" {
		// Such a repository is not the project's: it may hold a home's dotfiles.
		ignored := g.do(ctx, "check-ignore", "--quiet", "--", v.dir) == nil
		if ignored || slices.Contains(f.Environ, "HOME="+r.git.dir) {
			return nil, fmt.Errorf("a worktree needs git: the workspace is not part of the git repository in %s; run git init in it", r.git.dir)
		}
	}
	if r.common, err = r.git.run(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir"); err != nil {
		return nil, err
	}
	return r, os.MkdirAll(r.dir, 0o700)
}

// shares reports whether tasks may have the file at a path from the checkout's
// top. Outside the workspace, its rules apply as if it began at the top.
func (r *Repo) shares(path string) bool {
	abs := filepath.Join(r.git.dir, path)
	if _, ours := inside(r.dir, abs); ours {
		return false
	}
	if rel, ok := strings.CutPrefix(path, r.prefix); ok {
		return r.workspace.canRead(rel)
	}
	return r.workspace.Rights.CanRead(path) && !r.workspace.isProtected(abs)
}

// locked runs do while no other Repo of this repository does. Git itself trips
// over a worktree that another git is halfway through adding.
func (r *Repo) locked(ctx context.Context, do func() error) error {
	lock := flock.New(filepath.Join(r.dir, stampOf([]byte(r.common))+".lock"))
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return fmt.Errorf("lock the repository: %w", err)
	}
	defer func() { _ = lock.Unlock() }() // at worst it ends with this process
	return do()
}

func snapshotRef(runID string) string { return "refs/mcp-agent-proxy/snapshots/" + runID }

// Snapshot returns a commit of the checkout as it was when first asked for this
// run: HEAD plus the uncommitted files, other than ignored, denied and hidden ones
// and those whose filter is off. A denied file that HEAD tracks stays as it is in
// HEAD, so that no branch deletes it, and Worktree leaves it off the disk.
func (r *Repo) Snapshot(ctx context.Context, runID string) (commit string, err error) {
	err = r.locked(ctx, func() error {
		if commit, err = r.git.commit(ctx, snapshotRef(runID)); err != nil || commit != "" {
			return err
		}
		head, err := r.git.commit(ctx, "HEAD")
		if err != nil {
			return err
		}
		changes, err := r.git.changes(ctx, "")
		if err == nil {
			// People hide an edit so that it is never committed: it is often a password.
			changes, _, err = r.git.splitFiltered(ctx, slices.DeleteFunc(changes, change.hidden), r.git.filtersOff)
		}
		if err != nil {
			return err
		}
		changes, _ = r.committable(changes)
		tree, err := r.writeTree(ctx, r.git, head, changes)
		if err != nil {
			return err
		}
		if commit, err = r.commitTree(ctx, tree, "Snapshot of uncommitted changes", head); err != nil {
			return err
		}
		return r.git.do(ctx, "update-ref", snapshotRef(runID), commit, "")
	})
	if err != nil {
		return "", fmt.Errorf("take a snapshot of the checkout: %w", err)
	}
	return commit, nil
}

// Forget drops the snapshots of runs. Their branches stay, and keep what they need of them.
func (r *Repo) Forget(ctx context.Context, runIDs ...string) error {
	refs, err := r.git.run(ctx, "for-each-ref", "--format=%(refname)", snapshotRef(""))
	for _, ref := range strings.Fields(refs) {
		if err == nil && slices.Contains(runIDs, strings.TrimPrefix(ref, snapshotRef(""))) {
			err = r.git.do(ctx, "update-ref", "-d", ref)
		}
	}
	return err
}
