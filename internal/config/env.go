package config

import (
	"cmp"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/proc"
)

// An Env is a process's environment, as NAME=value strings.
type Env []string

// Lookup returns a variable's value, and whether it is set.
func (e Env) Lookup(name string) (string, bool) { return proc.LookupEnv(e, name) }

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

// tilde replaces a leading "~" with the home directory.
func (e Env) tilde(path string) string {
	if home := e.Home(); home != "" && hasTilde(path) {
		return home + path[1:]
	}
	return path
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
