package changes

import (
	"context"
	"slices"

	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

// A File is one file that a run has changed.
type File struct {
	task.Change
	Undone bool

	spans []span
}

// A span is a series of edits of one file, between which nobody else changed it.
type span struct{ first, last store.Edit }

// Files lists what the run has changed, by path. A file that it put back as it was is left out.
func (l Log) Files(ctx context.Context) ([]File, error) {
	edits, err := l.edits(ctx, isOwn)
	if err != nil {
		return nil, err
	}
	var files []File
	for _, edits := range byFile(edits) {
		file := File{Change: task.Change{Path: edits[0].Path}, Undone: !slices.ContainsFunc(edits, isLive)}
		if !file.Undone {
			edits = slices.DeleteFunc(edits, isUndone)
		}
		file.spans = spansOf(edits)
		for _, s := range file.spans {
			count, err := l.count(ctx, s)
			if err != nil {
				return nil, err
			}
			file.Added += count.Added
			file.Removed += count.Removed
			file.Binary = file.Binary || count.Binary
		}
		if len(file.spans) > 0 {
			files = append(files, file)
		}
	}
	return files, nil
}

func spansOf(edits []store.Edit) (spans []span) {
	for i, e := range edits {
		if i > 0 && leadsTo(edits[i-1], e.Before) {
			spans[len(spans)-1].last = e
		} else {
			spans = append(spans, span{e, e})
		}
	}
	return slices.DeleteFunc(spans, func(s span) bool { return s.first.Before == s.last.After })
}

func (l Log) count(ctx context.Context, s span) (task.Change, error) {
	if s.first.Seq == s.last.Seq {
		return s.first.Change, nil
	}
	key := spanKey{s.first.Seq, s.last.Seq, s.first.Before, s.last.After}
	if count, ok := spanCounts.get(key); ok {
		return count, nil
	}
	d, err := l.delta(ctx, s)
	if err != nil {
		return task.Change{}, err
	}
	count := d.count()
	spanCounts.put(key, count)
	return count, nil
}

// Deltas returns what the run did to a file. There are several if someone else changed it in between.
func (l Log) Deltas(ctx context.Context, file File) (deltas []Delta, err error) {
	for _, s := range file.spans {
		d, err := l.delta(ctx, s)
		if err != nil {
			return nil, err
		}
		deltas = append(deltas, d)
	}
	return deltas, nil
}

func (l Log) delta(ctx context.Context, s span) (Delta, error) {
	first, err := l.Store.Edits().Contents(ctx, s.first.Seq)
	last := first
	if err == nil && s.last.Seq != s.first.Seq {
		last, err = l.Store.Edits().Contents(ctx, s.last.Seq)
	}
	return Delta{Path: s.first.Path, Before: Version{s.first.Before, first.Before}, After: Version{s.last.After, last.After}}, err
}
