package config

import (
	"cmp"
	"path/filepath"
	"strings"

	"mcp-agent-proxy/internal/paths"
)

const appName = "mcp-agent-proxy"

// Places are the folders and the file that a proxy works with.
type Places struct {
	Config    string // "" if there is no home directory to look in
	StateDir  string
	Workspace string // "" if there is none
}

// Locate applies the flags and their defaults. It reads no file.
func Locate(flags Flags, environ []string) (Places, error) {
	env := paths.Env(environ)
	p := Places{
		Config:   cmp.Or(env.Abs(flags.Config), paths.Below(env.ConfigDir(), appName+"/config.json")),
		StateDir: cmp.Or(env.Abs(flags.StateDir), env.StateDir(appName)),
	}
	if p.StateDir == "" {
		return p, &Error{Message: "there is no home directory to keep state in; set HOME, or pass --state-dir"}
	}
	// An editor with no folder open passes its placeholder as it stands.
	if strings.HasPrefix(flags.Workspace, "${") {
		return p, nil
	}
	dir, err := filepath.EvalSymlinks(env.Abs(cmp.Or(flags.Workspace, env.Get("CLAUDE_PROJECT_DIR"), ".")))
	ok := err == nil && paths.IsFolder(dir)
	if !ok && flags.Workspace != "" {
		return p, &Error{Message: "--workspace " + flags.Workspace + " is not a folder; name an existing one"}
	}
	if ok && !env.HoldsHome(dir) {
		p.Workspace = dir
	}
	return p, nil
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
