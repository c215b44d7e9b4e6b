package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"mcp-agent-proxy/internal/task"
)

// A Conflict is a branch that a merge had to leave out.
type Conflict struct {
	Label  string   `json:"label"`
	Branch string   `json:"branch"`
	Files  []string `json:"files"`
}

// Merge combines branches, in order, into branch. One that conflicts with those
// before it is left out whole, so the result never holds conflict markers. If
// the result has no changes, there is no branch, and Merge returns nil for it.
// It needs no checkout, and may be called again. Branches that have all grown
// from one other commit are merged on that, and not on the snapshot.
func (r *Repo) Merge(ctx context.Context, branch, snapshot string, branches []task.Branch) (*task.Branch, []Conflict, error) {
	base := sharedBase(branches)
	snapshot = cmp.Or(base, snapshot)
	merged := snapshot
	conflicts := []Conflict{}
	var included []string
	for _, b := range branches {
		next, files, err := mergeBranch(ctx, r.git, merged, b.Name)
		switch {
		case err != nil:
			return nil, nil, fmt.Errorf("merge %s: %w", b.Name, err)
		case next == "":
			conflicts = append(conflicts, Conflict{b.Label, b.Name, files})
		default:
			merged = next
			included = append(included, b.Name)
		}
	}
	unchanged, err := r.git.sameFiles(ctx, merged, snapshot)
	if err != nil || unchanged {
		return nil, conflicts, err
	}
	if err := r.advance(ctx, branch, merged); err != nil {
		return nil, nil, err
	}
	b, err := r.describe(ctx, branch, snapshot, snapshot, "merge", "run")
	if err != nil {
		return nil, nil, err
	}
	b.Base, b.From = base, included
	return b, conflicts, nil
}

// sharedBase returns the Base that all branches have, or "".
func sharedBase(branches []task.Branch) (base string) {
	for _, b := range branches {
		if b.Base != branches[0].Base {
			return ""
		}
		base = b.Base
	}
	return base
}

// mergeBranch returns the commit that merges branch into ours, or "" and the files in conflict.
func mergeBranch(ctx context.Context, g runner, ours, branch string) (commit string, conflicts []string, err error) {
	theirs, err := g.requireCommit(ctx, branchRef(branch))
	if err != nil {
		return "", nil, fmt.Errorf("%w; if the branch was deleted, restore it, or start a new run", err)
	}
	tree, conflicts, err := g.mergeTree(ctx, ours, theirs)
	if tree == "" {
		return "", conflicts, err
	}
	commit, err = g.commitTree(ctx, tree, "Merge "+branch, ours, theirs)
	return commit, nil, err
}

// mergeTree returns the tree that merges two commits, or "" and the files in conflict.
func (g runner) mergeTree(ctx context.Context, ours, theirs string) (tree string, conflicts []string, err error) {
	// It prints the tree, and then any files in conflict.
	out, err := g.fields(ctx, "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs)
	switch {
	case exitCode(err) == exitNo && len(out) > 0:
		return "", out[1:], nil
	case exitCode(err) == exitUsage:
		return "", nil, errors.New("merging needs git 2.38 or newer; update git, or run the apply command of each branch, which --json shows")
	case err != nil:
		return "", nil, err
	}
	return out[0], nil, nil
}

// advance gives branch the files of commit, and keeps whatever it held before
// in its history.
func (r *Repo) advance(ctx context.Context, branch, commit string) error {
	tip, err := r.git.findCommit(ctx, branchRef(branch))
	if err != nil {
		return err
	}
	if tip != "" {
		same, err := r.git.sameFiles(ctx, tip, commit)
		if err != nil || same {
			return err
		}
		commit, err = r.git.commitTree(ctx, commit+"^{tree}", "Merge again", tip, commit)
		if err != nil {
			return err
		}
	}
	// Unlike update-ref, this refuses a branch that the user has checked out.
	return r.locked(ctx, func() error { return r.git.run(ctx, "branch", "--force", "--no-track", branch, commit) })
}
