package configfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
)

// maxDepth keeps hujson, which recurses without a limit, from overflowing the stack.
const maxDepth = 1000

// tooDeep returns the offset at which nesting passes maxDepth, or -1.
func tooDeep(text []byte) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '[', '{':
			depth++
			if depth > maxDepth {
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
		column := 1 // in bytes
		if at, ok := errors.AsType[*toml.DecodeError](err); ok {
			e.Line, column = at.Position()
		}
		lines := strings.Split("\n"+string(text), "\n")
		if e.Line >= len(lines) {
			return nil, e
		}
		line := lines[e.Line]
		char, size := utf8.DecodeRuneInString(line[min(max(column-1, 0), len(line)):])
		switch {
		case strings.HasPrefix(line, "```"):
			e.Message += fenceHint
		case strings.Contains(line, "\u00a0"):
			e.Message = "invalid TOML: this line has a non-breaking space; replace it with a plain one"
		case strings.Contains(e.Message, "invalid escape"), strings.Contains(e.Message, "escape sequence"):
			e.Message = `invalid TOML: a string holds a lone backslash; write \\ or / in a path, or put it in single quotes`
		case strings.Contains(e.Message, "expected keyword"): // to the parser, npx is a misspelt nan
			e.Message = "invalid TOML: expected a number, true or false; put text in quotes"
		case strings.ContainsRune("“”‘’", char):
			e.Message = fmt.Sprintf(`invalid TOML: unexpected %c; use straight quotes (")`, char)
		case size > 1: // the parser would take its first byte for the character
			e.Message = fmt.Sprintf("invalid TOML: unexpected character %#U; remove it, or put the text in quotes", char)
		}
		return nil, e
	}
	out, err := json.Marshal(table)
	if err != nil {
		return nil, &Error{File: path, Message: "a number is inf or nan; write a finite one"}
	}
	return out, nil
}

// syntaxError says where and why text is not JSON with comments. hujson's own
// error has no fields and quotes values, so encoding/json finds the place.
func syntaxError(path string, text []byte) error {
	standard := append(withoutExtensions(text), ' ') // an error at this space means that the text ends too early
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(standard, new(json.RawMessage)))
	if !ok || int(syntax.Offset) == len(standard) {
		return &Error{
			File:    path,
			Line:    1 + bytes.Count(bytes.TrimRight(text, blanks), []byte("\n")),
			Message: "invalid JSON: the file ends too early; close every quote, comment, [ and {",
		}
	}
	at := int(syntax.Offset) - 1
	lineStart := bytes.LastIndexByte(text[:at], '\n') + 1
	column := 1 + utf8.RuneCount(text[lineStart:at])
	return &Error{
		File:    path,
		Line:    1 + bytes.Count(text[:at], []byte("\n")),
		Message: fmt.Sprintf("invalid JSON at column %d: %s", column, syntaxAdvice(standard, at)),
	}
}

// withoutExtensions returns a copy of text with spaces in place of comments and trailing commas.
func withoutExtensions(text []byte) []byte {
	out := bytes.Clone(text)
	for i := 0; i < len(out); i++ {
		switch out[i] {
		case '"':
			i += stringLength(out[i:]) - 1
		case '/':
			copy(out[i:], bytes.Repeat([]byte(" "), commentLength(out[i:])))
		case ']', '}':
			before, hasComma := bytes.CutSuffix(bytes.TrimRight(out[:i], blanks), []byte(","))
			if hasComma && endsInValue(before) {
				out[len(before)] = ' '
			}
		}
	}
	return out
}

// endsInValue reports whether the last thing in text, which has no comments, is a value or a key.
func endsInValue(text []byte) bool {
	text = bytes.TrimRight(text, blanks)
	return len(text) > 0 && strings.IndexByte("[{:,", text[len(text)-1]) < 0
}

// syntaxAdvice describes the unexpected character at the offset at, without quoting a value.
func syntaxAdvice(text []byte, at int) string {
	char, _ := utf8.DecodeRune(text[at:])
	isWord := unicode.IsLetter(char) || unicode.IsDigit(char)
	afterBlank := at > 0 && strings.IndexByte(blanks, text[at-1]) >= 0
	switch {
	case inString(text, at) && (char == '\n' || char == '\r'):
		return `a string does not end on its line; close the quote, or write \n for a line break`
	case inString(text, at):
		return `a string holds a tab or a lone backslash; write \t for a tab, and \\ or / in a path`
	case strings.ContainsRune("“”‘’'", char):
		return fmt.Sprintf(`unexpected %c; use straight double quotes (")`, char)
	case char == '\u00a0':
		return "replace this non-breaking space with a plain one"
	case char == '`':
		return "unexpected `" + fenceHint
	case char == '#':
		return "unexpected #; start a comment with //"
	case char == ':' && json.Valid(text[:at]):
		return "unexpected :; put { } around the whole file"
	case json.Valid(text[:at]):
		return "there is more after the end of the object; remove it, or the } that comes too early"
	case endsInValue(text[:at]) && (strings.ContainsRune(`"{[`, char) || isWord && afterBlank):
		return "a colon or a comma may be missing before this"
	case isWord:
		return "expected a number, true, false or null; put text and keys in double quotes"
	}
	return fmt.Sprintf("unexpected character %q", char)
}

// inString reports whether the offset at is inside a string of text, which has no comments.
func inString(text []byte, at int) bool {
	i := 0
	for i < at {
		if text[i] == '"' {
			i += stringLength(text[i:])
		} else {
			i++
		}
	}
	return i > at
}
