package workspace

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"mcp-agent-proxy/internal/git"
	"mcp-agent-proxy/internal/lazy"
)

// A Tree is a folder's files, for finding out which of them a program has changed.
type Tree struct {
	view    func() *view
	tracked func() map[string]bool
}

// Tree returns the folder's tree. It looks at the disk only when it is used, until ctx ends.
func (f Folder) Tree(ctx context.Context) *Tree {
	t := &Tree{view: sync.OnceValue(f.judge)}
	// All of them, since the rules may change while the tree is in use.
	t.tracked = sync.OnceValue(func() map[string]bool { return t.view().tracked(ctx, ".", git.Tracked) })
	return t
}

// CanRead reports whether the task may read the file at rel.
func (t *Tree) CanRead(rel string) bool { return t.view().canRead(rel) }

// GitEnviron is the environment in which to run git in the folder.
func (t *Tree) GitEnviron() []string { return t.view().gitEnviron() }

// Walk visits the files and symlinks at and below start, from several goroutines. It follows no
// symlink. What it passes over is visited with a nil info: whatever git would ignore below
// start, and folders that are denied or unreadable. Denied files are not passed over.
func (t *Tree) Walk(ctx context.Context, start string, visit func(rel string, info fs.FileInfo)) error {
	dir := t.view().dir
	abs := filepath.Join(dir, start)
	w := &treeWalk{tree: t, dir: dir, visit: visit}
	w.group.SetLimit(runtime.GOMAXPROCS(0))
	if info, err := os.Lstat(abs); err == nil && realPath(filepath.Dir(abs)) == filepath.Dir(abs) {
		w.take(ctx, start, fs.FileInfoToDirEntry(info), rulesAbove(dir, abs), false)
	}
	_ = w.group.Wait() // its goroutines return no error
	return context.Cause(ctx)
}

// tempName matches the names of the files that save is still writing.
var tempName = lazy.Regexp(`^\.[A-Z2-7]{26}\.tmp$`)

type treeWalk struct {
	tree  *Tree
	dir   string
	visit func(rel string, info fs.FileInfo)
	group errgroup.Group
}

// take visits a file, or enters a folder.
func (w *treeWalk) take(ctx context.Context, rel string, entry fs.DirEntry, rules ignoreRules, ignored bool) {
	switch kind := entry.Type(); {
	case kind.IsDir():
		enter := func() error {
			w.enter(ctx, rel, rules, ignored)
			return nil
		}
		if !w.group.TryGo(enter) {
			_ = enter()
		}
	case tempName().MatchString(entry.Name()):
	case kind.IsRegular() || kind&fs.ModeSymlink != 0:
		if info, err := entry.Info(); err == nil {
			w.visit(rel, info)
		}
	}
}

func (w *treeWalk) enter(ctx context.Context, dir string, rules ignoreRules, inIgnored bool) {
	if ctx.Err() != nil || !w.tree.CanRead(dir) {
		w.visit(dir, nil)
		return
	}
	abs := filepath.Join(w.dir, dir)
	entries, err := os.ReadDir(abs)
	if err != nil {
		w.visit(dir, nil)
		return
	}
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == ".gitignore" }) {
		rules = rules.with(abs, ".gitignore")
	}
	for _, entry := range entries {
		rel := path.Join(dir, entry.Name())
		ignored := inIgnored || rules.ignore(filepath.Join(abs, entry.Name()), entry.IsDir())
		if ignored && !w.tree.tracked()[rel] {
			w.visit(rel, nil)
		} else {
			w.take(ctx, rel, entry, rules, ignored)
		}
	}
}
