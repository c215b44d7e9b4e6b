package assets

import (
	"errors"
	"io/fs"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"mcp-agent-proxy/internal/lazy"
)

// maxHeaderBytes bounds front matter. Descriptions with several examples reach a few KiB.
const maxHeaderBytes = 32 << 10

var (
	errNoHeader = errors.New("it does not start with front matter; put its name and description between two lines of ---")
	errUnclosed = errors.New("its front matter does not end within 32 KiB; close it with a line of ---")
)

// A header is a Markdown file's front matter, by its keys in lower case and without "-" or "_".
type header map[string]value

// A value is a key's text, or its list. Anything deeper has neither.
type value struct {
	text string
	list []string // nil unless it is a list
}

// readHeader reads as much of a Markdown file as can be its front matter, so body may be only its start.
func readHeader(files fs.FS, name string) (h header, body string, err error) {
	data, _, err := readStart(files, name, maxHeaderBytes)
	if err != nil {
		return nil, "", err
	}
	return cutHeader(prose(data))
}

// cutHeader splits a Markdown file into its front matter and its body.
func cutHeader(file string) (h header, body string, err error) {
	first, rest, _ := strings.Cut(strings.TrimSpace(file), "\n")
	if strings.TrimSpace(first) != "---" {
		return nil, strings.TrimSpace(file), errNoHeader
	}
	end := 0
	for line := range strings.Lines(rest) {
		if strings.TrimRight(line, " \t\n\u00a0") == "---" {
			return parseHeader(rest[:end]), strings.TrimSpace(rest[end+len(line):]), nil
		}
		end += len(line)
		if end > maxHeaderBytes {
			break
		}
	}
	return nil, "", errUnclosed
}

var (
	entryStart = lazy.Regexp(`(?m)^ ?([A-Za-z][\w-]*)[ \t]*:`)
	// strayLimit is a key that takes rights away, indented by mistake under an entry that is no YAML because of it.
	strayLimit = lazy.Regexp(`(?i)\n[ \t]+((?:(?:dis)?allowed[-_]?)?tools|permission[-_]?mode)[ \t]*:`)
)

// parseHeader reads front matter as YAML. Many real files are not: a description holds
// an unquoted colon, or runs over several lines. Then each entry is read on its
// own, and one that is not YAML is the text after its colon.
func parseHeader(block string) header {
	h := header{}
	if h.addYAML(block) {
		return h
	}
	for _, loose := range h.addEntries(dedent(block), entryStart()) {
		h.addEntries(loose, strayLimit())
	}
	return h
}

// addEntries adds each entry whose key start finds, and returns the values that are not YAML.
func (h header) addEntries(block string, start *regexp.Regexp) (loose []string) {
	starts := start.FindAllStringSubmatchIndex(block, -1)
	for i, at := range starts {
		end := len(block)
		if i+1 < len(starts) {
			end = starts[i+1][0]
		}
		key, rest := block[at[2]:at[3]], block[at[1]:end]
		if !h.addYAML(key + ": " + rest) {
			h.add(key, value{text: strings.TrimSpace(rest)})
			loose = append(loose, rest)
		}
	}
	return loose
}

// dedent takes the first line's indent, which a paste from a web page brings, off every line.
func dedent(block string) string {
	block = strings.TrimLeft(block, "\n")
	indent := block[:len(block)-len(strings.TrimLeft(block, " \t\u00a0"))]
	return strings.ReplaceAll("\n"+block, "\n"+indent, "\n")
}

// addYAML adds the entries of a YAML mapping, and reports whether text is one.
// It stays with nodes, so aliases cannot multiply a small text.
func (h header) addYAML(text string) bool {
	var doc yaml.Node
	if yaml.Unmarshal([]byte(text), &doc) != nil || len(doc.Content) != 1 || doc.Content[0].Kind != yaml.MappingNode {
		return false
	}
	pairs := doc.Content[0].Content
	for i := 0; i+1 < len(pairs); i += 2 {
		node := target(pairs[i+1])
		switch {
		case node.Tag == "!!null":
		case node.Kind == yaml.SequenceNode:
			list := []string{}
			for _, item := range node.Content {
				list = append(list, target(item).Value)
			}
			h.add(pairs[i].Value, value{list: list})
		default:
			h.add(pairs[i].Value, value{text: strings.TrimSpace(node.Value)})
		}
	}
	return true
}

func target(n *yaml.Node) *yaml.Node {
	if n.Alias != nil {
		return n.Alias
	}
	return n
}

var keyMarks = strings.NewReplacer("-", "", "_", "")

// add keeps the first value of a key.
func (h header) add(key string, v value) {
	key = keyMarks.Replace(strings.ToLower(strings.TrimSpace(key)))
	if !h.has(key) {
		h[key] = v
	}
}

func (h header) has(key string) bool {
	_, ok := h[key]
	return ok
}

// text returns a key's value on one line.
func (h header) text(key string) string {
	v := h[key]
	return strings.Join(strings.Fields(v.text+strings.Join(v.list, ", ")), " ")
}

// word returns a key's value in lower case, without the curly quotes that YAML takes for text.
func (h header) word(key string) string {
	return strings.ToLower(strings.Trim(h.text(key), "“”‘’"))
}

// listItem is a name, with a rule in brackets if it has one, as in Bash(git log *).
var listItem = lazy.Regexp(`[\pL\pN_*@][\pL\pN_*@.:-]*(\([^)]*\))?`)

// names returns a list that is written in YAML's way, or with commas or spaces. It is nil if the key is absent.
func (h header) names(key string) []string {
	if !h.has(key) {
		return nil
	}
	return append([]string{}, listItem().FindAllString(h.text(key), -1)...)
}
