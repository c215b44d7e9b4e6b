package changes

import (
	"context"
	"path/filepath"
	"slices"

	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/symlink"
	"mcp-agent-proxy/internal/task"
)

// A Log is the record of what one run, with those beneath it, has changed in its workspace.
// It keeps no state of its own, and is safe for concurrent use.
type Log struct {
	Store     *store.Store
	Run       store.Lineage
	Workspace string // as the run's spec gives it
}

// dir returns the workspace with its symlinks resolved.
func (l Log) dir() (string, error) { return symlink.Resolve(l.Workspace) }

// Changing records that the run is about to change a file. Its caller must call abort if it then does not.
func (l Log) Changing(ctx context.Context, d Delta) (abort func(), err error) {
	// If this fails, the file is listed although it has not changed. Undo then leaves it alone.
	abort = func() { _ = l.record(ctx, Delta{Path: d.Path, Before: d.After, After: d.Before}) }
	return abort, l.record(ctx, d)
}

// Deleting is Changing for a file that is about to be deleted.
func (l Log) Deleting(ctx context.Context, path string) (abort func(), err error) {
	dir, err := l.dir()
	if err != nil {
		return nil, err
	}
	before, err := readVersion(filepath.Join(dir, path))
	if err != nil {
		return nil, err
	}
	return l.Changing(ctx, Delta{Path: path, Before: before})
}

func (l Log) record(ctx context.Context, d Delta) error {
	if d.Before.ID == d.After.ID {
		return nil
	}
	edit, err := l.editFor(ctx, d)
	if err != nil {
		return err
	}
	return l.Store.Edits().Save(ctx, l.Workspace, edit)
}

// editFor extends the run's last edit of the file, if nobody else has changed the file
// since. So the store holds two versions of it, however often the run writes it.
func (l Log) editFor(ctx context.Context, d Delta) (store.FullEdit, error) {
	last, err := l.Store.Edits().Last(ctx, l.Run.Root(), d.Path)
	if err != nil {
		return store.FullEdit{}, err
	}
	ours := slices.Equal(last.Lineage, l.Run) && last.Branch == "" && !last.Undone
	if !ours || !leadsTo(last, d.Before.ID) {
		return l.newEdit(d), nil
	}
	first := Version{ID: last.Before}
	if first.exists() {
		contents, err := l.Store.Edits().Contents(ctx, last.Seq)
		if err != nil {
			return store.FullEdit{}, err
		}
		first.Data = contents.Before
	}
	edit := l.newEdit(Delta{Path: d.Path, Before: first, After: d.After})
	edit.Seq = last.Seq
	edit.Previous = d.Before.ID
	return edit, nil
}

func (l Log) newEdit(d Delta) store.FullEdit { return l.countedEdit(d, d.count()) }

// countedEdit is newEdit for a delta whose lines have been counted.
func (l Log) countedEdit(d Delta, count task.Change) store.FullEdit {
	return store.FullEdit{
		Edit:     store.Edit{Change: count, Lineage: l.Run, Before: d.Before.ID, Previous: d.Before.ID, After: d.After.ID},
		Contents: store.EditContents{Before: d.Before.Data, After: d.After.Data},
	}
}

// leadsTo reports whether an edit can have left the file at a version. A write
// is recorded first, so a process that was killed may not have made its last one.
func leadsTo(e store.Edit, version string) bool { return version == e.After || version == e.Previous }

// byFile groups edits, which are sorted by path.
func byFile(edits []store.Edit) (files [][]store.Edit) {
	for i, e := range edits {
		if i == 0 || e.Path != edits[i-1].Path {
			files = append(files, nil)
		}
		files[len(files)-1] = append(files[len(files)-1], e)
	}
	return files
}

// edits returns the run's edits that keep accepts.
func (l Log) edits(ctx context.Context, keep func(store.Edit) bool) ([]store.Edit, error) {
	all, err := l.Store.Edits().List(ctx, l.Run)
	return slices.DeleteFunc(all, func(e store.Edit) bool { return !keep(e) }), err
}

func isOwn(e store.Edit) bool    { return e.Branch == "" }
func isUndone(e store.Edit) bool { return e.Undone }
func isLive(e store.Edit) bool   { return !e.Undone }
