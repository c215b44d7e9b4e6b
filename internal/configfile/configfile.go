// Package configfile reads and edits settings files as people save them: JSON with
// comments and trailing commas, TOML, and env files.
//
// Errors name the file and the line, and never quote a value, which may be a
// secret. An edit changes only the bytes that it must.
package configfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding"

	"mcp-agent-proxy/internal/text"
)

// maxBytes bounds a file. Claude Code keeps history in its settings, which
// then grow to tens of megabytes.
const maxBytes = 128 << 20

var errTooLarge = fmt.Errorf("it is larger than %d MiB, so it is hardly a settings file", maxBytes>>20)

// An Error is a mistake in a file or flag that the user must fix.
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
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > maxBytes {
		return nil, errTooLarge
	}
	data, err := text.ReadRaw(f, info.Size(), maxBytes+1)
	if len(data) > maxBytes { // a pipe has no size
		return nil, errTooLarge
	}
	return data, err
}

// Text returns the text in a file's bytes, or an error at the first line that is not text.
func Text(path string, data []byte) ([]byte, error) {
	decoded := text.Decode(data)
	if text.Valid(decoded) {
		return decoded, nil
	}
	number := 0
	for line := range bytes.Lines(decoded) {
		number++
		if !text.Valid(line) {
			break
		}
	}
	return nil, &Error{File: path, Line: number, Message: "this is not UTF-8 text; save the file as UTF-8"}
}

// A Doc is one parsed file. It is immutable: edits return another.
type Doc struct {
	Path string
	TOML bool

	encoding encoding.Encoding // how the file was saved
	text     []byte            // the file, as Text returns it
	json     []byte            // what root was parsed from
	root     hujson.Value
}

// Read is ReadFile, and then Parse.
func Read(path string) (*Doc, error) {
	data, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse reads JSON with comments and trailing commas, or TOML if the file is
// so named. A file that holds no value is an empty object. The Doc keeps data.
func Parse(path string, data []byte) (*Doc, error) {
	decoded, err := Text(path, data)
	if err != nil {
		return nil, err
	}
	name := path[strings.LastIndexAny(path, `/\`)+1:]
	d, err := parse(path, decoded, strings.Contains(strings.ToLower(name), ".toml"))
	if err != nil {
		return nil, err
	}
	d.encoding = text.EncodingOf(data)
	return d, nil
}

// Bytes returns the file, in the encoding that it was read in. The caller must not change them.
func (d *Doc) Bytes() []byte { return text.Encode(d.encoding, d.text) }

// ParseValue reads one value of any kind, as Parse reads JSON, and returns it as standard JSON.
// The name stands for the text in errors.
func ParseValue(name string, text []byte) ([]byte, error) {
	d, err := parseAny(name, text, false)
	if err != nil {
		return nil, err
	}
	if d.root.StartOffset >= len(d.json) {
		return nil, &Error{File: name, Message: "this is empty; write a JSON value, such as {}"}
	}
	return d.Root().JSON(), nil
}

func parse(path string, text []byte, isTOML bool) (*Doc, error) {
	d, err := parseAny(path, text, isTOML)
	if err == nil && d.Root().Kind() != Object {
		return nil, d.Root().Errorf("expected an object in { }, found %s", d.Root().describe())
	}
	return d, err
}

func parseAny(path string, text []byte, isTOML bool) (*Doc, error) {
	d := &Doc{Path: path, TOML: isTOML, encoding: encoding.Nop, text: text}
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
			return nil, syntaxError(path, d.json)
		}
		d.root = empty
	}
	return d, nil
}

// Root returns the file's top-level object.
func (d *Doc) Root() Node { return Node{doc: d, value: &d.root} }
