package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"mcp-agent-proxy/internal/config/doc"
)

// Load reads the config and everything that it names. Its errors are *Error.
func Load(flags Flags, environ []string) (*Config, error) {
	places, err := Locate(flags, environ)
	if err != nil {
		return nil, err
	}
	return newLoader(flags, environ, places).load(flags.Config == "")
}

// Parse is Load for a config whose text is at hand.
func Parse(text string, flags Flags, environ []string) (*Config, error) {
	places, err := Locate(flags, environ)
	if err != nil {
		return nil, err
	}
	return newLoader(flags, environ, places).parse([]byte(text))
}

// A loader builds one Config. It keeps the first error and carries on.
type loader struct {
	flags     Flags
	env       Env
	fromFiles map[string]bool     // the variables of env that envFile supplied
	inherited map[doc.Node]string // settings of a project above the workspace, and its folder
	cfg       *Config
	secrets   secrets
	err       error
}

func newLoader(flags Flags, environ []string, p Places) *loader {
	return &loader{
		flags: flags, env: Env(environ).withForwarded(), fromFiles: map[string]bool{}, inherited: map[doc.Node]string{}, secrets: secrets{},
		cfg: &Config{Path: p.Config, StateDir: p.StateDir, Workspace: p.Workspace, stamps: stamps{}},
	}
}

func strict() doc.Decoder { return doc.Decoder{Strict: true} }

// check records err, and reports whether it is nil.
func (l *loader) check(err error) bool {
	if l.err == nil {
		l.err = err
	}
	return err == nil
}

func (l *loader) note(format string, args ...any) {
	l.cfg.Notes = append(l.cfg.Notes, fmt.Sprintf(format, args...))
}

// read reads a file that Watch will then follow, even if it is missing now.
func (l *loader) read(path string) ([]byte, error) {
	if _, known := l.cfg.stamps[path]; !known {
		l.cfg.stamps[path] = stampOf(path)
	}
	data, err := doc.ReadFile(path)
	if err == nil && !slices.Contains(l.cfg.Sources, path) {
		l.cfg.Sources = append(l.cfg.Sources, path)
	}
	return data, err
}

// variable looks a variable up, and records that the config wants it.
func (l *loader) variable(name string) (string, bool) {
	if !l.fromFiles[name] && !slices.Contains(l.cfg.Variables, name) {
		l.cfg.Variables = append(l.cfg.Variables, name)
	}
	return l.env.Lookup(name)
}

func (l *loader) load(mayBeAbsent bool) (*Config, error) {
	if l.cfg.Path == "" {
		return l.parse(nil)
	}
	data, err := l.read(l.cfg.Path)
	if err != nil && (!mayBeAbsent || !errors.Is(err, fs.ErrNotExist)) {
		return nil, err
	}
	return l.parse(data)
}

func (l *loader) parse(data []byte) (*Config, error) {
	d, err := doc.Parse(l.cfg.Path, data)
	if err != nil {
		return nil, err
	}
	f := file{settings: defaultSettings()}
	if err := strict().Decode(d.Root(), &f); err != nil {
		if n, ok := strayEntry(d.Root(), doc.Keys[file]()); ok {
			err = n.Errorf(`this is a server; put it inside "mcpServers": { }`)
		}
		return nil, pointToImport(d, err)
	}
	l.applyProject(&f)
	l.readEnvFiles(f.EnvFile)
	l.resolveServers(&f.settings)
	l.resolveModels(&f.settings)
	l.resolveAgents(&f.settings)
	l.resolveRights(&f.settings)
	l.resolveAuth(f.Auth)
	l.resolveCluster(&f.settings)
	if l.err != nil {
		return nil, pointToImport(d, l.err)
	}
	c := l.cfg
	c.Catalog, c.Limits = f.Catalog, f.Limits.resolve()
	c.Liveness = Liveness{time.Duration(f.Liveness.ProbeEvery), time.Duration(f.Liveness.ProbeTimeout)}
	c.Environ = l.env
	for _, pair := range l.env { // a child may inherit any of them, and print it
		if name, value, _ := strings.Cut(pair, "="); isSecretName(name) {
			l.secrets.suspect(value)
		}
	}
	c.secrets = l.secrets.sorted()
	slices.Sort(c.Variables)
	return c, nil
}

// pointToImport adds the likely cure to an error about an editor's file.
func pointToImport(d *doc.Doc, err error) error {
	e, ok := errors.AsType[*Error](err)
	if !ok || e.File != d.Path || !looksLikeEditorFile(d) {
		return err
	}
	e.Message += fmt.Sprintf("\nThis looks like an editor's file. To use its servers, pass it with --import %s instead of --config.", d.Path)
	return e
}

// applyProject checks every project's settings, so that a typo shows wherever
// the proxy starts, and lays the workspace's over the file's.
func (l *loader) applyProject(f *file) {
	keys, dirs := slices.Sorted(maps.Keys(f.Projects)), map[string]string{}
	projects := map[string]*settings{}
	for _, key := range keys {
		projects[key] = &settings{}
		l.check(strict().Decode(f.Projects[key].Node, projects[key]))
		for _, n := range projects[key].MCPServers {
			_, _, err := readOwnEntry(n)
			l.check(err)
		}
		s := l.scope()
		if dir := s.path(key); s.problem() == "" {
			dirs[key], l.cfg.Projects = dir, append(l.cfg.Projects, dir)
		}
	}
	at := func(folder string) []string {
		return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !SamePath(dirs[key], folder) })
	}
	// Claude Code, Codex and OpenCode offer a repository's servers in its subfolders
	// too. Rights and paths are relative to a workspace, and so stay behind.
	for _, folder := range foldersAbove(l.cfg.Workspace, l.env.Home()) {
		for _, key := range at(folder) {
			p := projects[key]
			f.EnvFile, f.MCPServers, f.DeniedTools = append(f.EnvFile, p.EnvFile...), append(f.MCPServers, p.MCPServers...), append(f.DeniedTools, p.DeniedTools...)
			for _, t := range p.EnvFile {
				l.inherited[t.Node] = folder
			}
			for _, n := range p.MCPServers {
				l.inherited[n] = folder
			}
		}
	}
	for _, key := range at(l.cfg.Workspace) {
		l.check(strict().Decode(f.Projects[key].Node, &f.settings))
	}
}

// workspaceOf returns what ${workspaceFolder} means in a setting.
func (l *loader) workspaceOf(n doc.Node) string { return cmp.Or(l.inherited[n], l.cfg.Workspace) }

// ProjectDir returns the folder that a key of "projects" names, in the config at path.
func ProjectDir(key, path string, environ []string) string {
	return newLoader(Flags{}, environ, Places{Config: path}).scope().path(key)
}

// readEnvFiles adds variables. The real environment wins, unless its value is
// empty: editors pass a variable that they lack as "".
func (l *loader) readEnvFiles(files paths) {
	for _, f := range files {
		err := l.scope().readEnvFile(l.setting(f, (*scope).path), func(name, value string) {
			if l.fromFiles[name] || l.env.Get(name) == "" {
				l.env = slices.DeleteFunc(l.env, func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
				l.env = append(l.env, name+"="+value)
				l.fromFiles[name] = true
			}
		})
		l.check(namedAt(f, err))
	}
}

// namedAt moves the error for a missing file to the line that names it.
func namedAt(t text, err error) error {
	if errors.Is(err, fs.ErrNotExist) && t.Exists() {
		return t.Errorf("%v; create the file, or correct this path", err)
	}
	return err
}

func (l *loader) resolveRights(f *settings) {
	c := l.cfg
	c.DeniedTools, c.Runs.AllowedTools = names(f.DeniedTools), names(f.Runs.AllowedTools)
	for _, t := range f.Runs.WriteRoots {
		root := l.inWorkspace(t, t.Text())
		if path.IsAbs(root) || strings.ContainsAny(root, "*?") {
			l.check(t.Errorf(`%q is not a folder relative to the workspace; write one such as "src" or "."`, t.Text()))
		}
		c.Runs.WriteRoots = append(c.Runs.WriteRoots, path.Clean(root))
	}
	for _, t := range f.DeniedPaths {
		pattern, lifts := strings.CutPrefix(strings.TrimSpace(t.Text()), "!")
		if pattern = l.inWorkspace(t, pattern); !doublestar.ValidatePattern(pattern) {
			l.check(t.Errorf("%q is not a valid glob; close its [ or {", t.Text()))
		}
		if lifts {
			pattern = "!" + pattern
		}
		c.DeniedPaths = append(c.DeniedPaths, pattern)
	}
}

// inWorkspace checks a workspace-relative path or glob. Any other would silently
// match nothing. As in .gitignore, a leading slash stands for the workspace.
func (l *loader) inWorkspace(at text, p string) string {
	p = strings.ReplaceAll(strings.TrimSpace(p), `\`, "/")
	if rest, ok := strings.CutPrefix(p, "${workspaceFolder}"); ok {
		p = "." + rest
	}
	absolute := filepath.VolumeName(p) != "" || slices.ContainsFunc([]string{l.cfg.Workspace, l.env.Home()}, func(dir string) bool {
		return dir != "" && strings.HasPrefix(p+"/", dir+"/")
	})
	if p == "" || absolute || hasTilde(p) || strings.Contains(p, "${") || strings.HasPrefix(path.Clean(p)+"/", "../") {
		l.check(at.Errorf(`%q is not relative to the workspace; write it as, say, "src" or "secrets/**"`, at.Text()))
	}
	return p
}

func (l *loader) resolveAuth(a fileAuth) {
	c := l.cfg
	c.SessionTimeout, c.AllowedHosts, c.AllowedOrigins = time.Duration(a.SessionTimeout), a.AllowedHosts, a.AllowedOrigins
	for _, n := range a.Tokens {
		var t fileToken
		if !l.check(strict().Decode(n.Node, &t)) {
			continue
		}
		s := l.scope()
		s.remote = true
		token := Token{Name: strings.TrimSpace(t.Name), Token: strings.TrimSpace(s.expand(t.Token)), AllowedTools: names(t.AllowedTools)}
		l.secrets.add(token.Token)
		switch {
		case token.Name == "" || t.Token == "":
			l.check(n.Errorf(`a token needs both "name" and "token"`))
		case s.problem() != "":
			l.note("the token %q is turned off: %s", token.Name, s.problem())
		case token.Token == "":
			l.note("the token %q is turned off: its value is empty", token.Name)
		case slices.ContainsFunc(c.Tokens, func(o Token) bool { return o.Name == token.Name || o.Token == token.Token }):
			l.check(n.Errorf("an earlier token has the same name or value; give each its own"))
		default:
			c.Tokens = append(c.Tokens, token)
		}
	}
}

func (l *loader) resolveCluster(f *settings) {
	c := l.cfg
	c.Store = l.setting(f.Store, (*scope).expand)
	l.secrets.considerURL(c.Store)
	if c.Store != "" && !strings.HasPrefix(c.Store, "postgres://") && !strings.HasPrefix(c.Store, "postgresql://") {
		l.check(f.Store.Errorf("expected a postgres:// URL; leave the key out to use SQLite in the state directory"))
	}
	t := f.Temporal
	if t == nil {
		return
	}
	or := func(t text, fallback string) string {
		if value := l.setting(t, (*scope).expand); value != "" {
			return value
		}
		return fallback
	}
	c.Temporal = &Temporal{
		Address: or(t.Address, "127.0.0.1:7233"), Namespace: or(t.Namespace, "default"), TaskQueue: or(t.TaskQueue, appName),
		APIKey: or(t.APIKey, ""), Slots: t.Slots,
		CAFile: l.setting(t.CAFile, (*scope).path), CertFile: l.setting(t.CertFile, (*scope).path), KeyFile: l.setting(t.KeyFile, (*scope).path),
	}
	c.Temporal.TLS = t.TLS || c.Temporal.APIKey != "" || t.CAFile.Exists() || t.CertFile.Exists()
	l.secrets.add(c.Temporal.APIKey)
	if t.CertFile.Exists() && !t.KeyFile.Exists() {
		l.check(t.CertFile.Errorf(`a certificate needs its "keyFile"`))
	} else if t.KeyFile.Exists() && !t.CertFile.Exists() {
		l.check(t.KeyFile.Errorf(`a key needs its "certFile"`))
	}
}
