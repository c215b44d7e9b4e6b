package config

import (
	"errors"

	"mcp-agent-proxy/internal/paths"
)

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

// Absolute returns flags that mean the same to a process that works in another folder.
func (f Flags) Absolute(environ []string) (Flags, error) {
	places, err := Locate(f, environ)
	if err != nil {
		return f, err
	}
	env := paths.Env(environ)
	f.Config = env.Abs(f.Config)
	f.StateDir = places.StateDir
	f.Workspace = places.Workspace
	if f.Workspace == "" {
		f.Workspace = NoWorkspace
	}
	imports := make([]string, len(f.Imports))
	for i, path := range f.Imports {
		imports[i] = env.Abs(path)
	}
	f.Imports = imports
	return f, nil
}

// NoWorkspace is a value for Flags.Workspace: what an editor with no folder open passes for one.
const NoWorkspace = "${workspaceFolder}"
