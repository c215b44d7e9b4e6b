package git

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"mcp-agent-proxy/internal/symlink"
	"mcp-agent-proxy/internal/task"
)

// Finish commits a task's work to its branch, and removes the worktree. If
// nothing differs from from, it removes the branch too and returns nil. It may
// be called again. ctx must be live even if the task was cancelled.
//
// No work is discarded. On an error the worktree stays, and the error says
// where. It also stays if it holds changes that cannot be committed, such as a
// new denied file; the diffstat then says so.
func (r *Repo) Finish(ctx context.Context, branch, from, snapshot, label string) (*task.Branch, error) {
	w := r.worktreeOf(branch)
	var uncommitted []string
	if w.isReady() {
		var err error
		uncommitted, err = r.commitWork(ctx, w, cmp.Or(label, "Changes by an agent"))
		if err != nil {
			return nil, fmt.Errorf("commit the task's work, which is kept in %s: %w", w.top, err)
		}
	}
	// Whatever cannot be removed now is only clutter, and must not hide the branch.
	if len(uncommitted) == 0 && r.remove(ctx, w) == nil {
		dropped, err := r.dropIfUnchanged(ctx, branch, from)
		if dropped || err != nil {
			return nil, err
		}
	}
	b, err := r.describe(ctx, branch, snapshot, from, label, "task")
	if err != nil {
		return nil, fmt.Errorf("describe the task's work, which is on the branch %s: %w", branch, err)
	}
	notePaths(b, "could not be committed, so kept in "+w.top, uncommitted)
	return b, nil
}

// commitWork puts the checkout's changes on the branch, and returns the paths of
// those that it could not.
func (r *Repo) commitWork(ctx context.Context, w worktree, message string) (uncommitted []string, err error) {
	if err := RestoreLink(w.top); err != nil {
		return nil, err
	}
	g, err := r.git.withDir(ctx, w.top)
	if err != nil {
		return nil, err
	}
	changes, index, err := g.changesAndIndex(ctx, "")
	if err != nil {
		return nil, err
	}
	changes, err = w.work(changes)
	if err != nil {
		return nil, err
	}
	changes, denied := r.splitCommittable(changes)
	// Applying the branch would decode these, although they were never encoded.
	changes, filtered, err := g.splitFiltered(ctx, changes, g.filters.smudging)
	if err != nil {
		return nil, err
	}
	changes, inSubmodules := w.splitSubmodules(changes, submodules(index))
	uncommitted = slices.Concat(denied, filtered, inSubmodules)

	// An external agent may have made commits of its own, even on another branch.
	commits, err := g.findObjects(ctx, "HEAD^{commit}", branchRef(w.branch)+"^{commit}")
	if err != nil {
		return nil, err
	}
	head, tip := commits[0], commits[1]
	tree, err := g.writeTree(ctx, r.worktreesDir, head, changes)
	if err != nil {
		return nil, err
	}
	commit, err := r.git.commitTree(ctx, tree, message, tip, head)
	if err != nil {
		return nil, err
	}
	if err := g.run(ctx, "update-ref", branchRef(w.branch), commit, tip); err != nil {
		return nil, err
	}
	if len(uncommitted) > 0 { // the checkout stays, so its index should follow
		err = g.run(ctx, "read-tree", "--reset", "HEAD")
	}
	return uncommitted, err
}

// splitSubmodules sets apart the submodules that hold work. Their files are not this
// repository's to commit, and commits made in them are stored with the worktree.
func (w worktree) splitSubmodules(changes []Change, submodules []string) (rest []Change, withWork []string) {
	for _, submodule := range submodules {
		dir := filepath.Join(w.top, submodule)
		inSubmodule := func(c Change) bool { return within(submodule, c.Path) }
		entries, _ := os.ReadDir(dir) // a deleted one has none
		if len(entries) > 0 && (!isCheckout(dir) || slices.ContainsFunc(changes, inSubmodule)) {
			changes = slices.DeleteFunc(changes, inSubmodule)
			withWork = append(withWork, submodule+"/")
		}
	}
	return changes, withWork
}

// work lists the task's changes: those that git sees, less what setup did, plus
// what the file tools wrote.
func (w worktree) work(changes []Change) ([]Change, error) {
	record, err := os.ReadFile(filepath.Join(w.home, readyFile))
	if err != nil {
		return nil, err
	}
	var bySetup map[string]string
	if err := json.Unmarshal(record, &bySetup); err != nil {
		return nil, err
	}
	changes = slices.DeleteFunc(changes, func(c Change) bool { return bySetup[c.Path] == w.fingerprint(c.Path) })

	written, err := w.written()
	if err != nil {
		return nil, err
	}
	for _, path := range written {
		abs := filepath.Join(w.top, path)
		info, err := os.Lstat(abs)
		if err == nil && info.Mode().IsRegular() && symlink.IsReal(abs) {
			changes = append(changes, Change{Code: Untracked, Path: path})
		}
	}
	return changes, nil
}
