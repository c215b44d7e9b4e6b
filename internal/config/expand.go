package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/entry"
	"mcp-agent-proxy/internal/redact"
)

// An expander expands the variables of one entry. It carries on past an error,
// and keeps the placeholder, so that problem can name every one.
type expander struct {
	in        *inputs
	dir       string            // where relative paths start
	workspace string            // what ${workspaceFolder} means
	own       map[string]string // the entry's variables, which come before the proxy's
	remote    bool              // there is no child to leave a placeholder for

	unset    []string // the names of variables that are not set
	problems []string
	used     []string // the values that variables gave

	usedWorkspace bool
}

func (x *expander) fail(format string, args ...any) {
	problem := fmt.Sprintf(format, args...)
	if !slices.Contains(x.problems, problem) {
		x.problems = append(x.problems, problem)
	}
}

// problem describes what could not be expanded, or returns "".
func (x *expander) problem() string {
	const where = ` in the environment, or in the config's "envFile"`
	problems := x.problems
	unset := slices.Compact(slices.Sorted(slices.Values(x.unset)))
	switch {
	case len(unset) == 1:
		problems = append(problems, "the variable "+unset[0]+" is not set; set it"+where)
	case len(unset) > 1:
		problems = append(problems, "the variables "+strings.Join(unset, ", ")+" are not set; set them"+where)
	}
	return strings.Join(problems, "; ")
}

// expand replaces each ${...} of text. "$${" stands for a plain "${".
func (x *expander) expand(text string) string {
	var b strings.Builder
	for {
		before, inner, after, found := entry.CutVariable(text)
		if !found {
			return b.String() + text
		}
		before, escaped := strings.CutSuffix(before, "$")
		replacement := "${" + inner + "}"
		if !escaped {
			if value, ok := x.value(inner); ok {
				replacement = value
			}
		}
		b.WriteString(before + replacement)
		text = after
	}
}

// value returns what ${inner} stands for. A form that the proxy does not know,
// such as a shell's ${1}, is left for the child without complaint.
func (x *expander) value(inner string) (string, bool) {
	name, fallback, hasFallback := strings.Cut(inner, ":-")
	name = strings.TrimSpace(name)
	kind, arg, hasKind := strings.Cut(name, ":")
	arg = strings.TrimSpace(arg)
	var value string
	var set bool
	switch {
	case hasKind && kind == "file":
		return x.fileValue(strings.TrimPrefix(inner, "file:"))
	case hasKind && kind == "input":
		name = inputVariable(arg)
		value, set = x.lookup(name)
		if !set && !hasFallback {
			x.fail(`only the editor can ask for ${input:%s}; set the variable %s in the config's "envFile" instead`, arg, name)
			return "", false
		}
	case hasKind && (kind == "config" || kind == "command" || kind == "workspaceFolder"):
		x.fail("only the editor knows ${%s}; write its value instead", inner)
		return "", false
	case hasKind && kind == "env":
		name = arg
		value, set = x.lookup(name)
	case name == "/" || name == "pathSeparator":
		return string(filepath.Separator), true
	case name == "userHome":
		name = "HOME"
		value = x.in.env.Home()
		set = value != ""
	case slices.Contains(workspaceVariables, name):
		if x.workspace == "" && hasFallback {
			return x.expand(fallback), true
		}
		return x.workspaceValue(name)
	case entry.IsVariableName(name):
		value, set = x.lookup(name)
	case x.remote:
		x.fail("it has a ${...} that names no variable; correct the name, or write $${ for the text ${")
		return "", false
	default:
		return "", false
	}
	switch {
	case value == "" && hasFallback:
		x.in.secrets.Consider(name, fallback)
		return x.expand(fallback), true
	case !set && redact.LooksRandom(name):
		x.fail("a ${...} names no variable that is set, and looks like a key; write a key without ${ }")
	case !set:
		x.unset = append(x.unset, name)
	}
	return value, set
}

var workspaceVariables = []string{"workspaceFolder", "workspaceRoot", "workspaceFolderBasename", "CLAUDE_PROJECT_DIR"}

func (x *expander) workspaceValue(name string) (string, bool) {
	x.usedWorkspace = true
	switch {
	case x.workspace == "":
		x.fail("it uses ${%s}, but there is no workspace; start the proxy in a project's folder, or pass --workspace", name)
		return "", false
	case name == "workspaceFolderBasename":
		return filepath.Base(x.workspace), true
	}
	return x.workspace, true
}

// inputVariable names the variable that answers VS Code's ${input:id}.
func inputVariable(id string) string { return "INPUT_" + entry.VariableSpelling(id) }

func (x *expander) lookup(name string) (string, bool) {
	value, set := x.own[name]
	if !set {
		value, set = x.in.variable(name)
	}
	x.in.secrets.Consider(name, value)
	x.used = append(x.used, value)
	return value, set
}

func (x *expander) fileValue(name string) (string, bool) {
	path := x.path(name)
	data, err := x.in.readFile(path)
	if errors.Is(err, fs.ErrNotExist) && redact.LooksRandom(name) && !redact.IsPath(name) {
		x.fail("a ${file:...} names no file, and looks like a key; write the path of the file that holds it")
		return "", false
	}
	if err == nil {
		data, err = configfile.Text(path, data)
	}
	if err != nil {
		x.fail("%v", err)
		return "", false
	}
	value := strings.TrimSpace(string(data))
	x.in.secrets.Add(value)
	return value, true
}

// values expands an env or headers map, where secrets usually are.
func (x *expander) values(raw map[string]string) map[string]string {
	if len(raw) == 0 {
		return nil
	}
	out := make(map[string]string, len(raw))
	x.used = nil
	for _, key := range slices.Sorted(maps.Keys(raw)) {
		out[key] = x.expand(braceBareVariable(raw[key]))
		x.in.secrets.Consider(key, out[key])
	}
	for _, value := range x.used {
		x.in.secrets.Suspect(value)
	}
	return out
}

// braceBareVariable turns a whole value "$NAME" into "${NAME}", and "$$NAME" into the text "$NAME".
func braceBareVariable(value string) string {
	v, ok := entry.ParseBareVariable(value)
	switch {
	case !ok:
		return value
	case v.Dollars == "$":
		return v.Scheme + "${" + v.Name + "}"
	}
	return v.Scheme + v.Dollars[1:] + v.Name
}

// headers is values for HTTP headers, which it also checks.
func (x *expander) headers(raw map[string]string) map[string]string {
	headers := x.values(raw)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		value := strings.TrimSpace(headers[name])
		headers[name] = value
		if name == "" || strings.ContainsAny(name, ": ") || hasInvisible(name+value) {
			shown := name
			if i := strings.IndexAny(name, ": "); i >= 0 { // a whole header line, whose value may be a key
				shown = name[:i]
			}
			x.fail("the header %q has a colon or space in its name, or holds %s", shown, invisibleAdvice)
		}
		if !slices.Contains([]string{"accept", "content-type", "user-agent"}, strings.ToLower(name)) {
			x.in.secrets.Suspect(value)
		}
	}
	return headers
}

const invisibleAdvice = "a line break, a non-breaking space or an invisible character; type it again"

// hasInvisible reports whether text has a character that a copy from a web page can bring, and no editor shows.
func hasInvisible(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

// path expands text and makes it absolute.
func (x *expander) path(text string) string {
	if text == "" {
		return ""
	}
	return x.abs(x.in.env.ExpandTilde(x.expand(text)))
}

func (x *expander) abs(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(x.dir, path)
}

// program expands a command. A bare name is left to be found on the PATH.
func (x *expander) program(text string) string {
	command := x.in.env.ExpandTilde(x.expand(strings.TrimSpace(text)))
	if strings.ContainsAny(command, "/"+string(filepath.Separator)) {
		return x.abs(command)
	}
	return command
}

func (x *expander) arguments(raw []string) []string {
	var out []string
	for _, arg := range raw {
		if arg != "~" { // alone, it may well be meant as text
			arg = x.in.env.ExpandTilde(arg)
		}
		arg = x.expand(arg)
		if strings.ContainsRune(arg, 0) { // the system would only say "invalid argument"
			x.fail("argument %d holds a NUL character, which no program can be given; remove it", len(out)+1)
		}
		out = append(out, arg)
	}
	x.in.secrets.ConsiderArguments(out)
	return out
}
