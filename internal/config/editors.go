package config

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/config/doc"
)

// An EditorFile is the MCP part of an editor's settings.
type EditorFile struct {
	Doc *doc.Doc
	// Root is the project that the whole file belongs to; "" for a user's file.
	Root string
	// Section is the path of keys under which the file lists its servers.
	Section []string
	Servers []EditorServer

	dialect dialect
	env     Env
	read    func(path string) ([]byte, error)
	others  map[string]doc.Node // the files that beside has read
}

// An EditorServer is one entry of an editor's file, in our spelling.
type EditorServer struct {
	Name  string
	Keys  []string // the path of keys to the entry
	Entry Entry
	// Project is the only folder in which the editor offers it, or "".
	Project string
	// OffIn lists the projects in which the user turned it off.
	OffIn []string
	// Problem is why the proxy cannot run it, and Skip why it is no server for us at all.
	Problem, Skip string
	IsProxy       bool // it starts this program
}

// ReadEditorFile reads an editor's settings, given as data. The client is a
// name that install takes, or "" to tell from the file.
func ReadEditorFile(path, client string, data []byte, environ []string) (*EditorFile, error) {
	return readEditorFile(path, client, environ, func(p string) ([]byte, error) {
		if p == path {
			return data, nil
		}
		return doc.ReadFile(p)
	})
}

func readEditorFile(path string, from dialect, env Env, read func(string) ([]byte, error)) (*EditorFile, error) {
	data, err := read(path)
	if err != nil {
		return nil, err
	}
	d, err := doc.Parse(path, data)
	if err != nil {
		return nil, err
	}
	f := &EditorFile{Doc: d, Root: projectRoot(path, env), dialect: cmp.Or(from, detect(d)), env: env, read: read, others: map[string]doc.Node{}}
	f.Section = section(d.Root(), f.dialect)
	if err := f.readServers(f.Section, f.Root); err != nil {
		return nil, err
	}
	switch f.dialect {
	case ClaudeCode:
		for _, project := range d.Root().Get("projects").Members() {
			if project.Get("mcpServers").Exists() {
				err = cmp.Or(err, f.readServers([]string{"projects", project.Key, "mcpServers"}, project.Key))
			}
		}
		err = cmp.Or(err, f.applyClaudeSwitches())
	case Gemini:
		err = f.applyGeminiSwitches()
	case OpenCode:
		if len(f.Section) == 2 { // version 2 still reads the entries of version 1
			err = f.readServers([]string{"mcp"}, f.Root)
		}
		f.applyOpenCodeSwitches()
	}
	return f, err
}

// readServers reads the entries under keys. A bad one costs only itself.
func (f *EditorFile) readServers(keys []string, project string) error {
	members, err := doc.Decoder{}.Members(f.Doc.Root().Get(keys...))
	for _, n := range members {
		isSetting := f.dialect == OpenCode && len(keys) == 1 && (n.Key == "servers" || n.Key == "timeout") && !isOpenCodeEntry(n)
		if isSetting || n.Kind() != doc.Object {
			continue
		}
		s := EditorServer{Name: n.Key, Keys: append(slices.Clone(keys), n.Key), Project: project}
		var bad error
		s.Entry, s.Problem, bad = readEntry(doc.Decoder{}, n, Entry{}, f.dialect)
		switch e := &s.Entry; {
		case bad != nil:
			s.Problem = bad.Error()
			e.Disabled = n.Get("disabled").Text() == "true" || n.Get("enabled").Text() == "false"
		case e.Command == "" && e.URL == "":
			s.Skip = "it has no command or URL, so it belongs to an extension or to another of the editor's files"
		case isProxy(n.Key, *e):
			s.Skip, s.IsProxy = "it is the proxy itself", true
		default:
			if e.Command != "" && e.URL != "" {
				s.Problem = commandAndURL
			}
			f.anchorPaths(e)
			e.inheritForContainer()
		}
		f.Servers = append(f.Servers, s)
	}
	return err
}

// EntryName is the proxy's name in an editor. It is short because editors put it before every tool's.
const EntryName = "proxy"

// isProxy recognises this program: under its own name, the one it now runs by,
// or any other in an entry that install wrote.
func isProxy(name string, e Entry) bool {
	if name == EntryName && slices.Contains(e.Args, "--config") && slices.Contains(e.Args, "--state-dir") {
		return true
	}
	self, _ := os.Executable() // "" matches nothing
	return SamePath(e.Command, self) || slices.ContainsFunc(append(strings.Fields(e.Command), e.Command), func(word string) bool {
		return strings.TrimSuffix(strings.ToLower(word[strings.LastIndexAny(word, `/\`)+1:]), ".exe") == appName
	})
}

// Active returns the servers that the editor offers in a workspace. A project's
// come last, and so replace the user's of the same name.
func (f *EditorFile) Active(workspace string) []EditorServer {
	var out []EditorServer
	for _, s := range f.Servers {
		if s.Project != f.Root && !SamePath(s.Project, workspace) {
			continue
		}
		if slices.ContainsFunc(s.OffIn, func(dir string) bool { return SamePath(dir, workspace) }) {
			s.Entry.Disabled = true
		}
		out = append(slices.DeleteFunc(out, func(old EditorServer) bool { return old.Name == s.Name }), s)
	}
	return out
}
