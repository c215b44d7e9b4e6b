package config

import (
	"strings"
)

// cutVariable splits text around its first ${...}, which may hold others.
func cutVariable(text string) (before, inner, after string, found bool) {
	before, rest, _ := strings.Cut(text, "${")
	depth := 1
	for i := range len(rest) {
		switch rest[i] {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return before, rest[:i], rest[i+1:], true
			}
		}
	}
	return text, "", "", false
}

// cutBare splits a value such as "$TOKEN" or "Bearer $TOKEN", as READMEs for
// Gemini CLI write them. With more than one "$", name is plain text.
func cutBare(value string) (scheme, dollars, name string, found bool) {
	rest := strings.TrimPrefix(value, "Bearer ")
	name = strings.TrimLeft(rest, "$")
	found = name != rest && isVariableName(name) && name == strings.ToUpper(name)
	return value[:len(value)-len(rest)], rest[:len(rest)-len(name)], name, found
}

// inputVariable names the variable that answers VS Code's ${input:id}.
func inputVariable(id string) string {
	return "INPUT_" + strings.Map(func(r rune) rune {
		if !isNameByte(r) {
			return '_'
		}
		return r
	}, strings.ToUpper(id))
}

func isNameByte(r rune) bool {
	return r == '_' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

func isVariableName(s string) bool {
	return s != "" && s[0] > '9' && !strings.ContainsFunc(s, func(r rune) bool { return !isNameByte(r) })
}
