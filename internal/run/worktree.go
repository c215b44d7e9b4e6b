package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"mcp-agent-proxy/internal/store"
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

// start is the commit that the worktree begins with.
func (t *tree) start(snapshot string) string {
	if t.Base != "" {
		return "refs/heads/" + t.Base
	}
	return snapshot
}

// inWorktree drives an agent in its worktree, and commits what it leaves there.
func (d *driver) inWorktree(ctx context.Context) *result {
	t := d.spec.Tree
	repo, snapshot, err := d.repo(ctx)
	if errors.Is(err, workspace.ErrNoRepository) && d.spec.External && !d.spec.Options.Worktree {
		err = fmt.Errorf(`an external agent works in a worktree unless its write_roots are ["."], and %w`, err)
	}
	if err != nil {
		return failed(err)
	}
	from, earlier := t.start(snapshot), snapshot
	if d.top() && d.row.Opening > 1 {
		earlier = cmp.Or(repo.Tip(ctx, t.Branch), snapshot)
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
	if _ = d.record(); d.unfinished(ctx, res.Status) {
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
	if earlier != snapshot { // the branch's own command would fail on what has been applied
		if rest := repo.ApplySince(ctx, t.Branch, earlier); rest != "" {
			d.notes.add("if you applied the branch before this resume, apply only what is new: " + rest)
		}
	}
	return res
}

// salvage commits the worktrees that an interruption left open, and whose tasks
// the script has ended without carrying on.
func (s *script) salvage() {
	ctx, cancel := context.WithTimeout(s.grace, commitTimeout)
	defer cancel()
	repo := sync.OnceValues(func() (*workspace.Repo, error) {
		return workspace.OpenRepo(ctx, s.folder(s.config.Load(), s.spec, s.spec.Workspace), s.spec.Worktrees)
	})
	rows, err := s.store.Children(ctx, s.row.ID)
	for len(rows) > 0 && err == nil {
		row := shift(&rows)
		if row.Status == task.Completed || row.Status == task.Running && !row.Started.IsZero() {
			continue
		}
		var delegates []store.Run
		if delegates, err = s.store.Children(ctx, row.ID); err == nil {
			rows, err = append(rows, delegates...), s.salvageTask(ctx, repo, row)
		}
	}
	if err != nil {
		s.notes.add("the worktree of an interrupted task may be left uncommitted: " + err.Error())
	}
}

func (s *script) salvageTask(ctx context.Context, open func() (*workspace.Repo, error), row store.Run) error {
	child, _, err := s.body(ctx, row)
	if err != nil || child.Tree == nil || child.Tree.Borrowed {
		return err
	}
	t := child.Tree
	repo, err := open()
	if err != nil || !repo.Unfinished(t.Branch) {
		return nil // without a repository there was no worktree
	}
	snapshot, err := repo.Snapshot(ctx, s.row.ID)
	if err != nil {
		return err
	}
	branch, err := repo.Finish(ctx, t.Branch, t.start(snapshot), snapshot, row.Label)
	if branch != nil {
		s.past.addBranch(branch)
		s.later(entry(branchKind, branch))
	}
	return err
}

// unusedBranches names the work of earlier attempts that this one did not take up. It is
// kept, but an edited task's old branch must not pass for the new one of the same label.
func (s *script) unusedBranches() (names []string) {
	used := map[string]bool{} // branches, and the ids of tasks
	for _, o := range s.finished {
		if used[childID(s.row.ID, o.Key)] = true; o.Branch != nil {
			used[o.Branch.Name] = true
		}
	}
	for _, b := range s.past.branches {
		if !used[b.Name] {
			names = append(names, b.Name)
		}
	}
	rows, _ := s.store.Children(s.grace, s.row.ID) // without them, their branches are only not marked
	for _, row := range rows {
		if row.Attempt == s.row.Attempt || used[row.ID] {
			continue
		}
		if child, _, err := s.body(s.grace, row); err == nil && child.Tree != nil {
			names = append(names, child.Tree.Branch)
		}
	}
	return names
}

var notInSlug = regexp.MustCompile(`[^a-z0-9]+`)

// branchName is unique by id, and tells people what the branch holds.
func branchName(root, label, id string) string {
	slug := strings.Trim(notInSlug.ReplaceAllString(strings.ToLower(task.Clip(label, 40)), "-"), "-")
	return "mcp-agent-proxy/" + root[:8] + "/" + cmp.Or(slug, "task") + "-" + id[:8]
}
