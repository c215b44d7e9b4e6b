package config

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"slices"
	"time"

	"mcp-agent-proxy/internal/wait"
)

const (
	pollInterval = time.Second
	// settleTime is how long files must stay as they are before they are read.
	settleTime = 100 * time.Millisecond
)

// Watch follows the files behind current until ctx ends.
// It calls apply with each config that differs from the last one, and broken
// once for each edit that does not load, or that is applied without one server's part.
// The first config that loads after a broken one is always applied. The workspace
// and the state directory never change.
//
// It polls. A stat of each path sees a save in place or by rename, a swapped
// symlink and a file that appears later, on every system and on network mounts.
func Watch(ctx context.Context, flags Flags, environ []string, current *Config, apply func(*Config), broken func(error)) {
	places := Places{Config: current.Path, StateDir: current.StateDir, Workspace: current.Workspace}
	seen := current.stamps
	wasBroken := current.Broken != ""
	for waitForChange(ctx, seen) {
		l := newLoader(flags, environ, places)
		next, err := l.load(current.stamps[current.Path] == nil)
		if l.in.outOfDescriptors {
			// No edit will put that right, so seen stays as it is, and the next poll tries again.
			if !wasBroken && err != nil {
				wasBroken = true
				broken(err)
			}
			continue
		}
		seen = l.in.stamps
		if err == nil {
			err = checkNotEmptied(current.stamps, seen)
		}
		if err != nil {
			wasBroken = true
			broken(err)
			continue
		}
		err = keepServers(current, next)
		if wasBroken || !sameSettings(current, next) {
			apply(next)
		}
		current = next
		wasBroken = err != nil
		if wasBroken {
			broken(err)
		}
	}
}

// waitForChange waits until the files differ from seen and have settled. It returns false if ctx ends first.
func waitForChange(ctx context.Context, seen stamps) bool {
	for wait.Sleep(ctx, wait.Aligned(pollInterval)) {
		now := seen.renew()
		if now.equal(seen) {
			continue
		}
		if wait.Sleep(ctx, settleTime) && now.equal(now.renew()) {
			return true
		}
	}
	return false
}

// checkNotEmptied refuses a file that has lost all its content. An editor that
// saves in place empties the file first, and may be slow to write it.
func checkNotEmptied(before, after stamps) error {
	for path, now := range after {
		old := before[path]
		if old != nil && now != nil && old.Size() > 0 && now.Size() == 0 {
			return &Error{File: path, Message: "the file is now empty; save it again with content, if only a comment"}
		}
	}
	return nil
}

// keepServers puts back into next the servers that worked under current and could
// not start now, so that a typo in a key file stops none. The error names them.
// A server whose tools the edit renames or filters differently is not kept.
func keepServers(current, next *Config) error {
	var kept []error
	for _, name := range slices.Sorted(maps.Keys(next.Servers)) {
		now := next.Servers[name]
		was, known := current.Servers[name]
		worked := known && !was.Disabled && was.Problem == ""
		if now.Problem == "" || !worked || !sameTools(was, now) {
			continue
		}
		next.Servers[name] = was
		kept = append(kept, fmt.Errorf("the server %q keeps its old settings, and the rest applies; with the new ones, %s. To stop it, set mcpServers.%s.disabled", name, now.Problem, name))
	}
	if kept != nil {
		next.addSecrets(current.Secrets())
	}
	return errors.Join(kept...)
}

func sameTools(a, b Server) bool {
	return a.Prefix == b.Prefix && reflect.DeepEqual(a.IncludeTools, b.IncludeTools) &&
		slices.Equal(a.ExcludeTools, b.ExcludeTools) && slices.Equal(a.ReadOnlyTools, b.ReadOnlyTools)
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
