package changes

import (
	"bytes"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"mcp-agent-proxy/internal/git"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/store"
)

const (
	// writeDelay bounds the time between a file tool's record of a write and the write.
	writeDelay = 10 * time.Second
	// A batch of differences is held in memory, and stored in one transaction.
	batchFiles = 500
	batchBytes = 32 << 20
	// maxNewBytes bounds the new contents that one scan stores. Only a diff needs those; undoing does not.
	maxNewBytes = 128 << 20
)

// A suspect is a file that may have changed during a call of the run.
type suspect struct {
	path    string
	run     store.Lineage
	size    int64 // of both versions
	movedIn bool
}

// recordDifferences records those of an update's differences that the calls under way have made.
func (s scanner) recordDifferences(ctx context.Context, dir string, u update) error {
	suspects, err := s.suspects(ctx, dir, u)
	if err != nil || len(suspects) == 0 {
		return err
	}
	recent, err := s.log.Store.Edits().Since(ctx, s.log.Workspace, s.baseline.scanned, writeDelay)
	if err != nil {
		return err
	}
	recorded := map[string]store.Edit{}
	for _, e := range recent {
		recorded[e.Path] = e
	}
	room := maxNewBytes
	for len(suspects) > 0 {
		n := batchLength(suspects)
		edits, err := s.editsOf(ctx, dir, suspects[:n], recorded)
		if err != nil {
			return err
		}
		for i := range edits {
			room -= len(edits[i].Contents.After)
			if room < 0 {
				edits[i].Contents.After = nil
			}
		}
		if len(edits) > 0 {
			if err := s.log.Store.Edits().Save(ctx, s.log.Workspace, edits...); err != nil {
				return err
			}
		}
		suspects = suspects[n:]
	}
	return nil
}

func batchLength(suspects []suspect) int {
	var size int64
	for i, s := range suspects {
		size += min(s.size, 2*MaxFileBytes)
		if size >= batchBytes || i+1 == batchFiles {
			return i + 1
		}
	}
	return len(suspects)
}

// suspects picks the paths of an update that may be a call's doing.
func (s scanner) suspects(ctx context.Context, dir string, u update) (found []suspect, err error) {
	if len(s.baseline.calls) == 0 {
		return nil, nil
	}
	var claims []string
	claimsRead := false
	isMovedIn := s.moveFinder(dir)
	for _, path := range slices.Concat(slices.Sorted(maps.Keys(u.Put)), u.Removed) {
		was, now := s.baseline.entries[path], u.Put[path]
		if was.Stamp == now.Stamp && (was.ID == now.ID || was.ID == "" || now.ID == "") {
			continue
		}
		run, inScope := author(ableCalls(ctx, s.baseline.calls, dir, path), path)
		// A file that only starts or ceases to be ignored has been neither created nor deleted.
		if run == nil || wasSkipped(s.baseline.entries, path) || wasSkipped(u.Put, path) || !s.tree.CanRead(path) {
			continue
		}
		if !s.until.IsZero() && lastChange(dir, path).After(s.until) {
			continue
		}
		if !inScope && !claimsRead {
			claims, err = s.log.Store.Edits().OthersClaims(ctx, run.Root())
			if err != nil {
				return nil, err
			}
			claimsRead = true
		}
		if inScope || !isClaimed(claims, filepath.Join(s.log.Workspace, path)) {
			found = append(found, suspect{path: path, run: run, size: was.Stamp.Size + now.Stamp.Size, movedIn: isMovedIn(path, now)})
		}
	}
	return found, context.Cause(ctx)
}

// ableCalls returns the calls that can have made the last change to path.
func ableCalls(ctx context.Context, calls []Call, dir, path string) []Call {
	return slices.DeleteFunc(slices.Clone(calls), func(c Call) bool {
		return !covers(c.Reach, path) || c.activity != nil && !c.activity.explains(ctx, lastChange(dir, path))
	})
}

// author returns the run of the call that has changed path, or nil, and whether path is in its
// write scope. If that could be any of several tasks, it is the nearest run above them all.
func author(able []Call, path string) (run store.Lineage, inScope bool) {
	meant := slices.DeleteFunc(slices.Clone(able), func(c Call) bool { return !c.Scope.Has(path) })
	if len(meant) > 0 {
		able = meant
	}
	for i, call := range able {
		if i == 0 {
			run = call.Run
		}
		for len(run) > len(call.Run) || !slices.Equal(run, call.Run[:len(run)]) {
			run = run[:len(run)-1]
		}
	}
	return run, len(meant) > 0
}

// isClaimed reports whether one of the store's claims holds an absolute path.
func isClaimed(claims []string, path string) bool {
	folded := grant.Fold(filepath.ToSlash(path)) + "/"
	return slices.ContainsFunc(claims, func(claim string) bool { return strings.HasPrefix(folded, claim) })
}

// lastChange returns when a file last changed. For one that is gone, the folder that held it tells.
func lastChange(dir, path string) time.Time {
	for ; ; path = filepath.Dir(path) {
		if info, err := os.Lstat(filepath.Join(dir, path)); err == nil {
			return time.Unix(0, changeTime(info))
		}
		if path == "." {
			return time.Now()
		}
	}
}

// editsOf returns the edits for the suspects that have changed, less what is recorded already.
func (s scanner) editsOf(ctx context.Context, dir string, suspects []suspect, recorded map[string]store.Edit) (edits []store.FullEdit, err error) {
	earlier, err := s.earlierVersions(ctx, dir, suspects)
	if err != nil {
		return nil, err
	}
	for i, suspect := range suspects {
		now, err := readVersion(filepath.Join(dir, suspect.path))
		if err != nil {
			continue // nor could it be undone
		}
		d, err := s.unrecordedPart(ctx, Delta{Path: suspect.path, Before: earlier[i], After: now}, recorded[suspect.path])
		if err != nil {
			return nil, err
		}
		if d.Before.ID == d.After.ID {
			continue
		}
		log := s.log
		log.Run = suspect.run
		edit, err := log.editFor(ctx, d)
		if err != nil {
			return nil, err
		}
		edit.MovedIn = suspect.movedIn
		edits = append(edits, edit)
	}
	return edits, nil
}

// unrecordedPart returns what is left of d after a recent edit by a file tool or another run.
func (s scanner) unrecordedPart(ctx context.Context, d Delta, recent store.Edit) (Delta, error) {
	sinceLastScan := recent.Changed.After(s.baseline.scanned)
	if recent.Seq == 0 || !sinceLastScan && recent.Previous != d.Before.ID {
		return d, nil
	}
	contents, err := s.log.Store.Edits().Contents(ctx, recent.Seq)
	if d.After.ID == recent.After || sinceLastScan && d.After.ID != d.Before.ID {
		d.Before = Version{recent.After, contents.After}
	}
	return d, err
}

// earlierVersions returns the suspects as the baseline has them.
func (s scanner) earlierVersions(ctx context.Context, dir string, suspects []suspect) ([]Version, error) {
	var ids []string
	for _, suspect := range suspects {
		if e := s.baseline.entries[suspect.path]; !e.Copied && e.Blob != "" {
			ids = append(ids, e.Blob)
		}
	}
	blobs, _ := git.ReadBlobs(ctx, dir, s.tree.GitEnviron(), ids, MaxFileBytes) // a call may have deleted the repository
	versions := make([]Version, len(suspects))
	for i, suspect := range suspects {
		e, existed := s.baseline.entries[suspect.path]
		data, inGit := blobs[e.Blob]
		if int64(len(data)) != e.Stamp.Size {
			data = withCRLF(data)
		}
		switch {
		case !existed:
		case e.Copied:
			data, err := s.baseline.copyOf(e)
			if err != nil {
				return nil, err
			}
			versions[i] = Version{e.ID, data}
		case e.ID != "":
			versions[i] = Version{e.ID, data}
		case inGit && int64(len(data)) == e.Stamp.Size:
			versions[i] = NewVersion(e.Stamp.Mode, data)
		default:
			versions[i] = unreadVersion(e.Stamp)
		}
	}
	return versions, context.Cause(ctx)
}

func withLF(data []byte) []byte { return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")) }
func withCRLF(data []byte) []byte {
	return bytes.ReplaceAll(withLF(data), []byte("\n"), []byte("\r\n"))
}
