package editors

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/entry"
	"mcp-agent-proxy/internal/paths"
)

// EntryName is the proxy's name in an editor. It is short because editors put it before every tool's.
const EntryName = "proxy"

// A File is the MCP part of an editor's settings.
type File struct {
	Doc *configfile.Doc
	// Root is the project that the whole file belongs to; "" for a user's file.
	Root string
	// Section is the path of keys under which the file lists its servers.
	Section []string
	Servers []Server

	editor    profile
	env       paths.Env
	readDoc   func(path string) (*configfile.Doc, error)
	related   map[string]configfile.Node // by path, the other files that have been read
	documents map[string][]document      // by project
}

// A Server is one entry of an editor's file, in the proxy's spelling.
type Server struct {
	Name  string
	Keys  []string // the path of keys to the entry
	Entry entry.Server
	// Project is the only folder in which the editor offers it, or "".
	Project string
	// OffIn lists the projects in which the user turned it off.
	OffIn []string
	// Problem is why the proxy cannot run it.
	Problem string
	// Notes tell of its settings that the proxy does not use, or that hide its tools.
	Notes []string
	// Skip is why the entry is not a server for the proxy at all.
	Skip    string
	IsProxy bool // it starts this program
}

// Parse is Read for a file's bytes. It reads related files from the disk.
func Parse(path, editor string, data []byte, env paths.Env) (*File, error) {
	doc, err := configfile.Parse(path, data)
	if err != nil {
		return nil, err
	}
	return Read(doc, editor, env, configfile.Read)
}

// Read reads an editor's settings. The editor is one of Names, or "" to tell
// from the file. Every other file that bears on it is read with readDoc.
func Read(doc *configfile.Doc, editor string, env paths.Env, readDoc func(path string) (*configfile.Doc, error)) (*File, error) {
	f := &File{
		Doc:       doc,
		Root:      projectRoot(doc.Path, env),
		Section:   []string{"mcpServers"},
		editor:    profileOf(cmp.Or(editor, detect(doc))),
		env:       env,
		readDoc:   readDoc,
		related:   map[string]configfile.Node{},
		documents: map[string][]document{},
	}
	if f.editor.section != nil {
		f.Section = f.editor.section(doc.Root())
	}
	if err := f.readServers(f.Section, f.Root); err != nil {
		return nil, err
	}
	if err := f.readUnwrapped(); err != nil {
		return nil, err
	}
	if f.editor.finish != nil {
		if err := f.editor.finish(f); err != nil {
			return nil, err
		}
	}
	return f, nil
}

// readServers adds the entries under the keys of section, as those of project.
func (f *File) readServers(section []string, project string) error {
	members, err := configfile.Decoder{}.Members(f.Doc.Root().Get(section...))
	if err != nil {
		return err
	}
	for _, member := range members {
		if member.Kind() != configfile.Object {
			continue
		}
		if f.editor.isSetting != nil && f.editor.isSetting(section, member) {
			continue
		}
		s := f.readServer(member)
		s.Keys = append(slices.Clone(section), member.Key)
		s.Project = project
		f.Servers = append(f.Servers, s)
	}
	return nil
}

func (f *File) readServer(n configfile.Node) Server {
	e, problem, err := readEntry(configfile.Decoder{}, n, entry.Server{}, f.editor)
	s := Server{Name: n.Key, Entry: e, Problem: problem}
	switch {
	case err != nil:
		s.Problem = err.Error()
		s.Entry.Disabled = n.Get("disabled").Text() == "true" || n.Get("enabled").Text() == "false"
	case e.Command == "" && e.URL == "":
		s.Skip = "it has no command or URL, so it belongs to an extension or to another of the editor's files"
	case isProxy(n.Key, e):
		s.Skip = "it is the proxy itself"
		s.IsProxy = true
	default:
		if e.Command != "" && e.URL != "" {
			s.Problem = entry.CommandAndURL
		}
		s.Notes = notesOn(n, e)
		f.locatePlugin(&s.Entry)
		f.anchorPaths(&s.Entry)
		inheritForContainer(&s.Entry)
	}
	return s
}

// isProxy recognises this program: under its own name, the one it now runs by,
// or any other in an entry that install wrote.
func isProxy(name string, e entry.Server) bool {
	isOurs := name == EntryName || slices.Contains(e.Args, "--only") && slices.Contains(e.Args, "--client")
	if isOurs && slices.Contains(e.Args, "--config") && slices.Contains(e.Args, "--state-dir") {
		return true
	}
	self, _ := os.Executable() // "" matches nothing
	if paths.Same(e.Command, self) {
		return true
	}
	for _, word := range append(strings.Fields(e.Command), e.Command) {
		if programName(word) == "mcp-agent-proxy" {
			return true
		}
	}
	_, throughRunner := ProxyArgs(slices.Concat(strings.Fields(e.Command), e.Args))
	return throughRunner
}

// Active returns the servers that the editor offers in a workspace. A project's
// come last, and so replace the user's of the same name.
func (f *File) Active(workspace string) []Server {
	isWorkspace := func(dir string) bool { return paths.Same(dir, workspace) }
	var active []Server
	for _, s := range f.Servers {
		if s.Project != f.Root && !isWorkspace(s.Project) {
			continue
		}
		if slices.ContainsFunc(s.OffIn, isWorkspace) {
			s.Entry.Disabled = true
		}
		active = slices.DeleteFunc(active, func(earlier Server) bool { return earlier.Name == s.Name })
		active = append(active, s)
	}
	return active
}

// Projects lists the folders that the editor is known to have opened. f must be the user's file.
func (f *File) Projects() []string {
	if f.editor.projects == nil {
		return nil
	}
	return f.editor.projects(f)
}

// projectsInFile is the projects of an editor that lists them beside its servers.
func projectsInFile(f *File) []string { return keysOf(f.Doc.Root().Get("projects")) }

func keysOf(n configfile.Node) []string {
	var keys []string
	for _, member := range n.Members() {
		keys = append(keys, member.Key)
	}
	return keys
}

// readRelated reads another of the editor's files. A missing one is empty.
func (f *File) readRelated(path string) (configfile.Node, error) {
	var empty configfile.Node
	if path == "" {
		return empty, nil
	}
	if path == f.Doc.Path {
		return f.Doc.Root(), nil
	}
	if root, ok := f.related[path]; ok {
		return root, nil
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return empty, nil // a cloned repository may link to a device, which would block
	}
	doc, err := f.readDoc(path)
	if errors.Is(err, fs.ErrNotExist) {
		f.related[path] = empty
		return empty, nil
	}
	if err != nil {
		return empty, err
	}
	f.related[path] = doc.Root()
	return doc.Root(), nil
}
