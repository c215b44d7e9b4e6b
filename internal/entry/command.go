package entry

import (
	"os"
	"path/filepath"
	"strings"

	"mcp-agent-proxy/internal/paths"
)

// SplitCommand takes apart a command such as "npx -y server", which Cursor
// accepts and READMEs therefore show. A path with spaces stays whole. Relative
// paths start at dir.
func SplitCommand(command string, args []string, dir string) (string, []string) {
	program, _, hasSpace := strings.Cut(strings.TrimSpace(command), " ")
	if !hasSpace {
		return command, args
	}
	isPath := strings.ContainsAny(program, `/\$~`) && program[0] != '"'
	if isPath && (len(args) > 0 || !isFile(Anchor(program, dir)) || paths.Exists(Anchor(command, dir))) {
		return command, args
	}
	words, ok := SplitWords(command)
	if !ok {
		return command, args
	}
	return words[0], append(words[1:], args...)
}

// SplitWords splits at spaces outside quotes, and reports whether every quote is closed.
// The libraries for shell words would drop the backslashes of a Windows path.
func SplitWords(command string) ([]string, bool) {
	var words []string
	var word strings.Builder
	var quote rune
	inWord := false
	for _, r := range command + " " {
		switch {
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
			inWord = true
		case quote != 0 || r != ' ':
			word.WriteRune(r)
			inWord = true
		case inWord:
			words = append(words, word.String())
			word.Reset()
			inWord = false
		}
	}
	return words, quote == 0
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// HasRelativePath reports whether an argument is a relative path, or a flag with one after its "=".
func HasRelativePath(arg string) bool {
	_, value, _ := strings.Cut(arg, "=")
	return paths.IsRelative(arg) || paths.IsRelative(value)
}

// Anchor makes a path that is not yet expanded start at dir, if it is relative.
func Anchor(path, dir string) string {
	if path == "" || filepath.IsAbs(path) || paths.HasTilde(path) || strings.HasPrefix(path, "${") {
		return path
	}
	path = filepath.ToSlash(filepath.Clean(path))
	if path == "." {
		return dir
	}
	return dir + "/" + path
}
