package changes

import (
	"bytes"
	"fmt"
	"io/fs"
	"strings"
	"unicode"

	"github.com/rogpeppe/go-internal/diff"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/text"
)

// A Delta takes one file from one version to another.
type Delta struct {
	Path          string // from the workspace, with slashes
	Before, After Version
}

// whyNoLines says why the delta cannot be shown as lines, or returns "".
func (d Delta) whyNoLines() string {
	switch {
	case !d.Before.kept() || !d.After.kept():
		return "its content was not kept, since it is past the limits on size"
	case hasNUL(d.Before.lines()) || hasNUL(d.After.lines()):
		return "it is binary"
	}
	return ""
}

// lines returns what a diff compares: the text of a UTF-16 file, and any other file's bytes, so that its patch applies.
func (v Version) lines() []byte {
	if hasNUL(v.Data) {
		return text.Decode(v.Data)
	}
	return v.Data
}

func hasNUL(data []byte) bool { return bytes.IndexByte(data, 0) >= 0 }

// count says how many lines the delta adds and removes.
func (d Delta) count() task.Change {
	change := task.Change{Path: d.Path, Binary: d.whyNoLines() != ""}
	if change.Binary {
		return change
	}
	for line := range bytes.Lines(hunks(withoutCommonEnds(d.Before.lines(), d.After.lines()))) {
		switch line[0] {
		case '+':
			change.Added++
		case '-':
			change.Removed++
		}
	}
	return change
}

// withoutCommonEnds drops the lines with which both texts start, and both end.
// A diff takes time for each line, and most changes to a large file are small.
func withoutCommonEnds(a, b []byte) (restOfA, restOfB []byte) {
	same := text.CommonPrefix(a, b)
	start := bytes.LastIndexByte(a[:same], '\n') + 1
	a, b = a[start:], b[start:]

	same = text.CommonSuffix(a, b)
	_, end, _ := bytes.Cut(a[len(a)-same:], []byte("\n")) // what is before it may be only a part of a line
	return a[:len(a)-len(end)], b[:len(b)-len(end)]
}

// hunks returns a unified diff without its header.
func hunks(before, after []byte) []byte {
	patch := diff.Diff("a", before, "b", after)
	return patch[max(bytes.Index(patch, []byte("@@")), 0):]
}

// Patch returns the delta in git's format, or else why it cannot. mask sees
// each side whole, so it finds a secret of several lines too.
func (d Delta) Patch(mask func(string) string) (patch, omitted string) {
	if why := d.whyNoLines(); why != "" {
		return "", why
	}
	if d.Before.exists() && d.After.exists() && d.Before.mode().Type() != d.After.mode().Type() {
		// To git, a file and a symlink are never two versions of one thing.
		deletion, _ := Delta{Path: d.Path, Before: d.Before}.Patch(mask)
		creation, _ := Delta{Path: d.Path, After: d.After}.Patch(mask)
		return deletion + creation, ""
	}
	from, to := quotePath("a/"+d.Path), quotePath("b/"+d.Path)
	var out strings.Builder
	fmt.Fprintf(&out, "diff --git %s %s\n", from, to)
	switch oldMode, newMode := gitMode(d.Before.mode()), gitMode(d.After.mode()); {
	case !d.Before.exists():
		from = "/dev/null"
		fmt.Fprintf(&out, "new file mode %s\n", newMode)
	case !d.After.exists():
		to = "/dev/null"
		fmt.Fprintf(&out, "deleted file mode %s\n", oldMode)
	case oldMode != newMode:
		fmt.Fprintf(&out, "old mode %s\nnew mode %s\n", oldMode, newMode)
	}
	if body := hunks([]byte(mask(string(d.Before.lines()))), []byte(mask(string(d.After.lines())))); len(body) > 0 {
		fmt.Fprintf(&out, "--- %s\n+++ %s\n%s", from, to, body)
	}
	return out.String(), ""
}

func gitMode(mode fs.FileMode) string {
	switch {
	case mode&fs.ModeSymlink != 0:
		return "120000"
	case mode&0o100 != 0:
		return "100755"
	}
	return "100644"
}

// quotePath keeps a name with a line end in it from passing for lines of the patch. Git reads octal escapes, and not Go's others.
func quotePath(path string) string {
	if !strings.ContainsFunc(path, unicode.IsControl) && !strings.ContainsAny(path, `"\`) {
		return path
	}
	var quoted strings.Builder
	for _, b := range []byte(path) {
		switch named := strings.IndexByte("\t\n\r\"\\", b); {
		case named >= 0:
			quoted.Write([]byte{'\\', `tnr"\`[named]})
		case b < ' ' || b > '~':
			fmt.Fprintf(&quoted, `\%03o`, b)
		default:
			quoted.WriteByte(b)
		}
	}
	return `"` + quoted.String() + `"`
}
