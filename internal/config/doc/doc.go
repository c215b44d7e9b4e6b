// Package doc reads and edits settings files as people save them: JSON with
// comments and trailing commas, TOML, and env files.
//
// Errors name the file and the line, and never quote a value, which may be a
// secret. An edit changes only the bytes that it must.
package doc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes bounds a file. Claude Code keeps history in its settings, which
// then grow to tens of megabytes.
const MaxBytes = 128 << 20

// An Error is a fault in a file or flag that the user must fix.
type Error struct {
	File    string // "" for a flag
	Line    int    // 0 if unknown
	Message string
	Cause   error // may be nil
}

func (e *Error) Error() string {
	switch {
	case e.File == "":
		return e.Message
	case e.Line == 0:
		return e.File + ": " + e.Message
	}
	return e.File + ":" + strconv.Itoa(e.Line) + ": " + e.Message
}

func (e *Error) Unwrap() error { return e.Cause }

// ReadFile returns a file's bytes. A missing file matches fs.ErrNotExist.
func ReadFile(path string) ([]byte, error) {
	data, err := readBounded(path)
	if err == nil {
		return data, nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return nil, &Error{File: path, Message: "cannot read the file: " + err.Error(), Cause: err}
}

func readBounded(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var buf bytes.Buffer
	if info, err := f.Stat(); err == nil && info.Size() <= MaxBytes {
		buf.Grow(int(info.Size()) + bytes.MinRead)
		if _, err := buf.ReadFrom(io.LimitReader(f, MaxBytes+1)); err != nil || buf.Len() <= MaxBytes {
			return buf.Bytes(), err
		}
	}
	return nil, fmt.Errorf("it is larger than %d MiB, so it is hardly a settings file", MaxBytes>>20)
}

// Text turns a file's bytes into UTF-8 without a byte-order mark.
func Text(path string, data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err == nil && utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 {
		return text, nil
	}
	line := 0
	for l := range bytes.Lines(text) {
		if line++; !utf8.Valid(l) || bytes.IndexByte(l, 0) >= 0 {
			break
		}
	}
	return nil, &Error{File: path, Line: line, Message: "this is not UTF-8 text; save the file as UTF-8"}
}

// A Doc is one parsed file. It is immutable: edits return another.
type Doc struct {
	Path string
	TOML bool

	mark string // the file's byte-order mark, if any
	text []byte // the file, as Text returns it
	json []byte // what root was parsed from
	root hujson.Value
}

// Parse reads JSON with comments and trailing commas, or TOML if the file is
// so named. A file that holds no value is an empty object.
func Parse(path string, data []byte) (*Doc, error) {
	text, err := Text(path, data)
	if err != nil {
		return nil, err
	}
	d, err := parse(path, text, strings.Contains(strings.ToLower(path[strings.LastIndexAny(path, `/\`)+1:]), ".toml"))
	if err != nil {
		return nil, err
	}
	for mark := range encodings {
		if bytes.HasPrefix(data, []byte(mark)) {
			d.mark = mark
		}
	}
	return d, nil
}

var encodings = map[string]encoding.Encoding{
	"\xef\xbb\xbf": unicode.UTF8BOM,
	"\xff\xfe":     unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
	"\xfe\xff":     unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
}

// Bytes returns the file, in the encoding that it was read in.
func (d *Doc) Bytes() []byte {
	if d.mark == "" {
		return d.text
	}
	data, _ := encodings[d.mark].NewEncoder().Bytes(d.text) // valid UTF-8 always encodes
	return data
}

func parse(path string, text []byte, isTOML bool) (*Doc, error) {
	d := &Doc{Path: path, TOML: isTOML, text: text}
	var err error
	if isTOML {
		if d.json, err = tomlToJSON(path, text); err != nil {
			return nil, err
		}
	} else {
		d.json = withLineFeeds(text)
	}
	if at := tooDeep(d.json); at >= 0 {
		return nil, &Error{File: path, Line: 1 + bytes.Count(d.json[:at], []byte("\n")), Message: fmt.Sprintf("values are nested more than %d deep; close the [ and { before this", maxDepth)}
	}
	if d.root, err = hujson.Parse(d.json); err != nil {
		// Only blanks and comments may come before a value.
		empty, emptyErr := hujson.Parse(append(d.json, "{}"...))
		if emptyErr != nil || empty.StartOffset != len(d.json) {
			return nil, syntaxError(path, d.json, err)
		}
		d.root = empty
	}
	if d.Root().Kind() != Object {
		return nil, d.Root().Errorf("expected an object in { }, found %s", d.Root().describe())
	}
	return d, nil
}

// maxDepth keeps hujson, which recurses without a limit, from overflowing the stack.
const maxDepth = 1000

// tooDeep returns the offset at which nesting passes maxDepth, or -1.
func tooDeep(text []byte) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '[', '{':
			if depth++; depth > maxDepth {
				return i
			}
		case ']', '}':
			depth--
		case '"':
			i += stringLength(text[i:]) - 1
		case '/':
			i += max(commentLength(text[i:])-1, 0)
		}
	}
	return -1
}

// stringLength returns the length of the string that text starts with.
func stringLength(text []byte) int {
	i := 1
	for ; i < len(text) && text[i] != '"'; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return i + 1
}

// commentLength returns the length of the comment that text starts with, or 0.
func commentLength(text []byte) int {
	if bytes.HasPrefix(text, []byte("//")) {
		line, _, _ := bytes.Cut(text, []byte("\n"))
		return len(line)
	}
	if rest, ok := bytes.CutPrefix(text, []byte("/*")); ok {
		_, after, _ := bytes.Cut(rest, []byte("*/"))
		return len(text) - len(after)
	}
	return 0
}

// withLineFeeds copies text so that every line, and so every comment, ends in
// a line feed. Offsets stay as they are.
func withLineFeeds(text []byte) []byte {
	out := append(append(make([]byte, 0, len(text)+len("\n{}")), text...), '\n')
	for i, c := range text {
		if c == '\r' && out[i+1] != '\n' {
			out[i] = '\n'
		}
	}
	return out
}

const fenceHint = "; remove the ``` lines, which belong to the page that this was copied from"

func tomlToJSON(path string, text []byte) ([]byte, error) {
	table := map[string]any{}
	if err := toml.Unmarshal(text, &table); err != nil {
		e := &Error{File: path, Message: "invalid TOML: " + strings.TrimPrefix(err.Error(), "toml: ")}
		if at, ok := errors.AsType[*toml.DecodeError](err); ok {
			e.Line, _ = at.Position()
		}
		switch lines := strings.Split("\n"+string(text), "\n"); {
		case e.Line >= len(lines):
		case strings.HasPrefix(lines[e.Line], "```"):
			e.Message += fenceHint
		case strings.Contains(lines[e.Line], "\u00a0"):
			e.Message = "invalid TOML: this line has a non-breaking space; replace it with a plain one"
		}
		return nil, e
	}
	out, err := json.Marshal(table)
	if err != nil {
		return nil, &Error{File: path, Message: "a number is inf or nan; write a finite one"}
	}
	return out, nil
}

// syntaxError rewords hujson's error, which has no fields and quotes values.
func syntaxError(path string, text []byte, err error) error {
	var line, column int
	_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d:", &line, &column) // both stay 0 if the wording changes
	cause := errors.Unwrap(err).Error()
	literal, isLiteral := strings.CutPrefix(cause, "invalid literal: ")
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return &Error{File: path, Line: 1 + bytes.Count(bytes.TrimRight(text, blanks), []byte("\n")), Message: "invalid JSON: the file ends too early; close every quote, comment, [ and {"}
	case isLiteral && !strings.HasPrefix(literal, `"`):
		cause = "expected a number, true, false or null; put text in double quotes"
	case isLiteral && strings.Contains(literal, "\n"):
		cause = "a string does not end on its line; close the quote, or write \\n for a line break"
	case isLiteral:
		cause = `a string holds a tab or a lone backslash; write \t for a tab, and \\ or / in a path`
	case strings.ContainsAny(cause, "“”‘’") || strings.Contains(cause, `'\''`):
		cause += `; use straight double quotes (")`
	case strings.Contains(cause, `'\u00a0'`):
		cause += "; replace this non-breaking space with a plain one"
	case strings.Contains(cause, "'`'"):
		cause += fenceHint
	case strings.Contains(cause, "'#'"):
		cause += "; start a comment with //"
	case strings.Contains(cause, "expecting ','"):
		cause += "; a comma may be missing before this"
	case strings.Contains(cause, "':' after top-level"):
		cause += "; put { } around the whole file"
	}
	return &Error{File: path, Line: line, Message: fmt.Sprintf("invalid JSON at column %d: %s", column, cause)}
}

// Root returns the file's top-level object.
func (d *Doc) Root() Node { return Node{doc: d, value: &d.root} }
