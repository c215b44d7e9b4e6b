package config

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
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
	env := Env(environ)
	p := Places{
		Config:   cmp.Or(env.Abs(flags.Config), below(env.ConfigDir(), appName+"/config.json")),
		StateDir: cmp.Or(env.Abs(flags.StateDir), env.stateDir()),
	}
	if p.StateDir == "" {
		return p, &Error{Message: "there is no home directory to keep state in; set HOME, or pass --state-dir"}
	}
	// An editor with no folder open passes its placeholder as it stands.
	if strings.HasPrefix(flags.Workspace, "${") {
		return p, nil
	}
	dir, err := filepath.EvalSymlinks(env.Abs(cmp.Or(flags.Workspace, env.Get("CLAUDE_PROJECT_DIR"), ".")))
	if info, statErr := os.Stat(dir); err != nil || statErr != nil || !info.IsDir() {
		if flags.Workspace != "" {
			return p, &Error{Message: "--workspace " + flags.Workspace + " is not a folder; name an existing one"}
		}
		return p, nil
	}
	if !holdsHome(dir, env.Home()) {
		p.Workspace = dir
	}
	return p, nil
}

// Repository returns the top folder of the git checkout that holds dir, or "".
func Repository(dir string) string {
	for ; dir != "" && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, ".git")) {
			return dir
		}
	}
	return ""
}

// holdsHome reports whether dir is a root, the home directory, or above it.
func holdsHome(dir, home string) bool {
	if real, err := filepath.EvalSymlinks(home); err == nil && home != "" {
		for _, h := range []string{home, real} {
			for ; h != filepath.Dir(h); h = filepath.Dir(h) {
				if SamePath(dir, h) {
					return true
				}
			}
		}
	}
	return dir == filepath.Dir(dir)
}
