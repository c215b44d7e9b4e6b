package changes

import (
	"context"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"mcp-agent-proxy/internal/store"
)

// A file that is moved out of an ignored or denied place looks new, and nothing records
// that it has left there. Undoing that change would delete the only copy.

// movedIn is why such a file is not undone.
const movedIn = "the run moved it here from an ignored or denied place, so it is the only copy; move it back yourself"

// moveFinder returns a function that reports whether a changed file has come from such a
// place: it is older than the baseline, and yet the baseline does not have it, by any name.
func (s scanner) moveFinder(dir string) func(path string, now entry) bool {
	b := s.baseline
	known := sync.OnceValue(func() map[uint64]bool {
		numbers := map[uint64]bool{}
		for _, e := range b.entries {
			if !e.Skipped && !b.movedIn[e.Number] {
				numbers[e.Number] = true
			}
		}
		return numbers
	})
	return func(path string, now entry) bool {
		if was, existed := b.entries[path]; existed && was.Number == now.Number {
			return false // it was edited where it is
		}
		if now.Number == 0 || !isOlder(dir, path, b.began) || known()[now.Number] {
			return false
		}
		b.movedIn[now.Number] = true
		return true
	}
}

// isOlder reports whether a file that has just come to path is known to have been created before t.
// It compares spans of time, since a shared folder has its host's clock, which may differ from ours.
func isOlder(dir, path string, t time.Time) bool {
	const birthTick = 20 * time.Millisecond // above the step of any clock that records births
	born, known := birthTime(filepath.Join(dir, path))
	// The move has changed the file's folder, or one above it.
	for known && path != "." {
		path = filepath.Dir(path)
		age := lastChange(dir, path).Sub(born)
		if age > time.Since(t.Round(0))+birthTick { // Round, so that the machine's sleep counts
			return true
		}
	}
	return false
}

// keepingMovedIn refuses to replace a file that one of the edits in moved, which is sorted, has brought.
func keepingMovedIn(moved []int64, back direction) direction {
	isMoved := func(e store.Edit) bool {
		_, found := slices.BinarySearch(moved, e.Seq)
		return found
	}
	return func(ctx context.Context, edits []store.Edit, now Version) (Version, string, error) {
		target, obstacle, err := back(ctx, edits, now)
		if obstacle == "" && now.exists() && now.ID != target.ID && slices.ContainsFunc(edits, isMoved) {
			obstacle = movedIn
		}
		return target, obstacle, err
	}
}
