package config

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

const appName = "mcp-agent-proxy"

// An Env is a process's environment, as NAME=value strings.
type Env []string

// Lookup returns a variable's value, and whether it is set.
func (e Env) Lookup(name string) (string, bool) {
	for i := len(e) - 1; i >= 0; i-- {
		if key, value, _ := strings.Cut(e[i], "="); key == name || runtime.GOOS == "windows" && strings.EqualFold(key, name) {
			return value, true
		}
	}
	return "", false
}

// Get returns a variable's value, or "".
func (e Env) Get(name string) string {
	value, _ := e.Lookup(name)
	return value
}

// ForwardPrefix starts the name under which an editor's entry hands a variable
// to the proxy. Under its own name, one that the editor lacks or cannot expand
// would arrive as "" or as its placeholder, and be taken for the value.
const ForwardPrefix = "MCP_AGENT_PROXY_ENV_"

// withForwarded returns a copy in which the forwarded variables have their own names.
func (e Env) withForwarded() Env {
	var out Env
	for _, pair := range e {
		if rest, forwarded := strings.CutPrefix(pair, ForwardPrefix); forwarded {
			name, value, _ := strings.Cut(rest, "=")
			if _, set := e.Lookup(name); set || slices.Contains([]string{"", "${" + name + "}", "${env:" + name + "}"}, value) {
				continue
			}
			pair = rest
		}
		out = append(out, pair)
	}
	return out
}

// Home returns the user's home directory, or "".
func (e Env) Home() string {
	if runtime.GOOS == "windows" {
		return e.Get("USERPROFILE")
	}
	return e.Get("HOME")
}

// XDG returns the folder that an XDG variable names, or else its default below the home directory.
func (e Env) XDG(variable, fallback string) string {
	if dir := e.Get(variable); filepath.IsAbs(dir) {
		return dir
	}
	return below(e.Home(), fallback)
}

// ConfigDir returns the system's folder for users' settings, or "".
func (e Env) ConfigDir() string {
	switch runtime.GOOS {
	case "windows":
		return cmp.Or(e.Get("APPDATA"), below(e.Home(), "AppData/Roaming"))
	case "darwin":
		return below(e.Home(), "Library/Application Support")
	}
	return e.XDG("XDG_CONFIG_HOME", ".config")
}

func (e Env) stateDir() string {
	switch runtime.GOOS {
	case "windows":
		return below(cmp.Or(e.Get("LOCALAPPDATA"), below(e.Home(), "AppData/Local")), appName)
	case "darwin":
		return below(e.ConfigDir(), appName+"/state")
	}
	return below(e.XDG("XDG_STATE_HOME", ".local/state"), appName)
}

// below keeps an unknown folder unknown, so that nothing falls into the current one.
func below(dir, rel string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, rel)
}

// tilde replaces a leading "~" with the home directory.
func (e Env) tilde(path string) string {
	if home := e.Home(); home != "" && hasTilde(path) {
		return home + path[1:]
	}
	return path
}

func hasTilde(path string) bool {
	return path == "~" || strings.HasPrefix(path, "~/") || strings.HasPrefix(path, `~\`)
}

// Abs resolves a path that was given as a flag. Editors pass flags without a
// shell, so "~" is still in them.
func (e Env) Abs(path string) string {
	if path == "" {
		return ""
	}
	path = e.tilde(path)
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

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

// foldersAbove lists those that hold a workspace within its checkout, outermost first.
func foldersAbove(workspace, home string) (folders []string) {
	top := Repository(workspace)
	for dir := workspace; top != "" && dir != top && !holdsHome(filepath.Dir(dir), home); {
		dir = filepath.Dir(dir)
		folders = slices.Insert(folders, 0, dir)
	}
	return folders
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

// SamePath reports whether two paths name one file, however they spell it.
func SamePath(a, b string) bool {
	if a == "" || b == "" {
		return false
	}
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return filepath.Clean(a) == filepath.Clean(b) || errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
