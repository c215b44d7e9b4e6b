package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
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

// workers is how many files one task writes or deletes at once. Many tasks may be at work.
var workers = min(runtime.NumCPU(), 4)

// A worktree is the place of one branch's checkout, which need not exist.
type worktree struct {
	branch string
	home   string // holds the checkout and its records
	top    string // the checkout, named like the user's, as some build tools expect
}

func (r *Repo) worktreeOf(branch string) worktree {
	return r.worktreeAt(branch, filepath.Join(r.worktreesDir, hashName(r.commonDir + "\x00" + branch)[:16]))
}

func (r *Repo) worktreeAt(branch, home string) worktree {
	return worktree{branch, home, filepath.Join(home, filepath.Base(r.git.dir))}
}

func (w worktree) isReady() bool {
	_, readyErr := os.Stat(filepath.Join(w.home, readyFile))
	_, topErr := os.Stat(w.top)
	return !errors.Is(readyErr, fs.ErrNotExist) && !errors.Is(topErr, fs.ErrNotExist)
}

// markReady writes the worktree's records.
func (w worktree) markReady(bySetup []Change) error {
	fingerprints := map[string]string{}
	for _, c := range bySetup {
		fingerprints[c.Path] = w.fingerprint(c.Path)
	}
	if err := os.WriteFile(filepath.Join(w.home, writtenFile), nil, 0o600); err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(w.home, readyFile), task.Encode(fingerprints))
}

// fingerprint tells whether a file has been touched, without reading it: setup
// may leave a great many.
func (w worktree) fingerprint(path string) string {
	info, err := os.Lstat(filepath.Join(w.top, path))
	if err != nil {
		return "absent"
	}
	return fmt.Sprint(info.Size(), info.Mode(), info.ModTime().UnixNano())
}

// written lists what the file tools have written.
func (w worktree) written() ([]string, error) {
	list, err := os.ReadFile(filepath.Join(w.home, writtenFile))
	return splitFields(string(list)), err
}

// Unfinished reports whether branch has a worktree that Finish has yet to commit, and where.
func (r *Repo) Unfinished(branch string) (checkout string, ok bool) {
	w := r.worktreeOf(branch)
	return w.top, w.isReady()
}

// Worktree returns the workspace's counterpart in a checkout of branch, after
// running setup there. A new branch starts at from. Asked again, it returns the
// same checkout as it stands or, after Finish, a new one with the branch's work.
func (r *Repo) Worktree(ctx context.Context, branch, from string, setup []string) (root string, err error) {
	w := r.worktreeOf(branch)
	root = filepath.Join(w.top, r.prefix)
	if w.isReady() {
		return root, RestoreLink(w.top)
	}
	if err := r.create(ctx, w, from, setup); err != nil {
		// No task has worked here. What this misses, the next attempt removes.
		tidy, cancel := tidyContext(ctx)
		defer cancel()
		if r.remove(tidy, w) == nil {
			_, _ = r.dropIfUnchanged(tidy, branch, from)
		}
		return "", fmt.Errorf("make a worktree: %w", err)
	}
	return root, nil
}

// tidyContext gives a moment to undo work that ctx may have cut short.
func tidyContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 2*proc.RunGrace)
}

func (r *Repo) create(ctx context.Context, w worktree, from string, setup []string) error {
	tip, err := r.git.findCommit(ctx, branchRef(w.branch))
	if err != nil {
		return err
	}
	if tip != "" || exists(w.home) { // an earlier attempt may have left a part of it
		if err := r.remove(ctx, w); err != nil {
			return err
		}
	}
	if err := r.register(ctx, w, tip, from); err != nil {
		return err
	}
	if err := r.checkOut(ctx, w); err != nil {
		return err
	}
	bySetup, err := r.runSetup(ctx, w, setup)
	if err != nil {
		return err
	}
	return w.markReady(bySetup)
}

// register adds an empty worktree to the repository, and its branch if that has no tip yet.
func (r *Repo) register(ctx context.Context, w worktree, tip, from string) error {
	args := []string{"worktree", "add", "--quiet", "--no-checkout"}
	if tip != "" {
		args = append(args, w.top, w.branch)
	} else {
		start, err := r.git.requireCommit(ctx, from)
		if err != nil {
			return err
		}
		args = append(args, "--no-track", "-b", w.branch, w.top, start)
	}
	if err := os.MkdirAll(w.home, 0o700); err != nil {
		return err
	}
	return r.locked(ctx, func() error { return r.git.run(ctx, args...) })
}

// checkOut puts the branch's files on the disk, other than the denied ones.
func (r *Repo) checkOut(ctx context.Context, w worktree) error {
	g, err := r.git.withDir(ctx, w.top)
	if err != nil {
		return err
	}
	files, err := g.fields(ctx, "ls-tree", "-r", "-z", "--name-only", "HEAD")
	if err != nil {
		return err
	}
	if denied := slices.DeleteFunc(files, r.canRead); len(denied) > 0 {
		if err := g.run(ctx, "read-tree", "HEAD"); err != nil {
			return err
		}
		// With this mark, no git that runs here takes a missing file for a deleted one.
		if err := g.withPaths(denied).run(ctx, "update-index", "--skip-worktree", "-z", "--stdin"); err != nil {
			return err
		}
	}
	g = g.withSetting("checkout.workers=" + strconv.Itoa(workers))
	// In a partial clone this fetches the missing files at once, where checkout-index would one by one.
	if err := g.run(ctx, "read-tree", "--reset", "-u", "HEAD"); err != nil {
		return err
	}
	return os.MkdirAll(filepath.Join(w.top, r.prefix), 0o777) // git has no record of an empty workspace
}

// runSetup runs the user's worktreeSetup, if there is one, and returns what it changed.
func (r *Repo) runSetup(ctx context.Context, w worktree, setup []string) ([]Change, error) {
	if len(setup) == 0 {
		return nil, nil
	}
	noHooks := map[string]string{"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.hooksPath", "GIT_CONFIG_VALUE_0": "/dev/null"}
	spec := proc.Spec{Command: setup[0], Args: setup[1:], Dir: filepath.Join(w.top, r.prefix), Env: proc.Environ(r.environ, false, nil, noHooks)}
	var out proc.Excerpt
	if err := proc.Run(ctx, spec, "", &out, &out); err != nil {
		return nil, fmt.Errorf("worktreeSetup (%s): %w\n%s", setup[0], err, strings.TrimSpace(out.String()))
	}
	g, err := r.git.withDir(ctx, w.top)
	if err != nil {
		return nil, err
	}
	return g.changes(ctx, "")
}

// dropIfUnchanged deletes the branch if its files are those of from, and
// reports whether there is now no such branch.
func (r *Repo) dropIfUnchanged(ctx context.Context, branch, from string) (bool, error) {
	trees, err := r.git.findObjects(ctx, branchRef(branch)+"^{tree}", from+"^{tree}")
	if err != nil {
		return false, err
	}
	if trees[0] == "" {
		return true, nil
	}
	if trees[0] != trees[1] {
		return false, nil
	}
	// Unlike update-ref, this refuses a branch that the user has checked out.
	return true, r.locked(ctx, func() error { return r.git.run(ctx, "branch", "--quiet", "-D", branch) })
}
