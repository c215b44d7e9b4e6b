package changes

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"mcp-agent-proxy/internal/git"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

// Applied returns, by name, the commit at which each branch of the top-level run was last applied, unless any of that is undone.
func (l Log) Applied(ctx context.Context) (map[string]string, error) {
	l.Run = l.Run[:1]
	edits, err := l.edits(ctx, func(e store.Edit) bool { return e.Tip != "" })
	slices.SortFunc(edits, func(a, b store.Edit) int { return cmp.Compare(a.Seq, b.Seq) })
	type file struct{ branch, path string }
	undone := map[file]bool{}
	tips := map[string]string{}
	for _, e := range edits {
		undone[file{e.Branch, e.Path}] = e.Undone
		tips[e.Branch] = e.Tip
	}
	for f, isUndone := range undone {
		if isUndone {
			delete(tips, f.branch)
		}
	}
	return tips, err
}

// Apply merges a branch of the run into the workspace or, if it has been applied before, what
// it has gained since. It returns what it did, or a *Refusal. Undo takes it back.
func (l Log) Apply(ctx context.Context, repo *git.Repo, branch task.Branch) ([]task.Change, error) {
	base, tip, err := repo.Span(ctx, l.Run.Root(), branch)
	if err != nil {
		return nil, err
	}
	applied, err := l.Applied(ctx)
	if err != nil {
		return nil, err
	}
	if earlier, ok := applied[branch.Name]; ok {
		base = earlier
	}
	if base == tip {
		return nil, nil
	}
	dir, err := l.dir()
	if err != nil {
		return nil, err
	}
	preview, err := repo.Preview(ctx, l.Run.Root(), base, tip)
	if err != nil {
		return nil, err
	}
	defer preview.Close()
	var plan plan
	defer plan.close()
	if err := plan.addPreview(dir, preview); err != nil || len(plan.steps) == 0 {
		return nil, err
	}

	// Recorded first, so that what a killed process has written can be undone.
	recorded, err := l.recordPlan(ctx, &plan, branch.Name)
	ctx = context.WithoutCancel(ctx)
	if err == nil {
		err = plan.write(dir)
	}
	if err != nil {
		return nil, errors.Join(err, l.withdraw(ctx, plan.steps[:recorded]))
	}
	return plan.changes(), l.Store.Edits().MarkApplied(ctx, l.Run.Root(), branch.Name, tip)
}

// recordPlan stores a plan's steps as edits from a branch, a batch at a time. It returns how many it has stored.
func (l Log) recordPlan(ctx context.Context, p *plan, branch string) (recorded int, err error) {
	var batch []store.FullEdit
	var size int64
	for i, s := range p.steps {
		d, err := p.deltaOf(s)
		if err != nil {
			return recorded, err
		}
		edit := l.countedEdit(d, s.change)
		edit.Branch = branch
		batch = append(batch, edit)
		size += s.before + s.after
		if size < batchBytes && i < len(p.steps)-1 {
			continue
		}
		if err := l.Store.Edits().Save(ctx, l.Workspace, batch...); err != nil {
			return recorded, err
		}
		recorded, batch, size = i+1, nil, 0
	}
	return recorded, nil
}

// withdraw marks as undone the edits that have just been stored for steps.
func (l Log) withdraw(ctx context.Context, steps []step) error {
	var edits []store.Edit
	for _, s := range steps {
		last, err := l.Store.Edits().Last(ctx, l.Run.Root(), s.delta.Path)
		if err != nil {
			return err
		}
		edits = append(edits, last)
	}
	return l.Store.Edits().MarkUndone(ctx, edits, true)
}

// addPreview adds what would make the workspace in dir like a preview, or returns a *Refusal.
func (p *plan) addPreview(dir string, preview *git.Preview) error {
	for _, path := range preview.Conflicts {
		p.refuse(path, "the branch's changes conflict with yours")
	}
	for _, path := range preview.Paths {
		now, nowErr := readVersion(filepath.Join(dir, path))
		before, beforeErr := readVersion(filepath.Join(preview.Before, path))
		after, afterErr := readVersion(filepath.Join(preview.After, path))
		if err := errors.Join(nowErr, beforeErr, afterErr); err != nil {
			return err
		}
		target, obstacle := adapt(now, before, after)
		if obstacle != "" {
			p.refuse(path, obstacle)
		}
		if err := p.add(Delta{Path: path, Before: now, After: target}); err != nil {
			return err
		}
	}
	return p.refusal()
}

// adapt does to the file on the disk what git's merge did to its own idea of it. The
// file keeps what git does not record: its permissions, and line ends that git converts.
func adapt(now, before, after Version) (target Version, obstacle string) {
	data := after.Data
	switch {
	case !now.kept() || !after.kept():
		return target, tooLarge
	case now.exists() != before.exists() || !bytes.Equal(withLF(now.Data), withLF(before.Data)):
		return target, "it is not as git sees it: it has just been edited, has a filter, or is outside a sparse checkout"
	case !now.exists() || !after.exists() || (now.mode()|after.mode())&fs.ModeSymlink != 0:
		return after, ""
	case bytes.Equal(now.Data, before.Data):
	case bytes.Contains(now.Data, []byte("\r\n")):
		data = withCRLF(data)
	default:
		data = withLF(data)
	}
	const executable = 0o111
	mode := now.mode()
	if before.mode()&executable != after.mode()&executable {
		mode = mode&^executable | after.mode()&executable
	}
	return NewVersion(mode, data), ""
}

// BranchDeltas reads the files of pairs. One that is larger than maxBytes is not kept.
func BranchDeltas(ctx context.Context, repo *git.Repo, pairs []git.FilePair, maxBytes int64) ([]Delta, error) {
	contents, err := repo.Contents(ctx, pairs, maxBytes)
	version := func(file git.File) Version {
		if !file.Exists() {
			return Version{}
		}
		data, ok := contents[file.ID()]
		if !ok {
			return unreadVersion(stamp{Mode: file.Mode()})
		}
		return NewVersion(file.Mode(), data)
	}
	deltas := make([]Delta, len(pairs))
	for i, p := range pairs {
		deltas[i] = Delta{Path: p.Path, Before: version(p.Before), After: version(p.After)}
	}
	return deltas, err
}
