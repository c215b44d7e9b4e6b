package changes

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"mcp-agent-proxy/internal/git"
)

// The limits of a Watcher.
const (
	maxFiles = 500_000
	// A file that git does not have as it stands is copied, until the copies have this size.
	// The first scan leaves room for the files that change later, which are the likeliest to change again.
	maxFirstCopies = 256 << 20
	maxCopies      = 512 << 20
	// clockTick is the coarsest that a file system's times are.
	clockTick = 2 * time.Second
	// gitFrom is the number of files from which asking git is quicker than copying them all.
	gitFrom = 64
)

var errTooManyFiles = fmt.Errorf("the workspace has more than %d files that git does not ignore", maxFiles)

// A scanner compares a workspace with its baseline, once.
type scanner struct {
	log      Log
	tree     Tree
	baseline *baseline
	// until is set for an abandoned baseline. What changed later is not its calls' doing.
	until time.Time
}

// scan records what the calls under way have changed, and returns what is new in their reach and in more.
func (s scanner) scan(ctx context.Context, more []string) (update, error) {
	dir, err := s.log.dir()
	if err != nil {
		return update{}, err
	}
	reach := slices.Clone(more)
	for _, call := range s.baseline.calls {
		reach = append(reach, call.Reach...)
	}
	u, err := s.walk(ctx, outermost(reach))
	if err != nil {
		return u, err
	}
	if s.until.IsZero() {
		if err := s.learnContents(ctx, dir, u.Put); err != nil {
			return u, err
		}
	}
	return u, s.recordDifferences(ctx, dir, u)
}

// outermost drops the places that another one covers.
func outermost(places []string) (kept []string) {
	if slices.Contains(places, ".") {
		return []string{"."}
	}
	slices.Sort(places)
	for _, place := range places {
		if !covers(kept, place) {
			kept = append(kept, place)
		}
	}
	return kept
}

// walk finds the paths in reach that may differ from the baseline. The entries have only their stamps.
func (s scanner) walk(ctx context.Context, reach []string) (update, error) {
	u := update{Put: map[string]entry{}, Scanned: time.Now()}
	freshFrom := u.Scanned.Add(-clockTick).UnixNano()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	var (
		mu    sync.Mutex // guards u.Put
		count atomic.Int64
	)
	seen := make([]bool, s.baseline.nextIndex) // unlike a set of paths, this needs no lock
	visit := func(path string, info fs.FileInfo) {
		now := entry{Skipped: info == nil}
		if info != nil {
			now.Stamp, now.Number = stampOf(info), fileNumber(info)
			now.Fresh = now.Stamp.Changed >= freshFrom
		}
		was, known := s.baseline.entries[path]
		if known {
			seen[was.index] = true
		}
		if !known || was.Fresh || was.Stamp != now.Stamp {
			mu.Lock()
			u.Put[path] = now
			mu.Unlock()
		}
		if count.Add(1) > maxFiles {
			stop(errTooManyFiles)
		}
	}
	for _, start := range reach {
		if err := s.tree.Walk(ctx, start, visit); err != nil {
			return u, err
		}
	}
	for path, e := range s.baseline.entries {
		if !seen[e.index] && (covers(reach, path) || isAboveAny(path, reach)) {
			u.Removed = append(u.Removed, path)
		}
	}
	return u, nil
}

// isAboveAny finds a folder that was skipped, although a place in it is now asked for.
func isAboveAny(dir string, places []string) bool {
	return slices.ContainsFunc(places, func(place string) bool { return strings.HasPrefix(place, dir+"/") })
}

// learnContents sees to it that the present content of each file can be had later.
func (s scanner) learnContents(ctx context.Context, dir string, found map[string]entry) error {
	inGit := s.unchangedInGit(ctx, dir, found)
	room := int64(maxCopies)
	if len(s.baseline.entries) == 0 {
		room = maxFirstCopies
	}
	var unknown, converted []string
	for _, path := range slices.Sorted(maps.Keys(found)) {
		e := found[path]
		blob, ok := inGit[path]
		e.Blob = blob.ID
		found[path] = e
		switch {
		case e.Skipped:
		case !ok || e.Fresh:
			unknown = append(unknown, path)
		case blob.Size != e.Stamp.Size:
			converted = append(converted, path)
		}
	}
	// Most files that git converts differ only in their line ends, and can do without a copy.
	for _, path := range slices.Concat(unknown, converted) {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		e := found[path]
		needsCopy := e.Blob == "" || inGit[path].Size != e.Stamp.Size
		if needsCopy && s.baseline.copied+e.Stamp.Size > room {
			continue
		}
		e, err := s.read(dir, path, e, needsCopy)
		if err != nil {
			return err
		}
		found[path] = e
	}
	return nil
}

// read completes an entry from its file.
func (s scanner) read(dir, path string, e entry, needsCopy bool) (entry, error) {
	if !s.tree.CanRead(path) {
		return entry{Skipped: true, Stamp: e.Stamp}, nil
	}
	now, err := readVersion(filepath.Join(dir, path))
	if err != nil || !now.exists() {
		return e, nil // it is known by its stamp alone
	}
	e.ID = now.ID
	if was := s.baseline.entries[path]; was.ID == now.ID {
		was.Stamp, was.Number, was.Fresh = e.Stamp, e.Number, e.Fresh
		return was, nil
	}
	if needsCopy && e.Stamp.Size <= MaxFileBytes {
		err = s.baseline.keep(&e, now.Data)
	}
	return e, err
}

// unchangedInGit returns the files that git has as they stand, if it is worth asking.
func (s scanner) unchangedInGit(ctx context.Context, dir string, found map[string]entry) map[string]git.Blob {
	const worthBytes = 1 << 20
	var size int64
	for _, e := range found {
		size += e.Stamp.Size
	}
	few := len(found) < gitFrom && size < worthBytes
	if few || len(found) < len(s.baseline.entries)/10 || git.Top(dir) == "" {
		return nil
	}
	blobs, _ := git.UnchangedFiles(ctx, dir, s.tree.GitEnviron()) // without a working git, the files are copied
	return blobs
}
