package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/atomicfile"
	"mcp-agent-proxy/internal/proc"
	"mcp-agent-proxy/internal/task"
)

// The records that lie beside a worktree's checkout.
const (
	// readyFile appears once a task may work in the checkout, and goes once its
	// work is committed. A checkout without one holds nothing of value. Its
	// content is the fingerprint of each file that setup changed.
	readyFile = "mcp-agent-proxy-ready.json"
	// writtenFile lists what the file tools wrote, which is work even if git ignores it.
	writtenFile = "mcp-agent-proxy-written"
)

// A worktree is the place of one branch's checkout, which need not exist.
type worktree struct {
	*Repo
	branch string
	home   string // holds the checkout and its records
	top    string // the checkout, named like the user's, as some build tools expect
}

func (r *Repo) worktree(branch string) worktree {
	home := filepath.Join(r.dir, stampOf([]byte(r.common + "\x00" + branch))[:16])
	return worktree{r, branch, home, filepath.Join(home, filepath.Base(r.git.dir))}
}

func (w worktree) ref() string { return "refs/heads/" + w.branch }

func (w worktree) isReady() bool {
	_, readyErr := os.Stat(filepath.Join(w.home, readyFile))
	_, topErr := os.Stat(w.top)
	return !errors.Is(readyErr, fs.ErrNotExist) && !errors.Is(topErr, fs.ErrNotExist)
}

// Unfinished reports whether branch has a worktree that Finish has yet to commit, and where.
func (r *Repo) Unfinished(branch string) (checkout string, ok bool) {
	w := r.worktree(branch)
	return w.top, w.isReady()
}

// Worktree returns the workspace's counterpart in a checkout of branch, after
// running setup there. A new branch starts at from. Asked again, it returns the
// same checkout as it stands or, after Finish, a new one with the branch's work.
func (r *Repo) Worktree(ctx context.Context, branch, from string, setup []string) (root string, err error) {
	w := r.worktree(branch)
	root = filepath.Join(w.top, r.prefix)
	if w.isReady() {
		return root, nil
	}
	if err = w.add(ctx, from); err == nil {
		err = w.prepare(ctx, root, setup)
	}
	if err != nil {
		// No task has worked here. What this misses, the next attempt removes.
		tidy, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*stopGrace)
		defer cancel()
		if w.remove(tidy) == nil {
			_, _ = w.dropIfUnchanged(tidy, from)
		}
		return "", fmt.Errorf("make a worktree: %w", err)
	}
	return root, nil
}

// add checks the branch out, without its denied files.
func (w worktree) add(ctx context.Context, from string) error {
	if err := w.remove(ctx); err != nil {
		return err
	}
	tip, err := w.git.commit(ctx, w.ref())
	if err != nil {
		return err
	}
	args := []string{"worktree", "add", "--quiet", "--no-checkout", w.top, w.branch}
	if tip == "" {
		if from, err = w.git.mustCommit(ctx, from); err != nil {
			return err
		}
		args = []string{"worktree", "add", "--quiet", "--no-checkout", "--no-track", "-b", w.branch, w.top, from}
	}
	if err := os.MkdirAll(w.home, 0o700); err != nil {
		return err
	}
	if err := w.locked(ctx, func() error { return w.git.do(ctx, args...) }); err != nil {
		return err
	}

	g, err := w.git.at(ctx, w.top)
	if err != nil {
		return err
	}
	if err := g.do(ctx, "read-tree", "HEAD"); err != nil {
		return err
	}
	files, err := g.list(ctx, "ls-files", "-z")
	if err != nil {
		return err
	}
	var shared, denied []string
	for _, file := range files {
		if w.shares(file) {
			shared = append(shared, file)
		} else {
			denied = append(denied, file)
		}
	}
	// Marked so, their absence is no deletion to any git that runs here.
	if err := g.feed(denied).do(ctx, "update-index", "--skip-worktree", "-z", "--stdin"); err != nil {
		return err
	}
	return g.feed(shared).do(ctx, "checkout-index", "--index", "--force", "-z", "--stdin")
}

// prepare runs setup in root, and marks the checkout as ready.
func (w worktree) prepare(ctx context.Context, root string, setup []string) error {
	if err := os.MkdirAll(root, 0o777); err != nil { // git has no record of an empty workspace
		return err
	}
	bySetup := map[string]string{}
	if len(setup) > 0 {
		noHooks := map[string]string{"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.hooksPath", "GIT_CONFIG_VALUE_0": "/dev/null"}
		spec := proc.Spec{Command: setup[0], Args: setup[1:], Dir: root, Env: proc.Environ(w.workspace.Environ, false, nil, noHooks)}
		var out clippedOutput
		if err := execute(ctx, spec, "", &out, &out); err != nil {
			return fmt.Errorf("worktreeSetup (%s): %w\n%s", setup[0], err, strings.TrimSpace(out.String()))
		}
		g, err := w.git.at(ctx, w.top)
		if err != nil {
			return err
		}
		changes, err := g.changes(ctx, "")
		if err != nil {
			return err
		}
		for _, c := range changes {
			bySetup[c.path] = w.fingerprint(c.path)
		}
	}
	if err := os.WriteFile(filepath.Join(w.home, writtenFile), nil, 0o600); err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(w.home, readyFile), task.Encode(bySetup))
}

// fingerprint tells whether a file has been touched, without reading it: setup
// may leave a great many.
func (w worktree) fingerprint(path string) string {
	info, err := os.Lstat(filepath.Join(w.top, path))
	if err != nil {
		return absent
	}
	return fmt.Sprint(info.Size(), info.Mode(), info.ModTime().UnixNano())
}

// remove deletes the checkout and git's record of it. It does not prune, which
// would also forget the user's worktrees on a disk that is not mounted.
func (w worktree) remove(ctx context.Context) error {
	if err := os.Remove(filepath.Join(w.home, readyFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if os.RemoveAll(w.top) != nil { // package managers leave read-only folders
		_ = filepath.WalkDir(w.top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = os.Chmod(path, 0o700) // what still resists is reported below
			}
			return nil
		})
		if err := os.RemoveAll(w.top); err != nil {
			return err
		}
	}
	err := w.locked(ctx, func() error {
		list, err := w.git.run(ctx, "worktree", "list", "--porcelain")
		if err != nil || !slices.ContainsFunc(strings.Split(list, "\n"), func(line string) bool {
			return strings.HasPrefix(line, "worktree ") && strings.Contains(line, "/"+filepath.Base(w.home)+"/")
		}) {
			return err
		}
		return w.git.do(ctx, "worktree", "remove", "--force", "--force", w.top)
	})
	if err != nil {
		return err
	}
	return os.RemoveAll(w.home)
}

// dropIfUnchanged deletes the branch if its files are those of from, and
// reports whether there is now no such branch.
func (w worktree) dropIfUnchanged(ctx context.Context, from string) (bool, error) {
	tip, err := w.git.commit(ctx, w.ref())
	if err != nil || tip == "" {
		return err == nil, err
	}
	if same, err := w.sameFiles(ctx, tip, from); err != nil || !same {
		return false, err
	}
	// Unlike update-ref, this refuses a branch that the user has checked out.
	return true, w.locked(ctx, func() error { return w.git.do(ctx, "branch", "--quiet", "-D", w.branch) })
}
