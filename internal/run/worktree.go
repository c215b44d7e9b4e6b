package run

import (
	"context"
	"fmt"
	"time"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/workspace"
)

// commitTimeout bounds committing a worktree, which goes on after a run is cancelled.
const commitTimeout = 5 * time.Minute

// repo opens the workspace's repository, and the snapshot that all of a tree's worktrees start from.
func (d *driver) repo(ctx context.Context) (repo *workspace.Repo, snapshot string, err error) {
	if repo, err = workspace.OpenRepo(ctx, d.folder(d.config.Load(), d.spec, d.spec.Workspace), d.spec.Worktrees); err == nil {
		snapshot, err = repo.Snapshot(ctx, d.row.Lineage.Root())
	}
	return repo, snapshot, err
}

// inWorktree drives an agent in its worktree, and commits what it leaves there.
func (d *driver) inWorktree(ctx context.Context) *result {
	t := d.spec.Tree
	repo, snapshot, err := d.repo(ctx)
	if err != nil {
		return failed(err)
	}
	from := snapshot
	if t.Base != "" {
		from = "refs/heads/" + t.Base
	}
	root, err := repo.Worktree(ctx, t.Branch, from, d.config.Load().WorktreeSetup)
	if err != nil {
		return failed(err)
	}
	if d.spec.External && prompted(d.history) {
		return failed(fmt.Errorf("%w. Its worktree is kept in %s, on the branch %s", errPrompted, root, t.Branch))
	}

	res := d.agentAt(ctx, root)
	if t.Borrowed {
		return res
	}
	// The worktree goes with the run: to a resume, or to the worker that has taken it over.
	if _ = d.record(); d.leaving(ctx) || d.suspended(ctx) && res.Status.IsError() {
		return res
	}
	ctx, cancel := context.WithTimeout(d.grace, commitTimeout)
	defer cancel()
	if res.Branch, err = repo.Finish(ctx, t.Branch, from, snapshot, d.row.Label); err != nil {
		if res.Status == task.Completed {
			res.Status, res.Error = task.Failed, err.Error()
		} else {
			d.notes.add(err.Error())
		}
	}
	return res
}
