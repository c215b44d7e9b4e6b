package workspace

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"

	"mcp-agent-proxy/internal/git"
)

// A walk visits, in order, the files that a task may read and git would not
// ignore. It follows no symlink. Its start is never ignored: that was asked for.
type walk struct {
	view  *view
	glob  string // for files: a name, or a path below start; "!" first for the others; "" for all
	depth int    // folders this deep are visited, not entered; 0 for no limit
	// visit is given each file with its folder, which is open only during the call.
	visit func(dir directory, rel string, kind fs.FileMode) (more bool)

	start      string
	tracked    func() map[string]bool // see view.tracked
	unreadable []string               // what the system would not let us open, as the tools take it
}

func (w *walk) run(ctx context.Context, name string) error {
	v := w.view
	w.glob = strings.TrimPrefix(w.glob, "./")
	if !doublestar.ValidatePattern(w.glob) {
		return fmt.Errorf("%q is not a valid glob; write one such as *.go or src/**/*.{js,ts}", w.glob)
	}
	start, err := v.readable(name)
	if err != nil {
		return err
	}
	w.start, w.unreadable = start, []string{}
	w.tracked = sync.OnceValue(func() map[string]bool { return v.tracked(ctx, start, git.TrackedIgnored) })
	info, err := v.root.Stat(start)
	if err != nil {
		return fileError(name, err)
	}
	if !info.IsDir() {
		return w.visitOnly(name, info.Mode().Type())
	}
	dir, err := openDirectory(v.root, start)
	if err != nil {
		w.noteUnreadable(start)
		return nil
	}
	defer dir.close()
	w.visitEntries(ctx, level{dir: dir, rel: start, depth: 1, rules: rulesAbove(v.dir, filepath.Join(v.dir, start)), guarded: true})
	return ctx.Err()
}

// visitOnly is the whole of a walk that starts at a file.
func (w *walk) visitOnly(name string, kind fs.FileMode) error {
	parent, err := openDirectory(w.view.root, path.Dir(w.start))
	if err != nil {
		return fileError(name, err)
	}
	defer parent.close()
	w.visit(parent, w.start, kind)
	return nil
}

// A level is a folder that the walk is in.
type level struct {
	dir     directory
	rel     string
	depth   int
	rules   ignoreRules
	ignored bool // an ignore rule matches it, or a folder on the way
	guarded bool // something beneath it may be protected
}

func (w *walk) visitEntries(ctx context.Context, l level) (more bool) {
	v := w.view
	entries, err := l.dir.list()
	if err != nil {
		w.noteUnreadable(l.rel)
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	abs := filepath.Join(v.dir, l.rel)
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return strings.EqualFold(entry.Name(), ".gitignore") }) {
		l.rules = l.rules.with(abs, ".gitignore")
	}
	for _, entry := range entries {
		rel := path.Join(l.rel, entry.Name())
		ignored := l.ignored || len(l.rules) > 0 && l.rules.ignore(filepath.Join(abs, entry.Name()), entry.IsDir())
		if ignored && !w.tracked()[rel] || !w.canRead(l, rel) {
			continue
		}
		more := true
		if entry.IsDir() && l.depth != w.depth {
			more = w.enter(ctx, l, rel, ignored)
		} else if w.matches(rel) {
			more = w.visit(l.dir, rel, entry.Type())
		}
		if !more || ctx.Err() != nil {
			return false
		}
	}
	return true
}

// enter visits what is in rel, one of the folders in parent.
func (w *walk) enter(ctx context.Context, parent level, rel string, ignored bool) (more bool) {
	dir, err := parent.dir.enter(path.Base(rel))
	if err != nil {
		w.noteUnreadable(rel)
		return true
	}
	defer dir.close()
	guarded := parent.guarded && w.view.holdsProtected(filepath.Join(w.view.dir, rel))
	return w.visitEntries(ctx, level{dir: dir, rel: rel, depth: parent.depth + 1, rules: parent.rules, ignored: ignored, guarded: guarded})
}

// canRead is the view's, without the costly look at the protected paths where there is none.
func (w *walk) canRead(l level, rel string) bool {
	if l.guarded {
		return w.view.canRead(rel)
	}
	return w.view.folder.Rights.CanRead(rel)
}

func (w *walk) noteUnreadable(dir string) {
	w.unreadable = append(w.unreadable, w.view.show(dir)+"/")
}

func (w *walk) matches(rel string) bool {
	glob, negated := strings.CutPrefix(w.glob, "!")
	// A name such as [id].tsx also stands for itself.
	is := func(name string) bool { return name == glob || doublestar.MatchUnvalidated(glob, name) }
	if !strings.Contains(glob, "/") {
		return glob == "" || is(path.Base(rel)) != negated
	}
	return (is(strings.TrimPrefix(rel, w.start+"/")) || is(w.view.show(rel))) != negated
}

// text joins the lines that the walk found. For a model it adds a note if there are
// none, if some files could not be read, and the note last unless that is empty.
func (w *walk) text(lines []string, none, last string) string {
	text := strings.Join(lines, "\n")
	if w.view.folder.ForScript {
		return text
	}
	if len(lines) == 0 {
		text = withNote(text, "%s", none)
	}
	if len(w.unreadable) > 0 {
		text = withNote(text, "%d files or folders could not be read", len(w.unreadable))
	}
	if last != "" {
		text = withNote(text, "%s", last)
	}
	return text
}
