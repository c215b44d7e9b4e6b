package config

import (
	"errors"
	"slices"
	"strings"
	"syscall"

	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/paths"
	"mcp-agent-proxy/internal/redact"
	"mcp-agent-proxy/internal/trust"
)

// ForwardPrefix starts the name under which an editor's entry hands a variable
// to the proxy. Under its own name, one that the editor lacks or cannot expand
// would arrive as "" or as its placeholder, and be taken for the value.
const ForwardPrefix = "MCP_AGENT_PROXY_ENV_"

// inputs gives one load its variables and files, and records which it used.
type inputs struct {
	env       paths.Env
	fromFiles map[string]bool            // the variables of env that envFile supplied
	docs      map[string]*configfile.Doc // the editors' files that have been parsed, by path

	// authorities are those that every server and provider trusts.
	authorities trust.Authorities

	variables []string // see Config.Variables
	sources   []string // see Config.Sources
	stamps    stamps
	secrets   redact.Set
	// outOfDescriptors says that a file could not be read for lack of file descriptors.
	outOfDescriptors bool
}

func newInputs(environ []string) *inputs {
	return &inputs{env: withForwarded(environ), fromFiles: map[string]bool{}, docs: map[string]*configfile.Doc{}, stamps: stamps{}}
}

// withForwarded returns a copy of env in which the forwarded variables have their own names.
func withForwarded(env paths.Env) paths.Env {
	var out paths.Env
	for _, pair := range env {
		assignment, forwarded := strings.CutPrefix(pair, ForwardPrefix)
		if !forwarded {
			out = append(out, pair)
			continue
		}
		name, value, _ := strings.Cut(assignment, "=")
		_, isSet := env.Lookup(name)
		editorLacksIt := value == "" || value == "${"+name+"}" || value == "${env:"+name+"}"
		if !isSet && !editorLacksIt {
			out = append(out, assignment)
		}
	}
	return out
}

// readFile reads one of the config's Sources, which are kept from runs.
func (in *inputs) readFile(path string) ([]byte, error) {
	data, err := in.readWatched(path)
	if err == nil {
		in.addSource(path)
	}
	return data, err
}

// readDoc is readFile for an editor's file, which it parses once.
func (in *inputs) readDoc(path string) (*configfile.Doc, error) {
	if in.docs[path] == nil {
		data, err := in.readFile(path)
		if err != nil {
			return nil, err
		}
		if in.docs[path], err = configfile.Parse(path, data); err != nil {
			return nil, err
		}
	}
	in.addSource(path)
	return in.docs[path], nil
}

func (in *inputs) addSource(path string) {
	if !slices.Contains(in.sources, path) {
		in.sources = append(in.sources, path)
	}
}

// readWatched reads a file that Watch will then follow, even if it is missing now.
func (in *inputs) readWatched(path string) ([]byte, error) {
	if _, known := in.stamps[path]; !known {
		in.stamps[path] = stampOf(path)
	}
	data, err := configfile.ReadFile(path)
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		in.outOfDescriptors = true
	}
	return data, err
}

// variable looks a variable up, and records that the config wants it.
func (in *inputs) variable(name string) (string, bool) {
	if !in.fromFiles[name] && !slices.Contains(in.variables, name) {
		in.variables = append(in.variables, name)
	}
	return in.env.Lookup(name)
}

// addVariable adds a variable of an env file. The real environment wins, unless
// its value is empty: editors pass a variable that they lack as "".
func (in *inputs) addVariable(name, value string) {
	if !in.fromFiles[name] && in.env.Get(name) != "" {
		return
	}
	in.env = slices.DeleteFunc(in.env, func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
	in.env = append(in.env, name+"="+value)
	in.fromFiles[name] = true
}
