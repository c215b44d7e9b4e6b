package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// A walk visits, in order, the files that a task may read and git would not
// ignore. It follows no symlink. Its start is never ignored: that was asked for.
type walk struct {
	*view
	start      string
	glob       string // for files: a name, or a path below start; "!" first for the others; "" for all
	depth      int    // folders this deep are visited, not entered; 0 for no limit
	visit      func(rel string, kind fs.FileMode) (more bool)
	unreadable int
}

func (w *walk) run(ctx context.Context, name string) error {
	if w.glob = strings.TrimPrefix(w.glob, "./"); !doublestar.ValidatePattern(w.glob) {
		return fmt.Errorf("%q is not a valid glob; write one such as *.go or src/**/*.{js,ts}", w.glob)
	}
	var err error
	if w.start, err = w.readable(name); err != nil {
		return err
	}
	info, err := w.root.Stat(w.start)
	switch {
	case err != nil:
		return fileError(name, err)
	case info.IsDir():
		w.enter(ctx, w.start, 1, rulesAbove(w.dir, filepath.Join(w.dir, w.start)))
	default:
		w.visit(w.start, info.Mode().Type())
	}
	return ctx.Err()
}

func (w *walk) enter(ctx context.Context, dir string, depth int, rules ignoreRules) (more bool) {
	entries, err := w.readDir(dir)
	if err != nil {
		w.unreadable++
	}
	rules = rules.with(filepath.Join(w.dir, dir), ".gitignore")
	for _, entry := range entries {
		rel := path.Join(dir, entry.Name())
		switch more = true; {
		case rules.ignore(filepath.Join(w.dir, rel), entry.IsDir()) || !w.canRead(rel):
		case entry.IsDir() && depth != w.depth:
			more = w.enter(ctx, rel, depth+1, rules)
		case w.matches(rel):
			more = w.visit(rel, entry.Type())
		}
		if !more || ctx.Err() != nil {
			return false
		}
	}
	return true
}

func (w *walk) readDir(rel string) ([]fs.DirEntry, error) {
	dir, err := w.root.Open(rel)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	entries, err := dir.ReadDir(-1)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

func (w *walk) matches(rel string) bool {
	glob, negated := strings.CutPrefix(w.glob, "!")
	// A name such as [id].tsx also stands for itself.
	is := func(name string) bool { return name == glob || doublestar.MatchUnvalidated(glob, name) }
	if !strings.Contains(glob, "/") {
		return glob == "" || is(path.Base(rel)) != negated
	}
	return (is(strings.TrimPrefix(rel, w.start+"/")) || is(w.show(rel))) != negated
}

// answer joins the lines that a walk found, and says what it missed.
func (w *walk) answer(lines []string, none string) string {
	answer := strings.Join(lines, "\n")
	if len(lines) == 0 {
		answer = withNote("", "%s", none)
	}
	if w.unreadable > 0 {
		answer = withNote(answer, "%d files or folders could not be read", w.unreadable)
	}
	return answer
}

type listArgs struct {
	Path   string `json:"path,omitempty" jsonschema:"by default the working folder"`
	Glob   string `json:"glob,omitempty" jsonschema:"only files like *.go or src/**/*.{js,ts}"`
	Depth  int    `json:"depth,omitempty" jsonschema:"1 lists only the folder's own files and folders"`
	Offset int    `json:"offset,omitempty" jsonschema:"how many entries to skip"`
	Limit  int    `json:"limit,omitempty" jsonschema:"default 1000"`
}

func (v *view) listFiles(ctx context.Context, a listArgs) (string, error) {
	limit := bounded(a.Limit, 1000, 20_000)
	var lines []string
	var found int
	var more bool
	w := walk{view: v, glob: a.Glob, depth: a.Depth, visit: func(rel string, kind fs.FileMode) bool {
		if more = len(lines) == limit; more {
			return false
		}
		if found++; found > a.Offset {
			if rel = v.show(rel); kind.IsDir() {
				rel += "/"
			}
			lines = append(lines, rel)
		}
		return true
	}}
	if err := w.run(ctx, a.Path); err != nil {
		return "", err
	}
	answer := w.answer(lines, "no files")
	if more {
		answer = withNote(answer, "there are more; narrow with path, glob or depth, or go on with offset %d", found)
	}
	return answer, nil
}

type searchArgs struct {
	Pattern    string `json:"pattern" jsonschema:"a regular expression (RE2) for one line"`
	Path       string `json:"path,omitempty" jsonschema:"a folder or file; by default the working folder"`
	Glob       string `json:"glob,omitempty" jsonschema:"only files like *.go or src/**/*.{js,ts}"`
	Literal    bool   `json:"literal,omitempty" jsonschema:"take the pattern as plain text"`
	IgnoreCase bool   `json:"ignore_case,omitempty"`
	Limit      int    `json:"limit,omitempty" jsonschema:"default 200 lines"`
}

func (v *view) searchFiles(ctx context.Context, a searchArgs) (string, error) {
	if a.Literal && strings.Contains(a.Pattern, "\n") || !a.Literal && spansLines(a.Pattern) {
		return "", errors.New("the pattern holds a line end, but each line is searched by itself; search for one line")
	}
	if a.Literal {
		a.Pattern = regexp.QuoteMeta(a.Pattern)
	}
	if a.IgnoreCase {
		a.Pattern = "(?i)" + a.Pattern
	}
	pattern, err := regexp.Compile(a.Pattern)
	if err != nil {
		return "", fmt.Errorf("%w; to search for plain text, set literal", err)
	}
	limit := bounded(a.Limit, 200, 5000)
	var hits []string
	var more bool
	var long int
	w := walk{view: v, glob: a.Glob}
	w.visit = func(rel string, kind fs.FileMode) bool {
		if !kind.IsRegular() {
			return true
		}
		file, err := v.root.Open(rel)
		if err == nil {
			defer file.Close()
			err = eachLine(file, func(number int, line []byte, cut bool) bool {
				line = bytes.TrimSuffix(line, []byte("\n"))
				if at := pattern.FindIndex(line); at != nil {
					if more = len(hits) == limit; !more {
						hits = append(hits, fmt.Sprintf("%s:%d:%s", v.show(rel), number, excerpt(line, at[0])))
					}
				} else if cut {
					long++
				}
				return !more && ctx.Err() == nil
			})
		}
		if err != nil && !errors.Is(err, errBinary) {
			w.unreadable++
		}
		return !more
	}
	if err := w.run(ctx, a.Path); err != nil {
		return "", err
	}
	answer := w.answer(hits, "no matches")
	if long > 0 {
		answer = withNote(answer, "%d lines were searched only in their first %d bytes", long, maxReadBytes)
	}
	if more {
		answer = withNote(answer, "there are more; narrow the search, or raise limit")
	}
	return answer, nil
}

// spansLines reports whether a pattern spells out a line end, which no line holds.
func spansLines(pattern string) bool {
	re, err := syntax.Parse(pattern, syntax.Perl)
	return err == nil && slices.ContainsFunc(append([]*syntax.Regexp{re}, re.Sub...), func(part *syntax.Regexp) bool {
		return (part == re || re.Op == syntax.OpConcat) && part.Op == syntax.OpLiteral && slices.Contains(part.Rune, '\n')
	})
}

// excerpt returns a line or, of a long one, the part around an index.
func excerpt(line []byte, at int) string {
	const width = 400
	if len(line) <= width {
		return string(line)
	}
	from := max(0, min(at-width/4, len(line)-width))
	part := strings.ToValidUTF8(string(line[from:from+width]), "")
	if from > 0 {
		part = "…" + part
	}
	if from+width < len(line) {
		part += "…"
	}
	return part
}
