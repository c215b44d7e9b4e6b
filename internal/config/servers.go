package config

import (
	"cmp"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/editors"
	"mcp-agent-proxy/internal/entry"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/paths"
	"mcp-agent-proxy/internal/task"
)

// A source is a server's entry, and where it was read.
type source struct {
	entry     entry.Server
	file      string
	dir       string // where its relative paths start
	workspace string // what ${workspaceFolder} means in it
	problem   string
}

// resolveServers lays the entries over each other: imports in order, then the
// file's own, then the project's.
func (l *loader) resolveServers(f *settings) {
	sources := map[string]source{}
	for _, n := range f.Import {
		// An import such as ${workspaceFolder}/.mcp.json is for the projects that have one.
		optional := strings.Contains(n.Text(), "${workspaceFolder}")
		path := l.expander().path(n.Text())
		if optional && (l.cfg.Workspace == "" || !paths.Exists(path)) {
			l.in.stamps[path] = nil
			continue
		}
		l.check(namedAt(n, l.importFile(l.requiredPath(n), sources)))
	}
	for _, path := range l.flags.Imports {
		l.check(l.importFile(l.in.env.Abs(path), sources))
	}
	hasImports := len(f.Import)+len(l.flags.Imports) > 0
	l.cfg.EntriesIn = map[string][]string{}
	for _, n := range f.MCPServers {
		l.cfg.EntriesIn[n.Key] = append(l.cfg.EntriesIn[n.Key], projectOf(n))
		l.ownServer(n, sources, hasImports || strings.HasPrefix(n.Path(), "projects."))
	}
	l.selectServers(sources)
	l.cfg.Servers = map[string]Server{}
	l.cfg.DefinedIn = map[string]string{}
	l.cfg.UsesWorkspace = map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		l.cfg.Servers[name], l.cfg.UsesWorkspace[name] = sources[name].resolve(name, l.in)
		l.cfg.DefinedIn[name] = sources[name].file
	}
}

func (l *loader) importFile(path string, sources map[string]source) error {
	doc, err := l.in.readDoc(path)
	if err != nil {
		return err
	}
	f, err := editors.Read(doc, "", l.in.env, l.in.readDoc)
	if err != nil {
		return err
	}
	if len(f.Servers) == 0 {
		l.note("%s holds no MCP servers", path)
	}
	for _, s := range f.Active(l.cfg.Workspace) {
		if s.IsProxy {
			continue
		}
		if s.Skip != "" {
			l.note("%s: the server %q is skipped: %s", path, s.Name, s.Skip)
			continue
		}
		for _, note := range s.Notes {
			l.note("%s: the server %q: %s", path, s.Name, note)
		}
		next := source{
			entry:     s.Entry,
			file:      path,
			dir:       cmp.Or(f.Root, filepath.Dir(path)),
			workspace: cmp.Or(f.Root, l.cfg.Workspace),
			problem:   s.Problem,
		}
		if f.IsPlugin() {
			next.workspace = cmp.Or(l.cfg.Workspace, f.Root)
		}
		if err := f.ExcludeDenied(&next.entry, s.Name, next.workspace); err != nil {
			next.problem = "its editor's rules for it cannot be read: " + err.Error()
		}
		if old, ok := sources[s.Name]; ok && !reflect.DeepEqual(old.entry, next.entry) {
			l.note("the server %q of %s replaces the one of %s", s.Name, path, old.file)
		}
		sources[s.Name] = next
	}
	return nil
}

// ownServer reads an entry of our file. One that names neither a command nor a
// URL adjusts the server of that name from an earlier layer.
func (l *loader) ownServer(n configfile.Node, sources map[string]source, mayAdjust bool) {
	e, problem, err := readOwnEntry(n)
	if !l.check(err) {
		return
	}
	dir := filepath.Dir(l.cfg.Path)
	base, adjusts := sources[n.Key]
	switch {
	case strings.TrimSpace(n.Key) == "":
		l.check(n.Errorf("a server needs a name"))
	case e.Command != "" && e.URL != "":
		l.check(n.Errorf(entry.CommandAndURL))
	case e.Command != "" || e.URL != "":
		if adjusts && !l.isForClient(e) {
			return // another editor's server does not hide this one's
		}
		// The editor's entry goes by the name, whichever layer defines the server.
		e.OwnEntry = append(e.OwnEntry, base.entry.OwnEntry...)
		sources[n.Key] = source{entry: e, file: l.cfg.Path, dir: dir, workspace: l.workspaceOf(n), problem: problem}
	case adjusts:
		base.entry, _, _ = editors.ReadPasted(n, base.entry) // n was checked above
		// The paths that n gives start at our file, and the others at the base's.
		if e.Cwd != "" {
			base.entry.Cwd = entry.Anchor(e.Cwd, dir)
		}
		if e.EnvFile != "" {
			base.entry.EnvFile = entry.Anchor(e.EnvFile, dir)
		}
		if e.CAFile != "" {
			base.entry.CAFile = entry.Anchor(e.CAFile, dir)
		}
		sources[n.Key] = base
	case mayAdjust: // the server that it adjusted may have been removed since
		l.note(`%v`, n.Errorf(`this entry is unused: it has no "command" or "url", and there is no server of its name to adjust`))
	case len(n.Members()) == 1 && n.Get("disabled").Exists(): // the switch of a server that comes only with --import
	default:
		l.check(n.Errorf(`a server needs a "command" or a "url"`))
	}
}

func readOwnEntry(n configfile.Node) (e entry.Server, problem string, err error) {
	e, problem, err = editors.ReadPasted(n, entry.Server{})
	if err == nil || looksLikeServer(n) {
		return e, problem, err
	}
	if _, wraps := misplacedServer(n, editors.EntryKeys()); wraps {
		err = n.Errorf("this wraps servers, as a README's whole example does; remove the wrapper, and keep what is inside")
	}
	return e, problem, err
}

// DefinesServer reports whether an entry of our file gives a command or a URL, in any spelling. Any other only adjusts a server.
func DefinesServer(n configfile.Node) bool {
	e, _, _ := readOwnEntry(n)
	return e.Command != "" || e.URL != ""
}

func looksLikeServer(n configfile.Node) bool {
	return n.Get("command").Exists() || n.Get("url").Exists()
}

// misplacedServer finds a server among the members of n, where only the known keys belong.
func misplacedServer(n configfile.Node, known []string) (configfile.Node, bool) {
	for _, member := range n.Members() {
		if looksLikeServer(member) && task.Nearest(member.Key, known) == "" {
			return member, true
		}
	}
	return configfile.Node{}, false
}

// resolve expands the entry's variables and fills its defaults.
func (src source) resolve(name string, in *inputs) (_ Server, usesWorkspace bool) {
	e := src.entry
	s := Server{
		Type:           e.Type,
		Disabled:       e.Disabled,
		Prefix:         name,
		Protocol:       e.Protocol,
		IncludeTools:   globStrings(e.IncludeTools),
		ExcludeTools:   globStrings(e.ExcludeTools),
		ReadOnlyTools:  globStrings(e.ReadOnlyTools),
		StartupTimeout: time.Duration(e.StartupTimeout),
		CallTimeout:    time.Duration(e.CallTimeout),
		Scope:          e.Scope,
		Start:          e.Start,
		IdleTimeout:    time.Duration(e.IdleTimeout),
	}
	if e.Prefix != nil {
		s.Prefix = *e.Prefix
	}
	x := &expander{in: in, dir: src.dir, workspace: src.workspace}
	env := x.environment(fileEnv{Env: e.Env, EnvFile: e.EnvFile, InheritEnv: e.InheritEnv})
	if e.URL == "" {
		command, args := entry.SplitCommand(e.Command, e.Args, src.dir)
		s.Type = Stdio
		s.Env = x.withCAFile(env, e.CAFile)
		s.Inherit = e.InheritEnv
		s.Sandbox = e.Sandbox
		s.Command = x.program(command)
		s.Args = x.arguments(args)
		s.Cwd = cmp.Or(x.path(e.Cwd), src.defaultCwd(s.Args))
	} else {
		x.resolveRemote(&s, e)
	}
	startsInWorkspace := s.Type == Stdio && grant.Within(filepath.ToSlash(src.workspace), filepath.ToSlash(s.Cwd))
	usesWorkspace = src.workspace != "" && (x.usedWorkspace || startsInWorkspace)
	if !e.Disabled {
		s.Problem = cmp.Or(src.problem, x.problem())
	}
	return s, usesWorkspace
}

// defaultCwd is the workspace, as in editors. But relative paths start at the
// file's folder, so a server that has one among its arguments starts there.
func (src source) defaultCwd(args []string) string {
	for _, arg := range args {
		mayBeFile := strings.ContainsAny(arg, "./") && filepath.Clean(arg) != "." && !filepath.IsAbs(arg)
		if entry.HasRelativePath(arg) || (mayBeFile && paths.Exists(filepath.Join(src.dir, arg))) {
			return src.dir
		}
	}
	return src.workspace
}
