package config

import (
	"context"
	"io/fs"
	"os"
	"reflect"
	"time"
)

// Watch polls rather than asks the system for events. A stat a second sees
// through atomic saves, symlinks, folders that come and go and network mounts
// alike, and on macOS an event watch on the home directory, where one editor
// keeps its file, would open everything in it.
const (
	pollEvery = time.Second
	// settle is how long files must stay as they are before they are read.
	settle = 100 * time.Millisecond
)

// Watch follows the files behind current until ctx ends.
// It calls apply with each config that differs from the last one, and broken
// once for each edit that does not load. The first good config after a broken
// one is always applied. The workspace and the state directory never change.
func Watch(ctx context.Context, flags Flags, environ []string, current *Config, apply func(*Config), broken func(error)) {
	places := Places{current.Path, current.StateDir, current.Workspace}
	seen, wasBroken := current.stamps, false
	for sleep(ctx, pollEvery) {
		now := seen.renew()
		if now.equal(seen) || !sleep(ctx, settle) || !now.equal(now.renew()) {
			continue
		}
		l := newLoader(flags, environ, places)
		next, err := l.load(current.stamps[current.Path] == nil)
		seen = l.cfg.stamps
		for path, info := range seen {
			// An editor that saves in place empties the file first, and may be slow to go on.
			if old := current.stamps[path]; err == nil && info != nil && info.Size() == 0 && old != nil && old.Size() > 0 {
				err = &Error{File: path, Message: "the file is now empty; save it again with content, if only a comment"}
			}
		}
		if err != nil {
			wasBroken = true
			broken(err)
			continue
		}
		if wasBroken || !sameSettings(current, next) {
			apply(next)
		}
		current, wasBroken = next, false
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func sameSettings(a, b *Config) bool {
	x, y := *a, *b
	x.stamps, y.stamps = nil, nil
	return reflect.DeepEqual(x, y)
}

// stamps holds what stat said of each file; nil for one that is missing.
type stamps map[string]fs.FileInfo

func stampOf(path string) fs.FileInfo {
	info, err := os.Stat(path)
	if err != nil {
		return nil
	}
	os.SameFile(info, info) // Windows reads a file's identity on first use, which must be now
	return info
}

func (s stamps) renew() stamps {
	now := make(stamps, len(s))
	for path := range s {
		now[path] = stampOf(path)
	}
	return now
}

func (s stamps) equal(other stamps) bool {
	for path, a := range s {
		b := other[path]
		switch {
		case (a == nil) != (b == nil):
			return false
		case a == nil, !a.Mode().IsRegular(): // a pipe, as in --config <(...), can be read only once
		case !os.SameFile(a, b) || a.Size() != b.Size() || !a.ModTime().Equal(b.ModTime()) || a.Mode() != b.Mode():
			return false
		}
	}
	return true
}
