package install

import (
	"fmt"

	"mcp-agent-proxy/internal/configfile"
)

// sections lets many servers move in or out of a large file, as Claude Code's
// is, without its being parsed for each. Edits reach the files on rejoin.
type sections struct {
	files *files
	open  map[string]*section
}

// A section is the list of servers at keys in a file, as a small file of its own.
type section struct {
	excerpt *file
	whole   *file
	keys    []string
}

func newSections(files *files) sections { return sections{files: files, open: map[string]*section{}} }

// around returns the file in which to edit the entry of f at keys. It creates a missing "mcpServers".
func (s sections) around(f *file, keys []string) *file {
	keys = keys[:len(keys)-1]
	if len(keys) == 0 || keys[len(keys)-1] != "mcpServers" { // other sections may hold one another
		return f
	}
	if !f.doc.Root().Get(keys...).Exists() {
		s.files.set(f, keys, struct{}{})
	}
	if f.doc.Root().Get(keys...).Kind() != configfile.Object {
		return f // the edit will say what is wrong
	}
	id := fmt.Sprintf("%q %q", f.path, keys)
	if s.open[id] == nil {
		excerpt := &file{doc: f.doc}
		s.files.edit(excerpt, func(d *configfile.Doc) (*configfile.Doc, error) { return d.Excerpt(keys) })
		s.open[id] = &section{excerpt: excerpt, whole: f, keys: keys}
	}
	return s.open[id].excerpt
}

func (s sections) rejoin() {
	parts := map[*file][]configfile.Part{}
	for _, part := range s.open {
		parts[part.whole] = append(parts[part.whole], configfile.Part{Keys: part.keys, Doc: part.excerpt.doc})
	}
	for whole, parts := range parts {
		s.files.edit(whole, func(d *configfile.Doc) (*configfile.Doc, error) { return d.Rejoin(parts) })
	}
}
