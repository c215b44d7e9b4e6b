package workspace

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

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
	w := r.worktree(branch)
	var left []string
	if w.isReady() {
		var err error
		if left, err = w.commit(ctx, cmp.Or(label, "Changes by an agent")); err != nil {
			return nil, fmt.Errorf("commit the task's work, which is kept in %s: %w", w.top, err)
		}
	}
	// Whatever cannot be removed now is only clutter, and must not hide the branch.
	if len(left) == 0 && w.remove(ctx) == nil {
		if dropped, err := w.dropIfUnchanged(ctx, from); dropped || err != nil {
			return nil, err
		}
	}
	b, err := r.describe(ctx, branch, snapshot, label)
	if err != nil {
		return nil, fmt.Errorf("describe the task's work, which is on the branch %s: %w", branch, err)
	}
	if err := r.noteStrays(ctx, b, from, "task"); err != nil {
		return nil, fmt.Errorf("list the task's work, which is on the branch %s: %w", branch, err)
	}
	if len(left) > 0 {
		b.Diffstat = withNote(b.Diffstat, "could not be committed, so kept in %s: %s", w.top, firstOf(left))
	}
	return b, nil
}

// commit puts the checkout's changes on the branch, and returns the paths of
// those that it could not.
func (w worktree) commit(ctx context.Context, message string) (left []string, err error) {
	g, err := w.git.at(ctx, w.top)
	if err != nil {
		return nil, err
	}
	changes, err := w.work(ctx, g)
	if err != nil {
		return nil, err
	}
	changes, left = w.committable(changes)
	// Applying the branch would decode these, although they were never encoded.
	changes, unencoded, err := g.splitFiltered(ctx, changes, g.decoders)
	if err != nil {
		return nil, err
	}
	left = append(left, unencoded...)
	index, err := g.index(ctx)
	if err != nil {
		return nil, err
	}
	for _, e := range slices.DeleteFunc(index, func(e indexEntry) bool { return !e.submodule }) {
		sub, dir := e.path, filepath.Join(w.top, e.path)
		// Its files are not this repository's to commit, and commits made in it
		// are stored with the worktree.
		inSub := func(c change) bool { return c.path == sub || strings.HasPrefix(c.path, sub+"/") }
		entries, _ := os.ReadDir(dir) // a deleted one has none
		if len(entries) > 0 && (!isCheckout(dir) || slices.ContainsFunc(changes, inSub)) {
			changes, left = slices.DeleteFunc(changes, inSub), append(left, sub+"/")
		}
	}

	// An external agent may have made commits of its own, even on another branch.
	head, err := g.commit(ctx, "HEAD")
	if err != nil {
		return nil, err
	}
	tip, err := g.commit(ctx, w.ref())
	if err != nil {
		return nil, err
	}
	tree, err := w.writeTree(ctx, g, head, changes)
	if err != nil {
		return nil, err
	}
	commit, err := w.commitTree(ctx, tree, message, tip, head)
	if err != nil {
		return nil, err
	}
	if err := g.do(ctx, "update-ref", w.ref(), commit, tip); err != nil {
		return nil, err
	}
	if len(left) > 0 { // the checkout stays, so its index should follow
		err = g.do(ctx, "read-tree", "--reset", "HEAD")
	}
	return left, err
}

// work lists the task's changes: those that git sees, less what setup did, plus
// what the file tools wrote.
func (w worktree) work(ctx context.Context, g git) ([]change, error) {
	changes, err := g.changes(ctx, "")
	if err != nil {
		return nil, err
	}
	var bySetup map[string]string
	record, err := os.ReadFile(filepath.Join(w.home, readyFile))
	if err == nil {
		err = json.Unmarshal(record, &bySetup)
	}
	if err != nil {
		return nil, err
	}
	changes = slices.DeleteFunc(changes, func(c change) bool { return bySetup[c.path] == w.fingerprint(c.path) })

	written, err := os.ReadFile(filepath.Join(w.home, writtenFile))
	for path := range strings.SplitSeq(string(written), "\x00") {
		abs := filepath.Join(w.top, path)
		if info, err := os.Lstat(abs); err == nil && info.Mode().IsRegular() && realPath(abs) == abs {
			changes = append(changes, change{"??", path})
		}
	}
	return changes, err
}
