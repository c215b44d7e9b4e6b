package config

import (
	"runtime"
	"strings"
)

// A dialect is one editor's reading of a server entry: one of Clients, or one of the two below.
type dialect = string

const (
	dialectOurs           = ""
	dialectOpenCodePasted = "opencode, pasted" // into our file, where ${NAME} works too
)

// translate rewrites an editor's placeholders as ours, and escapes what that
// editor takes for plain text.
func (e *Entry) translate(from dialect) {
	if from == dialectOurs {
		return
	}
	e.rewrite(func(text string, place place) string {
		switch from {
		case ClaudeDesktop, Zed, Codex:
			text = escapeVariables(text, func(string) bool { return true })
		case OpenCode:
			text = fromOpenCode(escapeVariables(text, func(string) bool { return true }))
		case dialectOpenCodePasted:
			return fromOpenCode(text)
		case Gemini:
			return fromGemini(text, place == inEnv && runtime.GOOS == "windows")
		case Cursor, VSCode, Windsurf, Cline:
			// These write ${env:NAME}. A plain ${NAME} in an argument is for the child.
			if place == inArgument {
				text = escapeVariables(text, func(inner string) bool {
					name, _, _ := strings.Cut(inner, ":-")
					return isVariableName(name) && !strings.HasPrefix(name, "workspace") && name != "userHome" && name != "pathSeparator"
				})
			}
		}
		if scheme, dollars, name, found := cutBare(text); found && (place == inEnv || place == inHeader) {
			return scheme + "$" + dollars + name
		}
		return text
	})
}

// A place is where in an entry a string stands.
type place int

const (
	elsewhere place = iota
	inArgument
	inEnv
	inHeader
)

// rewrite replaces each string of e that may hold variables.
func (e *Entry) rewrite(f func(string, place) string) {
	fields := []*string{&e.Command, &e.Cwd, &e.EnvFile, &e.URL}
	if e.OAuth != nil {
		fields = append(fields, &e.OAuth.ClientID, &e.OAuth.ClientSecret)
	}
	for _, field := range fields {
		*field = f(*field, elsewhere)
	}
	for i, arg := range e.Args {
		e.Args[i] = f(arg, inArgument)
	}
	for name, value := range e.Env {
		e.Env[name] = f(value, inEnv)
	}
	for name, value := range e.Headers {
		e.Headers[name] = f(value, inHeader)
	}
}

func escapeVariables(text string, isText func(inner string) bool) string {
	var b strings.Builder
	for {
		before, inner, after, found := cutVariable(text)
		if !found {
			return b.String() + text
		}
		b.WriteString(before)
		if isText(inner) {
			b.WriteByte('$')
		}
		b.WriteString("${" + inner + "}")
		text = after
	}
}

// fromOpenCode rewrites {env:NAME} and {file:PATH}.
func fromOpenCode(text string) string {
	return strings.NewReplacer("${", "${", "{env:", "${env:", "{file:", "${file:").Replace(text)
}

// fromGemini rewrites $NAME and, if asked, %NAME%. Gemini CLI keeps the text of
// an unset one, so a name with small letters, as in "pa$word", falls back to that.
func fromGemini(text string, percent bool) string {
	var b strings.Builder
	for i := 0; i < len(text); i++ {
		end := i + 1
		for (text[i] == '$' || text[i] == '%') && end < len(text) && isNameByte(rune(text[end])) {
			end++
		}
		switch name := text[i+1 : end]; {
		case !isVariableName(name), i > 0 && text[i-1] == '$':
			b.WriteByte(text[i])
		case text[i] == '$' && name == strings.ToUpper(name):
			b.WriteString("${" + name + "}")
			i = end - 1
		case text[i] == '$':
			b.WriteString("${" + name + ":-$" + name + "}")
			i = end - 1
		case percent && strings.HasPrefix(text[end:], "%"):
			b.WriteString("${" + name + "}")
			i = end
		default:
			b.WriteByte(text[i])
		}
	}
	return b.String()
}
