package config

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// splitCommand takes apart a command such as "npx -y server", which Cursor
// accepts and READMEs therefore show. A path with spaces stays whole.
// The libraries for shell words would drop the backslashes of a Windows path.
func splitCommand(command string, args []string, dir string) (string, []string) {
	program, _, spaced := strings.Cut(strings.TrimSpace(command), " ")
	isPath := strings.ContainsAny(program, `/\$~`) && program[0] != '"'
	if !spaced || isPath && (len(args) > 0 || !isFile(anchor(program, dir)) || exists(anchor(command, dir))) {
		return command, args
	}
	var words []string
	var word strings.Builder
	var quote rune
	started := false
	for _, r := range command + " " {
		switch {
		case r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote, started = r, true
		case quote != 0 || r != ' ':
			word.WriteRune(r)
			started = true
		case started:
			words, started = append(words, word.String()), false
			word.Reset()
		}
	}
	if quote != 0 {
		return command, args
	}
	return words[0], append(words[1:], args...)
}

// defaultCwd is the workspace, as in editors. But relative paths start at the
// file's folder, so a server that has one among its arguments starts there.
func (s *scope) defaultCwd(args []string) string {
	for _, arg := range args {
		named := strings.ContainsAny(arg, "./") && filepath.Clean(arg) != "." && !filepath.IsAbs(arg) && exists(filepath.Join(s.dir, arg))
		if named || hasRelativePath(arg) {
			return s.dir
		}
	}
	return s.workspace
}

// anchorPaths pins an entry's relative paths to where its editor starts them,
// so that it means the same in our file.
func (f *EditorFile) anchorPaths(e *Entry) {
	dir := filepath.Dir(f.Doc.Path)
	e.rewrite(func(text string, _ place) string {
		if before, inner, after, found := cutVariable(text); found && strings.HasPrefix(inner, "file:") {
			return before + "${file:" + anchor(inner[len("file:"):], dir) + "}" + after
		}
		return text
	})
	if f.dialect == dialectOurs || e.URL != "" {
		return
	}
	base := "${workspaceFolder:-" + dir + "}"
	if f.Root != "" {
		base = "${workspaceFolder}"
	}
	e.Command, e.Args = splitCommand(e.Command, e.Args, cmp.Or(f.Root, dir))
	e.Cwd, e.EnvFile = anchor(e.Cwd, base), anchor(e.EnvFile, base)
	if strings.ContainsAny(e.Command, "/"+string(filepath.Separator)) {
		e.Command = anchor(e.Command, cmp.Or(e.Cwd, base))
	}
	if e.Cwd == "" && slices.ContainsFunc(e.Args, hasRelativePath) {
		e.Cwd = base
	}
}

// inheritForContainer passes on the variables of "docker run -e NAME". They came
// from the editor's environment, and Docker leaves a missing one out in silence.
func (e *Entry) inheritForContainer() {
	if program := strings.TrimSuffix(filepath.Base(e.Command), ".exe"); program != "docker" && program != "podman" {
		return
	}
	for i, name := range e.Args {
		if _, own := e.Env[name]; !own && i > 0 && (e.Args[i-1] == "-e" || e.Args[i-1] == "--env") && isVariableName(name) {
			e.InheritEnv.Names = append(e.InheritEnv.Names, name)
		}
	}
}
