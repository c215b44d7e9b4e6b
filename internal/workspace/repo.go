package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"mcp-agent-proxy/internal/task"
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
// run: HEAD plus the uncommitted files, other than ignored and denied ones and
// those whose filter is off. A denied file that HEAD tracks stays as it is in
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
			changes, err = r.git.withoutFiltered(ctx, changes)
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

// committable splits off the changes that no commit of ours may hold: denied
// files, and repositories of their own.
func (r *Repo) committable(all []change) (changes []change, others []string) {
	for _, c := range all {
		if strings.HasSuffix(c.path, "/") || !r.shares(c.path) {
			others = append(others, c.path)
		} else {
			changes = append(changes, c)
		}
	}
	return changes, others
}

// writeTree stores the tree of head ("" for none) with these changes of g's
// checkout made to it. It uses an index of its own.
func (r *Repo) writeTree(ctx context.Context, g git, head string, changes []change) (string, error) {
	temp, err := os.MkdirTemp(r.dir, "index-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(temp) }()
	g = g.withIndex(filepath.Join(temp, "index"))
	if head != "" {
		if err := g.do(ctx, "read-tree", head); err != nil {
			return "", err
		}
	}
	var gone, present []string
	for _, c := range changes {
		if c.gone() {
			gone = append(gone, c.path)
		} else {
			present = append(present, c.path)
		}
	}
	if err := g.feed(gone).do(ctx, "update-index", "--force-remove", "-z", "--stdin"); err != nil {
		return "", err
	}
	if err := g.feed(present).do(ctx, "update-index", "--add", "--remove", "--replace", "-z", "--stdin"); err != nil {
		return "", err
	}
	return g.run(ctx, "write-tree")
}

// commitTree commits a tree on top of parents, of which "" is none. If that
// would add nothing to a sole parent, it returns the parent.
func (r *Repo) commitTree(ctx context.Context, tree, message string, parents ...string) (string, error) {
	args := []string{"commit-tree", "--no-gpg-sign", tree}
	var distinct []string
	for _, parent := range parents {
		if parent != "" && !slices.Contains(distinct, parent) {
			distinct, args = append(distinct, parent), append(args, "-p", parent)
		}
	}
	if len(distinct) == 1 {
		if same, err := r.sameFiles(ctx, tree, distinct[0]); err != nil || same {
			return distinct[0], err
		}
	}
	g := r.git
	g.input = strings.ReplaceAll(message, "\x00", "") + "\n"
	return g.run(ctx, args...)
}

func (r *Repo) sameFiles(ctx context.Context, a, b string) (bool, error) {
	out, err := r.git.run(ctx, "rev-parse", a+"^{tree}", b+"^{tree}")
	treeA, treeB, _ := strings.Cut(out, "\n")
	return treeA == treeB, err
}

// describe reports on a branch as against the snapshot.
func (r *Repo) describe(ctx context.Context, branch, snapshot, label string) (*task.Branch, error) {
	stat, err := r.git.run(ctx, "diff-tree", "-r", "--find-renames", "--stat=100", "--stat-graph-width=10", "--stat-count=20", snapshot, "refs/heads/"+branch, "--")
	if err != nil {
		return nil, err
	}
	b := &task.Branch{Label: label, Name: branch, Diffstat: stat}
	if stat != "" {
		b.Apply = r.applyCommand(snapshot, branch)
	}
	return b, nil
}

// applyCommand is not a merge or a cherry-pick: those refuse a checkout with
// uncommitted changes to the same files, and a merge would commit the snapshot.
func (r *Repo) applyCommand(from, branch string) string {
	git := "git -C " + shellWord(r.git.dir)
	return fmt.Sprintf("%s diff-tree -p --binary %s %s -- | %s apply --whitespace=nowarn", git, from, shellWord(branch), git)
}

// Tip returns a branch's commit, or "" if it cannot be found.
func (r *Repo) Tip(ctx context.Context, branch string) string {
	commit, _ := r.git.commit(ctx, "refs/heads/"+branch)
	return commit
}

// ApplySince returns the command that applies what a branch has gained since it was at tip, if anything.
func (r *Repo) ApplySince(ctx context.Context, branch, tip string) string {
	if same, err := r.sameFiles(ctx, tip, "refs/heads/"+branch); same || err != nil {
		return ""
	}
	return r.applyCommand(tip, branch)
}

// shellWord quotes s for the user's shell, if it needs that.
func shellWord(s string) string {
	switch {
	case strings.Trim(s, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./") == "":
		return s
	case runtime.GOOS == "windows":
		return `"` + s + `"`
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
