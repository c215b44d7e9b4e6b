package git

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"mcp-agent-proxy/internal/symlink"
)

// A Preview shows the user's files as they would be with a branch's changes merged in. It must be closed.
type Preview struct {
	// Conflicts are the files that cannot be merged. If there are any, the other fields are empty.
	Conflicts []string
	// Paths are the files that would change. Like Conflicts, they start at the workspace.
	Paths []string
	// Before and After are counterparts of the workspace, which hold those files as git would check them out.
	Before, After string

	temp string
}

// Close removes Before and After.
func (p *Preview) Close() error { return os.RemoveAll(p.temp) }

// Preview merges the changes from base to tip with the checkout as it stands, uncommitted
// edits included, for the top-level run runID. It changes no file, index or ref of the user's.
func (r *Repo) Preview(ctx context.Context, runID, base, tip string) (*Preview, error) {
	touched, err := r.filePairs(ctx, base, tip)
	if err != nil {
		return nil, err
	}
	var onDisk []Change // ignored and hidden files too, which a snapshot leaves out
	for _, p := range touched {
		if !r.canRead(p.fromTop) || p.Before.mode == submoduleMode || p.After.mode == submoduleMode {
			return nil, fmt.Errorf("the branch changes %s, which is a denied path or a submodule; review it, and apply it with git", p.Path)
		}
		abs := filepath.Join(r.git.dir, p.fromTop)
		if info, err := os.Lstat(abs); err == nil && !info.IsDir() && symlink.IsReal(filepath.Dir(abs)) {
			onDisk = append(onDisk, Change{Code: Untracked, Path: p.fromTop})
		}
	}
	ours, _, err := r.checkoutTree(ctx, onDisk)
	if err != nil {
		return nil, err
	}
	merged, conflicts, err := r.mergeOn(ctx, base, ours, tip+"^{tree}")
	if err != nil {
		return nil, err
	}
	if merged == "" {
		for i, path := range conflicts {
			conflicts[i] = r.fromWorkspace(path)
		}
		return &Preview{Conflicts: conflicts}, nil
	}
	pairs, err := r.filePairs(ctx, ours, merged)
	if err != nil {
		return nil, err
	}
	return r.checkOutPairs(ctx, runID, pairs)
}

// mergeOn merges two trees as if both had grown from base. Before 2.40, git can only find a base by itself.
func (r *Repo) mergeOn(ctx context.Context, base, ours, theirs string) (tree string, conflicts []string, err error) {
	ours, err = r.git.commitTree(ctx, ours, "The checkout", base)
	if err != nil {
		return "", nil, err
	}
	theirs, err = r.git.commitTree(ctx, theirs, "The branch", base)
	if err != nil {
		return "", nil, err
	}
	return r.git.mergeTree(ctx, ours, theirs)
}

func (r *Repo) checkOutPairs(ctx context.Context, runID string, pairs []FilePair) (*Preview, error) {
	temp, err := os.MkdirTemp(r.worktreesDir, scratchPrefix(runID))
	if err != nil {
		return nil, err
	}
	p := &Preview{Before: filepath.Join(temp, "before", r.prefix), After: filepath.Join(temp, "after", r.prefix), temp: temp}
	sides := map[string][]string{}
	for _, pair := range pairs {
		p.Paths = append(p.Paths, pair.Path)
		for side, file := range map[string]File{"before": pair.Before, "after": pair.After} {
			if file.Exists() {
				sides[side] = append(sides[side], file.mode+" "+file.id+"\t"+pair.fromTop)
			}
		}
	}
	for side, entries := range sides {
		g := r.git.withIndex(filepath.Join(temp, side+".index"))
		err := g.withPaths(entries).run(ctx, "update-index", "-z", "--index-info")
		if err == nil {
			err = g.run(ctx, "checkout-index", "--all", "--prefix="+filepath.ToSlash(filepath.Join(temp, side))+"/")
		}
		if err != nil {
			_ = p.Close() // what this misses, RemoveScratches finds
			return nil, err
		}
	}
	return p, nil
}
