package changes

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

// Undo puts back the files that the run, or applying its branches, has changed, other than
// the files and folders in except. It returns what it did, or a *Refusal.
func (l Log) Undo(ctx context.Context, except []string) ([]task.Change, error) {
	edits, err := l.edits(ctx, func(store.Edit) bool { return true })
	if err != nil {
		return nil, err
	}
	for _, place := range except {
		// A mistyped exception would undo the very file that was to be kept.
		if !slices.ContainsFunc(edits, func(e store.Edit) bool { return covers([]string{place}, e.Path) }) {
			return nil, fmt.Errorf("nothing was changed: the run changed no file at %q, so that cannot be left out; "+
				"give the path as the run's changes list it, from %s", place, l.Workspace)
		}
	}
	edits = slices.DeleteFunc(edits, func(e store.Edit) bool { return !isLive(e) || covers(except, e.Path) })
	moved, err := l.Store.Edits().MovedIn(ctx, l.Run.Root())
	if err != nil {
		return nil, err
	}
	done, err := l.travel(ctx, edits, keepingMovedIn(moved, l.backward))
	if err != nil {
		return nil, err
	}
	return done, l.Store.Edits().MarkUndone(context.WithoutCancel(ctx), edits, true)
}

// Redo makes the run's own changes again, after Undo. It returns what it did, or a *Refusal.
func (l Log) Redo(ctx context.Context) ([]task.Change, error) {
	files, err := l.Files(ctx)
	if err != nil {
		return nil, err
	}
	undone := map[string]bool{}
	for _, file := range files {
		undone[file.Path] = file.Undone
	}
	edits, err := l.edits(ctx, func(e store.Edit) bool { return isOwn(e) && undone[e.Path] })
	if err != nil || len(edits) == 0 {
		return nil, err
	}
	done, err := l.travel(ctx, edits, l.forward)
	if err != nil {
		return nil, err
	}
	return done, l.Store.Edits().MarkUndone(context.WithoutCancel(ctx), edits, false)
}

// A direction finds the version that a file is to have, given its edits and its present version, or says why there is none.
type direction func(ctx context.Context, edits []store.Edit, now Version) (target Version, obstacle string, err error)

// travel moves every file of edits in one direction, or none of them.
func (l Log) travel(ctx context.Context, edits []store.Edit, to direction) ([]task.Change, error) {
	if len(edits) == 0 {
		return nil, nil
	}
	dir, err := l.dir()
	if err != nil {
		return nil, fmt.Errorf("open the run's workspace: %w", err)
	}
	var plan plan
	defer plan.close()
	for _, edits := range byFile(edits) {
		path := edits[0].Path
		if len(spansOf(edits)) == 0 {
			continue // the run itself put it back
		}
		now, err := readVersion(filepath.Join(dir, path))
		if err != nil {
			return nil, err
		}
		target, obstacle, err := to(ctx, edits, now)
		switch {
		case err != nil:
		case obstacle != "":
			plan.refuse(path, obstacle)
		case target.ID == now.ID:
		case !target.kept():
			plan.refuse(path, "no copy of it was kept, since it is past the limits on size")
		case !now.kept(): // it may be the only copy, as after a move
			plan.refuse(path, tooLarge+", so it could not be brought back")
		default:
			err = plan.add(Delta{Path: path, Before: now, After: target})
		}
		if err != nil {
			return nil, err
		}
	}
	if err := plan.refusal(); err != nil {
		return nil, err
	}
	return plan.changes(), plan.write(dir)
}

// backward finds the version from before the edits. The file may be part of the way there already.
func (l Log) backward(ctx context.Context, edits []store.Edit, now Version) (target Version, obstacle string, err error) {
	version, onTheWay := now.ID, false
	for _, e := range slices.Backward(edits) {
		switch {
		case leadsTo(e, version) || version == e.Before:
			version, onTheWay = e.Before, true
		case onTheWay:
			return target, "someone else edited it between two of the run's changes", nil
		}
	}
	if !onTheWay {
		return target, "it has been edited since", nil
	}
	if err := l.keepForRedo(ctx, edits[len(edits)-1], now); err != nil {
		return target, "", err
	}
	contents, err := l.Store.Edits().Contents(ctx, edits[0].Seq)
	return Version{version, contents.Before}, "", err
}

// keepForRedo stores the version that an undo is about to replace, if the scan that found it had no room for it.
func (l Log) keepForRedo(ctx context.Context, last store.Edit, now Version) error {
	if now.ID != last.After || len(now.Data) == 0 {
		return nil
	}
	contents, err := l.Store.Edits().Contents(ctx, last.Seq)
	if err != nil || len(contents.After) > 0 {
		return err
	}
	contents.After = now.Data
	return l.Store.Edits().Save(ctx, l.Workspace, store.FullEdit{Edit: last, Contents: contents})
}

// forward finds the version from after the edits.
func (l Log) forward(ctx context.Context, edits []store.Edit, now Version) (target Version, obstacle string, err error) {
	spans := spansOf(edits)
	last := spans[len(spans)-1]
	if now.ID != last.first.Before && now.ID != last.last.After {
		return target, "it has been edited since", nil
	}
	d, err := l.delta(ctx, last)
	return d.After, "", err
}

// covers reports whether path is one of places, or lies below one. "." is the whole workspace.
func covers(places []string, path string) bool {
	return slices.ContainsFunc(places, func(place string) bool {
		rest, ok := strings.CutPrefix(path, place)
		return place == "." || ok && (rest == "" || rest[0] == '/')
	})
}
