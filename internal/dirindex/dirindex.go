// Package dirindex remembers the names in a tree of folders, so that a tool call
// can ask where a name occurs without walking the tree.
//
// It reads a folder again only when that has changed. It follows no symlink,
// leaves out .git and installed packages, and stops at MaxFolders or MaxNames,
// nearest the root first.
package dirindex

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"mcp-agent-proxy/internal/grant"
)

// The most that an Index holds.
const (
	MaxFolders = 50_000
	MaxNames   = 1_000_000
)

// Poll checks a tree of up to smallTree folders every time. A larger one waits
// pausePerFolder for each further folder, which keeps polling below one percent of a core.
const (
	smallTree      = 32
	pausePerFolder = time.Millisecond
)

var skipped = []string{".git", "node_modules", ".venv", "__pycache__"}

// An Index covers one tree. It is safe for concurrent use.
type Index struct {
	root   string
	wanted func(rel string) bool

	mu      sync.Mutex
	folders map[string]*folder   // by slash-separated path from root
	holders map[string][]*folder // by the folded name of an entry
	names   int
	files   []string // the wanted ones; replaced, never changed
	// began and ended are of the last check.
	began, ended time.Time
}

type folder struct {
	path  string
	stamp Stamp
	names []string // folded
	files []string // the wanted ones
}

// New returns an index of root that is empty until it is refreshed. wanted picks
// the files that Files lists, by their slash-separated paths from root.
func New(root string, wanted func(rel string) bool) *Index {
	return &Index{root: root, wanted: wanted, folders: map[string]*folder{}, holders: map[string][]*folder{}}
}

// Files returns the wanted files. The caller must not change the slice.
func (x *Index) Files() []string {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.files
}

// Holders returns the absolute paths of the folders that have an entry of this
// name, whatever its case and Unicode form.
func (x *Index) Holders(name string) (paths []string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, f := range x.holders[grant.Fold(name)] {
		paths = append(paths, f.path)
	}
	return paths
}

// Refresh brings the index up to date.
func (x *Index) Refresh() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.refresh()
}

// Poll is Refresh, but does nothing if the tree was checked since a time, or is large and was checked a moment ago.
func (x *Index) Poll(since time.Time) {
	x.mu.Lock()
	defer x.mu.Unlock()
	pause := time.Duration(len(x.folders)-smallTree) * pausePerFolder
	if !x.began.After(since) && time.Since(x.ended) >= pause {
		x.refresh()
	}
}

func (x *Index) refresh() {
	x.began = time.Now()
	var queue []string
	if x.folders["."] == nil {
		queue = append(queue, ".")
	}
	for rel, f := range x.folders {
		if f.stamp.Changed(f.path) {
			queue = append(queue, rel)
		}
	}
	changed := len(queue) > 0
	for len(queue) > 0 {
		queue = append(queue[1:], x.read(queue[0])...)
	}
	if changed {
		x.files = nil
		for _, f := range x.folders {
			x.files = append(x.files, f.files...)
		}
		slices.Sort(x.files)
	}
	x.ended = time.Now()
}

// read lists a folder, and returns the folders in it that the index lacks.
func (x *Index) read(rel string) (unknown []string) {
	f := x.folders[rel]
	if f == nil {
		if len(x.folders) >= MaxFolders || x.names >= MaxNames {
			return nil
		}
		f = &folder{path: filepath.Join(x.root, rel)}
		x.folders[rel] = f
	}
	f.stamp = f.stamp.Renew(f.path)  // first, so that a change during the listing shows next time
	entries, _ := os.ReadDir(f.path) // what we cannot list, no server of this user can
	names := make([]string, 0, len(entries))
	f.files = nil
	for _, entry := range entries {
		names = append(names, grant.Fold(entry.Name()))
		child := path.Join(rel, entry.Name())
		if !entry.IsDir() && x.wanted(child) {
			f.files = append(f.files, child)
		}
		if entry.IsDir() && x.folders[child] == nil && !slices.Contains(skipped, entry.Name()) {
			unknown = append(unknown, child)
		}
	}
	x.setNames(f, names)
	if !f.stamp.exists() {
		delete(x.folders, rel)
	}
	return unknown
}

func (x *Index) setNames(f *folder, names []string) {
	if slices.Equal(f.names, names) {
		return
	}
	for _, name := range f.names {
		x.holders[name] = slices.DeleteFunc(x.holders[name], func(other *folder) bool { return other == f })
		if len(x.holders[name]) == 0 {
			delete(x.holders, name)
		}
	}
	for _, name := range names {
		x.holders[name] = append(x.holders[name], f)
	}
	x.names += len(names) - len(f.names)
	f.names = names
}
