package workspace

import (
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
// It needs no checkout, and may be called again.
func (r *Repo) Merge(ctx context.Context, branch, snapshot string, branches []task.Branch) (*task.Branch, []Conflict, error) {
	merged, conflicts := snapshot, []Conflict{}
	for _, b := range branches {
		next, files, err := r.mergeOne(ctx, merged, b)
		switch {
		case err != nil:
			return nil, nil, fmt.Errorf("merge %s: %w", b.Name, err)
		case next == "":
			conflicts = append(conflicts, Conflict{b.Label, b.Name, files})
		default:
			merged = next
		}
	}
	if same, err := r.sameFiles(ctx, merged, snapshot); err != nil || same {
		return nil, conflicts, err
	}
	if err := r.advance(ctx, branch, merged); err != nil {
		return nil, nil, err
	}
	b, err := r.describe(ctx, branch, snapshot, "merge")
	if err == nil {
		err = r.noteStrays(ctx, b, snapshot, "run")
	}
	return b, conflicts, err
}

// mergeOne returns the commit that merges b into ours, or "" and the files in conflict.
func (r *Repo) mergeOne(ctx context.Context, ours string, b task.Branch) (commit string, conflicts []string, err error) {
	theirs, err := r.git.mustCommit(ctx, "refs/heads/"+b.Name)
	if err != nil {
		return "", nil, fmt.Errorf("%w; if the branch was deleted, restore it, or start a new run", err)
	}
	out, err := r.git.list(ctx, "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs)
	switch code := exitCode(err); {
	case code == 1 && len(out) > 0:
		return "", out[1:], nil
	case code == 129: // a usage error
		return "", nil, errors.New("merging needs git 2.38 or newer; update git, or apply the branches one by one")
	case err != nil:
		return "", nil, err
	}
	commit, err = r.commitTree(ctx, out[0], "Merge "+b.Name, ours, theirs)
	return commit, nil, err
}

// advance gives branch the files of commit, and keeps whatever it held before
// in its history.
func (r *Repo) advance(ctx context.Context, branch, commit string) error {
	ref := "refs/heads/" + branch
	tip, err := r.git.commit(ctx, ref)
	if err != nil {
		return err
	}
	if tip != "" {
		if same, err := r.sameFiles(ctx, tip, commit); err != nil || same {
			return err
		}
		if commit, err = r.commitTree(ctx, commit+"^{tree}", "Merge again", tip, commit); err != nil {
			return err
		}
	}
	// Unlike update-ref, this refuses a branch that the user has checked out.
	return r.locked(ctx, func() error { return r.git.do(ctx, "branch", "--force", "--no-track", branch, commit) })
}
