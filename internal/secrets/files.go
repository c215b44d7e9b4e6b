package secrets

import (
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/dirindex"
	"mcp-agent-proxy/internal/lazy"
	"mcp-agent-proxy/internal/redact"
	"mcp-agent-proxy/internal/text"
)

const (
	maxFileBytes = 1 << 20
	// A file that has held more values than this forgets its earlier ones.
	maxRemembered = 10_000
)

// A file is one that holds secrets.
type file struct {
	rel   string // from the workspace; "" for the proxy's own
	stamp dirindex.Stamp
	text  string
	found *redact.Set // in this text, and in earlier ones
}

func (f *file) update(path string, read func(text string, into *redact.Set)) {
	if !f.stamp.Changed(path) {
		return
	}
	f.stamp = f.stamp.Renew(path)
	if !f.stamp.IsRegular() {
		return
	}
	text, err := readText(path)
	if err != nil {
		f.stamp = dirindex.Stamp{} // try again at the next call
		return
	}
	if text == f.text {
		return
	}
	f.text = text
	if f.found.Len() > maxRemembered {
		f.found = new(redact.Set)
	}
	read(text, f.found)
}

func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(text.NewReader(io.LimitReader(file, maxFileBytes)))
	// A byte of a legacy code page becomes U+FFFD, as it does in a tool's result.
	return string([]rune(string(data))), err
}

func readToken(text string, into *redact.Set) { into.Add(text) }

// readLogin finds the tokens and the client's secret by the names of their members.
func readLogin(text string, into *redact.Set) { into.Consider("", text) }

// isEnvFile reports whether a file is named like one that sets variables.
func isEnvFile(rel string) bool {
	rel = strings.ToLower(rel)
	name := path.Base(rel)
	return strings.Contains(name, ".env") || strings.HasPrefix(name, ".dev.vars") || strings.Contains("/"+rel, "/.envs/") ||
		slices.Contains([]string{".npmrc", ".pypirc", ".git-credentials"}, name)
}

// assignment matches a line that sets a variable in any dialect: dotenv, a
// shell, PowerShell, YAML or .npmrc. It may have been commented out.
var assignment = lazy.Regexp(`^[#;\s]*(?:(?i:export|set|setenv|declare -x)\s+|\$env:)?([^\s=]+?)\s*(?:=|:\s)\s*(.*)$`)

// quotedValue matches a value at the start of a text: in quotes of any kind, or one word.
var quotedValue = lazy.Regexp("^(?:\"([^\"]*)\"|'([^']*)'|`([^`]*)`|[“‘]([^”’]*)[”’]|[\"']?([^\\s\"']+?)[;,]?\\s*(?:\\s#.*)?$)")

// readEnv reads a file that another program's parser defines. A secret must be
// masked whatever else is wrong in the file, so each line is also read by itself.
func readEnv(text string, into *redact.Set) {
	parse := func(text string) {
		variables, _ := configfile.ParseEnv("", []byte(text)) // a fault is for the file's own program to report
		for _, v := range variables {
			into.Consider(v.Name, v.Value)
		}
	}
	parse(text)
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		parse(line)
		set := assignment().FindStringSubmatch(line)
		if set == nil {
			// Perhaps a URL with a password, or a line of a private key.
			into.Consider("", strings.Trim(line, " \t\"'"))
		} else if value := quotedValue().FindStringSubmatch(set[2]); value != nil {
			into.Consider(set[1], strings.Join(value[1:], ""))
		}
	}
}
