package configfile

import (
	"fmt"
	"strings"
	"unicode"

	"mcp-agent-proxy/internal/text"
)

// A Variable is one assignment of an env file.
type Variable struct {
	Name, Value string
	// Literal marks a value in single quotes, in which ${NAME} is plain text.
	Literal bool
}

// ParseEnv reads NAME=value lines, with comments, quotes and "export".
//
// The usual libraries drop "$WORD" from a password, turn an unset variable into
// nothing, and quote the rest of the file in their errors. This does not.
func ParseEnv(path string, data []byte) ([]Variable, error) {
	decoded, err := Text(path, data)
	if err != nil {
		return nil, err
	}
	all := text.UnixLines(string(decoded))
	var vars []Variable
	rest := all
	for {
		rest = strings.TrimLeftFunc(rest, unicode.IsSpace)
		if rest == "" {
			return vars, nil
		}
		if rest[0] == '#' {
			_, rest, _ = strings.Cut(rest, "\n")
			continue
		}
		v, after, problem := parseAssignment(rest)
		if problem != "" {
			return nil, &Error{File: path, Line: 1 + strings.Count(all[:len(all)-len(rest)], "\n"), Message: problem}
		}
		vars = append(vars, v)
		rest = after
	}
}

func parseAssignment(s string) (v Variable, rest, problem string) {
	name, rest, found := strings.Cut(s, "=")
	words := strings.Fields(name)
	if len(words) == 2 && words[0] == "export" {
		words = words[1:]
	}
	if !found || len(words) != 1 || strings.Contains(name, "\n") || strings.ContainsFunc(words[0], notInName) {
		return v, "", nameProblem(name)
	}
	v.Name = words[0]
	value := strings.TrimLeft(rest, " \t\u00a0")
	switch {
	case strings.HasPrefix(value, `"`), strings.HasPrefix(value, "'"):
		v.Literal = value[0] == '\''
		var closed bool
		v.Value, rest, closed = unquote(value)
		if !closed {
			return v, "", "the quote around the value of " + v.Name + " is never closed"
		}
		tail, rest, _ := strings.Cut(rest, "\n")
		tail = strings.TrimSpace(tail)
		if tail != "" && tail[0] != '#' {
			return v, "", "text follows the closing quote of " + v.Name + "; put the whole value in one pair of quotes"
		}
		return v, rest, ""
	case strings.HasPrefix(value, "“"), strings.HasPrefix(value, "‘"):
		return v, "", "the value of " + v.Name + ` is in curly quotes; use straight ones (")`
	}
	value, rest, _ = strings.Cut(rest, "\n")
	value, _, _ = strings.Cut(value, " #")
	value, _, _ = strings.Cut(value, "\t#")
	v.Value = strings.TrimSpace(value)
	return v, rest, ""
}

// nameProblem says what is wrong with the text before a line's "=", without quoting it.
func nameProblem(name string) string {
	name, _, _ = strings.Cut(name, "\n")
	for _, r := range name {
		if unicode.Is(unicode.Cf, r) { // such as the byte order mark of a second file that was appended
			return fmt.Sprintf("this line has the invisible character %U; type its start again", r)
		}
	}
	if strings.HasPrefix(name, "```") {
		return "expected NAME=value" + fenceHint
	}
	return "expected NAME=value, or a comment that starts with #"
}

func notInName(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_.-", r)
}

// unquote reads the quoted value that starts s. Double quotes know \n, \r, \"
// and \\, except around a path such as "C:\new", which stays as typed.
func unquote(s string) (value, rest string, closed bool) {
	if s[0] == '\'' || len(s) > 4 && s[2:4] == `:\` && s[4] != '\\' {
		return strings.Cut(s[1:], s[:1])
	}
	var b strings.Builder
	for i := 1; i < len(s); i++ {
		c := s[i]
		if c == '"' {
			return b.String(), s[i+1:], true
		}
		if c == '\\' && i+1 < len(s) {
			if j := strings.IndexByte(`nr"\`, s[i+1]); j >= 0 {
				c = "\n\r\"\\"[j]
				i++
			}
		}
		b.WriteByte(c)
	}
	return "", "", false
}
