package config

import (
	"cmp"
	"os"
	"path/filepath"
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

// detect tells the editor from the file's layout, then from its name, then from
// keys that only one editor writes. If nothing tells, entries are read as ours.
func detect(d *doc.Doc) dialect {
	root := d.Root()
	anyEntry := func(servers doc.Node, keys ...string) bool {
		return slices.ContainsFunc(servers.Members(), func(entry doc.Node) bool {
			return slices.ContainsFunc(keys, func(key string) bool { return entry.Get(key).Exists() })
		})
	}
	servers, mcp := root.Get("mcpServers"), root.Get("mcp")
	switch {
	case d.TOML:
		return Codex
	case root.Get("context_servers").Exists():
		return Zed
	case servers.Exists():
	case strings.HasPrefix(filepath.Base(d.Path), "opencode."), slices.ContainsFunc(append(mcp.Members(), mcp.Get("servers").Members()...), isOpenCodeEntry):
		return OpenCode
	case root.Get("servers").Exists(), mcp.Get("servers").Exists():
		return VSCode
	}
	switch named := dialectByName(d.Path); {
	case named != dialectOurs:
		return named
	case root.Get("numStartups").Exists(), root.Get("projects").Exists():
		return ClaudeCode
	case root.Get("globalShortcut").Exists(), root.Get("preferences").Exists():
		return ClaudeDesktop
	case mcp.Exists(), anyEntry(servers, "httpUrl", "trust"):
		return Gemini
	}
	return dialectOurs
}

func dialectByName(path string) dialect {
	switch name, dir := filepath.Base(path), filepath.Base(filepath.Dir(path)); {
	case name == ".claude.json", name == ".mcp.json", name == "mcp-config.json":
		return ClaudeCode
	case name == "claude_desktop_config.json":
		return ClaudeDesktop
	case name == "cline_mcp_settings.json":
		return Cline
	case name == "mcp_config.json":
		return Windsurf
	case dir == ".cursor":
		return Cursor
	case dir == ".gemini":
		return Gemini
	}
	return dialectOurs
}

func isOpenCodeEntry(n doc.Node) bool {
	return n.Get("type").Text() == "local" || n.Get("type").Text() == "remote"
}

// looksLikeEditorFile reports whether a file that is not a valid config is likely to be an editor's.
func looksLikeEditorFile(d *doc.Doc) bool {
	known := doc.Keys[file]()
	foreign := slices.ContainsFunc(d.Root().Members(), func(m doc.Node) bool {
		return !slices.Contains(known, m.Key) && !strings.HasPrefix(doc.Suggest(m.Key, known), "did you mean")
	})
	switch from := detect(d); {
	case dialectByName(d.Path) != dialectOurs, from == Codex, from == Zed, from == VSCode, from == OpenCode:
		return true
	case from == ClaudeCode && !foreign:
		return slices.ContainsFunc(d.Root().Get("projects").Members(), func(p doc.Node) bool {
			return p.Get("hasTrustDialogAccepted").Exists() || p.Get("disabledMcpServers").Exists()
		})
	default:
		return foreign && d.Root().Get("mcpServers").Exists() || from == Gemini && d.Root().Get("mcp").Exists()
	}
}

func section(root doc.Node, from dialect) []string {
	nested := root.Get("mcp", "servers")
	switch {
	case from == Codex:
		return []string{"mcp_servers"}
	case from == Zed:
		return []string{"context_servers"}
	case from == OpenCode && (!nested.Exists() || isOpenCodeEntry(nested)):
		return []string{"mcp"}
	case from == OpenCode, from == VSCode && nested.Exists():
		return []string{"mcp", "servers"}
	case from == VSCode && !root.Get("mcpServers").Exists():
		return []string{"servers"}
	}
	return []string{"mcpServers"}
}

// projectRoot returns the project that a file in one of the editors' project places belongs to.
func projectRoot(path string, env Env) string {
	root := filepath.Dir(path)
	switch name := filepath.Base(path); {
	case SamePath(root, env.Get("CODEX_HOME")), SamePath(filepath.Dir(root), env.Get("GEMINI_CLI_HOME")):
		return ""
	case slices.Contains([]string{".cursor", ".vscode", ".zed", ".gemini", ".codex", ".devin", ".opencode"}, filepath.Base(root)):
		root = filepath.Dir(root)
	case name != ".mcp.json" && !strings.HasPrefix(name, "opencode.json"), SamePath(root, filepath.Join(env.XDG("XDG_CONFIG_HOME", ".config"), "opencode")):
		return ""
	}
	if real, err := filepath.EvalSymlinks(root); err == nil {
		root = real
	}
	if holdsHome(root, env.Home()) {
		return ""
	}
	return root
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
