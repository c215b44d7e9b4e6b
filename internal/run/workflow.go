package run

import (
	"cmp"
	"context"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/git"
	"mcp-agent-proxy/internal/run/record"
	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/internal/run/script"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

// runWorkflow drives a workflow's script.
func runWorkflow(ctx context.Context, r *activeRun) *record.Result {
	files := r.folder(r.spec.Workspace, false)
	defer files.Sandbox.Close()
	tools, err := r.toolbox(ctx, files)
	if err != nil {
		return record.Failed(err)
	}
	defer tools.Close()
	removeLeftCheckouts(ctx, r)
	onBranch := newBranchTools(r)
	defer onBranch.close()
	return script.Run(ctx, script.Attempt{
		Run:      *r.row,
		Source:   *r.spec.Script,
		History:  r.takeHistory(),
		Limits:   r.session.Config().Limits,
		Journal:  r.journal,
		Tools:    tools,
		OnBranch: onBranch,
		Tasks:    r.children,
		Branches: &branches{store: r.store, grace: r.lease.grace, config: r.session.Config, row: *r.row, spec: r.spec},
		Budget:   r.budget,
		Notes:    &r.totals.notes,
		Ask:      r.asker.askInput,
		Saved: func(name string) (string, error) {
			return r.spec.SavedWorkflow(r.session.Config(), name)
		},
		FileOf:    files.FileOf,
		Replayed:  files.NoteReplayed,
		Announce:  r.progress.announce,
		BeginCall: r.lease.clock.beginCall,
		Pause:     r.from.pause,
		Leave:     func() { r.lease.stop(errPaused) },
		Suspended: r.lease.suspended,
	})
}

// branches implements script.Branches for one workflow.
type branches struct {
	store  *store.Store
	grace  context.Context
	config func() *config.Config
	row    store.Run
	spec   *spec.Spec
}

func (b *branches) Merge(ctx context.Context, name string, branches []task.Branch) (*task.Branch, []git.Conflict, error) {
	repo, snapshot, err := openSnapshot(ctx, b.config(), b.spec, b.row.ID)
	if err != nil {
		return nil, nil, err
	}
	return repo.Merge(ctx, name, snapshot, branches)
}

func (b *branches) Commit(ctx context.Context, revision string) (string, error) {
	repo, err := b.spec.OpenRepo(ctx, b.config())
	if err != nil {
		return "", err
	}
	return repo.Commit(ctx, revision)
}

func (b *branches) CommitLeftovers() (committed []task.Branch, err error) {
	ctx, cancel := context.WithTimeout(b.grace, commitTimeout)
	defer cancel()
	rows, err := b.store.Stalled(ctx, b.row.ID)
	if err != nil {
		return nil, err
	}
	leftovers, err := report.Leftovers(ctx, b.store, b.config(), b.spec, rows)
	for _, l := range leftovers {
		branch, commitErr := commitLeftover(ctx, b.row.ID, l)
		if branch != nil {
			committed = append(committed, *branch)
		}
		err = cmp.Or(err, commitErr)
	}
	return committed, err
}

// commitLeftover commits and removes a worktree beneath the top-level run root. The branch is nil if it holds no change.
func commitLeftover(ctx context.Context, root string, l report.Leftover) (*task.Branch, error) {
	snapshot, err := l.Repo.Snapshot(ctx, root)
	if err != nil {
		return nil, err
	}
	return finishTree(ctx, l.Repo, l.Tree, snapshot, l.Label)
}

func (b *branches) OfEarlierAttempts(except []string) (names []string) {
	skip := map[string]bool{}
	for _, key := range except {
		skip[childID(b.row.ID, key)] = true
	}
	rows, _ := b.store.Children(b.grace, b.row.ID) // without them, their branches are only not marked
	for _, row := range rows {
		if row.Attempt == b.row.Attempt || skip[row.ID] {
			continue
		}
		if child, _, err := record.Load(b.grace, b.store, row); err == nil && child.Tree != nil {
			names = append(names, child.Tree.Branch)
		}
	}
	return names
}
