package config

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/editors"
	"mcp-agent-proxy/internal/proc"
)

// Load reads the config and everything that it names. Its errors are *Error.
func Load(flags Flags, environ []string) (*Config, error) {
	places, err := Locate(flags, environ)
	if err != nil {
		return nil, err
	}
	return newLoader(flags, environ, places).load(flags.Config == "")
}

// LoadOrBroken is Load for a proxy that must answer its editor whatever the config is like.
// If that does not load, it returns one with no settings, whose Broken says why. Watch follows it as any other.
func LoadOrBroken(flags Flags, environ []string) (*Config, error) {
	places, err := Locate(flags, environ)
	if places.StateDir == "" {
		return nil, err
	}
	failed := newLoader(flags, environ, places)
	if err == nil {
		var cfg *Config
		if cfg, err = failed.load(flags.Config == ""); err == nil {
			return cfg, nil
		}
	}
	empty, emptyErr := newLoader(Flags{}, environ, places).parse(nil)
	if emptyErr != nil {
		return nil, errors.Join(err, emptyErr)
	}
	empty.addSecrets(&failed.in.secrets)
	empty.Broken = empty.Redact(err.Error())
	empty.stamps = failed.in.stamps
	return empty, nil
}

// Parse is Load for a config whose text is at hand.
func Parse(text string, flags Flags, environ []string) (*Config, error) {
	places, err := Locate(flags, environ)
	if err != nil {
		return nil, err
	}
	return newLoader(flags, environ, places).parse([]byte(text))
}

// A Resolver loads one draft of the config after another. It parses an imported
// file once, however many drafts name it. The zero Resolver is ready to use.
type Resolver struct{ imported map[string]*configfile.Doc }

// Resolve is Load for a config that has been parsed. Its result cannot be watched.
func (r *Resolver) Resolve(d *configfile.Doc, flags Flags, environ []string) (*Config, error) {
	places, err := Locate(flags, environ)
	if err != nil {
		return nil, err
	}
	l := newLoader(flags, environ, places)
	if r.imported == nil {
		r.imported = l.in.docs
	}
	l.in.docs = r.imported
	return l.resolve(d)
}

// A loader builds one Config. It keeps the first error and carries on.
type loader struct {
	flags Flags
	in    *inputs
	// inherited maps a setting of a project above the workspace to that project's folder.
	inherited map[configfile.Node]string
	cfg       *Config
	err       error
}

func newLoader(flags Flags, environ []string, p Places) *loader {
	return &loader{
		flags:     flags,
		in:        newInputs(environ),
		inherited: map[configfile.Node]string{},
		cfg:       &Config{Path: p.Config, StateDir: p.StateDir, Workspace: p.Workspace},
	}
}

// strict refuses unknown and repeated keys.
var strict = configfile.Decoder{Strict: true}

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

func (l *loader) load(mayBeAbsent bool) (*Config, error) {
	if l.cfg.Path == "" {
		return l.parse(nil)
	}
	data, err := l.in.readFile(l.cfg.Path)
	if mayBeAbsent && errors.Is(err, fs.ErrNotExist) {
		return l.parse(nil)
	}
	if err != nil {
		return nil, err
	}
	return l.parse(data)
}

func (l *loader) parse(data []byte) (*Config, error) {
	d, err := configfile.Parse(l.cfg.Path, data)
	if err != nil {
		return nil, err
	}
	return l.resolve(d)
}

func (l *loader) resolve(d *configfile.Doc) (*Config, error) {
	f := file{settings: defaultSettings()}
	if err := strict.Decode(d.Root(), &f); err != nil {
		if n, ok := misplacedServer(d.Root(), configfile.Keys[file]()); ok {
			err = n.Errorf(`this is a server; put it inside "mcpServers": { }`)
		}
		return nil, suggestImport(d, err)
	}
	l.applyProject(&f)
	l.readEnvFiles(f.EnvFile)
	l.readAuthorities(f.CAFile)
	l.resolveServers(&f.settings)
	l.resolveModels(&f.settings)
	l.resolveProfiles(&f.settings)
	l.resolveWorkflows(&f.settings)
	l.resolveCommands(&f.settings)
	l.resolveRights(&f.settings)
	l.resolveSandbox(f.Sandbox)
	l.resolveAuth(f.Auth)
	l.resolveCluster(&f.settings)
	if l.err != nil {
		return nil, suggestImport(d, l.err)
	}
	considerEnvironment(&l.in.secrets, l.in.env)

	c := l.cfg
	c.Catalog = f.Catalog
	c.Calls = f.Calls.resolve()
	if c.Only != "" {
		c.Catalog = CatalogFull
	}
	c.Limits = f.Limits.resolve()
	c.Liveness = Liveness{ProbeEvery: time.Duration(f.Liveness.ProbeEvery), ProbeTimeout: time.Duration(f.Liveness.ProbeTimeout)}
	c.Environ = l.in.env
	c.Sources = l.in.sources
	c.Variables = slices.Sorted(slices.Values(l.in.variables))
	c.addSecrets(&l.in.secrets)
	c.stamps = l.in.stamps
	return c, nil
}

// expander returns a new expander for a setting of the config file.
func (l *loader) expander() *expander {
	return &expander{in: l.in, dir: filepath.Dir(l.cfg.Path), workspace: l.cfg.Workspace}
}

// required expands a setting that the whole proxy depends on, so that a variable that is not set is an error.
func (l *loader) required(n stringNode) string { return l.requiredWith(n, (*expander).expand) }

// requiredPath is required for a path, which it makes absolute.
func (l *loader) requiredPath(n stringNode) string { return l.requiredWith(n, (*expander).path) }

func (l *loader) requiredWith(n stringNode, expand func(*expander, string) string) string {
	x := l.expander()
	x.workspace = l.workspaceOf(n.Node)
	value := expand(x, strings.TrimSpace(n.Text()))
	if problem := x.problem(); problem != "" {
		l.check(n.Errorf("%s", problem))
	}
	return value
}

// namedAt moves the error for a missing file to the line that names it.
func namedAt(n stringNode, err error) error {
	if errors.Is(err, fs.ErrNotExist) && n.Exists() {
		return n.Errorf("%v; create the file, or correct this path", err)
	}
	return err
}

// suggestImport adds the next step to an error in a config that seems to be an editor's file.
func suggestImport(d *configfile.Doc, err error) error {
	e, ok := errors.AsType[*Error](err)
	if !ok || e.File != d.Path || !editors.Recognize(d, configfile.Keys[file]()) {
		return err
	}
	e.Message += fmt.Sprintf("\nThis looks like an editor's file. To use its servers, pass it with --import %s instead of --config.", proc.ShellLine(d.Path))
	return e
}
