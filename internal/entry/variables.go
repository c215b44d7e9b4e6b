package entry

import (
	"strings"
	"unicode"
)

// CutVariable splits text around its first ${...}, which may hold others.
func CutVariable(text string) (before, inner, after string, found bool) {
	before, rest, _ := strings.Cut(text, "${")
	depth := 1
	for i := range len(rest) {
		switch rest[i] {
		case '{':
			depth++
		case '}':
			depth--
		}
		if depth == 0 {
			return before, rest[:i], rest[i+1:], true
		}
	}
	return text, "", "", false
}

// A BareVariable is a whole value such as "$TOKEN" or "Bearer $TOKEN", as
// READMEs for Gemini CLI write them in "env" and "headers".
type BareVariable struct {
	Scheme  string // "Bearer ", or ""
	Dollars string // with more than one, Name is plain text
	Name    string
}

// ParseBareVariable reports whether value has the form of a BareVariable.
func ParseBareVariable(value string) (BareVariable, bool) {
	rest := strings.TrimPrefix(value, "Bearer ")
	name := strings.TrimLeft(rest, "$")
	if name == rest || !IsVariableName(name) || name != strings.ToUpper(name) {
		return BareVariable{}, false
	}
	return BareVariable{
		Scheme:  strings.TrimSuffix(value, rest),
		Dollars: strings.TrimSuffix(rest, name),
		Name:    name,
	}, true
}

// IsNameChar reports whether r may be part of a variable's name.
func IsNameChar(r rune) bool {
	return r == '_' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// IsVariableName reports whether s is made of name characters, and does not start with a digit.
func IsVariableName(s string) bool {
	return s != "" && !unicode.IsDigit(rune(s[0])) && !strings.ContainsFunc(s, func(r rune) bool { return !IsNameChar(r) })
}

// VariableSpelling writes a name in capitals, with "_" for each character that a variable's name cannot hold.
func VariableSpelling(name string) string {
	return strings.ReplaceAll(ToolSpelling(strings.ToUpper(name)), "-", "_")
}
