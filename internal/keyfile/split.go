package keyfile

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/entry"
	"mcp-agent-proxy/internal/paths"
	"mcp-agent-proxy/internal/redact"
	"mcp-agent-proxy/internal/task"
)

// Split returns a copy of a server's entry with ${NAME} in place of each key that
// is written out in its env, headers, URL, arguments or OAuth settings, and the
// variables that hold those keys. With them as its envFile, the copy means what e does.
func Split(server string, e entry.Server) (entry.Server, []configfile.Variable) {
	s := &splitter{stem: variableName(server) + "_KEY", original: string(task.Encode(e))}
	e.Env = maps.Clone(e.Env)
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		e.Env[name] = s.envValue(name, e.Env[name])
	}
	e.Headers = maps.Clone(e.Headers)
	for _, name := range slices.Sorted(maps.Keys(e.Headers)) {
		e.Headers[name] = s.header(name, e.Headers[name])
	}
	e.URL = s.parts("", e.URL)

	command, args := entry.SplitCommand(e.Command, e.Args, "")
	if hidden := s.arguments(args); !slices.Equal(hidden, args) {
		e.Command, e.Args = command, hidden
	}
	if e.OAuth != nil {
		oauth := *e.OAuth
		oauth.ClientSecret = s.parts("secret", oauth.ClientSecret)
		e.OAuth = &oauth
	}
	return e, s.keys
}

// A splitter collects the keys of one entry.
type splitter struct {
	stem     string // names the keys that have no name of their own
	original string // the entry as JSON, whose own variables a new one must not shadow
	keys     []configfile.Variable
}

// secretsIn returns the secrets in a value that goes by name, longest first.
func secretsIn(name, value string) []string {
	if _, isVariable := entry.ParseBareVariable(value); isVariable || paths.HasTilde(value) {
		return nil
	}
	var found redact.Set
	found.Consider(name, value)
	return found.Values()
}

func (s *splitter) envValue(name, value string) string {
	switch {
	case len(secretsIn(name, value)) == 0:
		return value
	case entry.IsVariableName(name):
		return s.keep(name, value)
	}
	return s.keep(s.freeName(), value)
}

func (s *splitter) header(name, value string) string {
	if token, ok := strings.CutPrefix(value, "Bearer "); ok {
		return "Bearer " + s.parts("token", token)
	}
	return s.parts(name, value)
}

func (s *splitter) arguments(args []string) []string {
	hidden := make([]string, len(args))
	flag := ""
	for i, arg := range args {
		isFlag := strings.HasPrefix(arg, "-")
		name, value, hasValue := strings.Cut(arg, "=")
		switch {
		case hasValue && (isFlag || entry.IsVariableName(name) && strings.Trim(value, "=") != "" && !redact.IsSecretName(flag)):
			hidden[i] = name + "=" + s.parts(name, value)
		case isFlag:
			hidden[i] = arg
		default:
			hidden[i] = s.parts(flag, arg)
		}
		flag = ""
		if isFlag && !hasValue {
			flag = arg
		}
	}
	return hidden
}

// parts replaces the secrets in value, so that the rest, such as a URL's host, stays readable.
func (s *splitter) parts(name, value string) string {
	secrets := secretsIn(name, value)
	// The password of postgres://postgres:postgres@host could be read from what is left, and "$${" is an escape.
	if slices.ContainsFunc(secrets, func(secret string) bool {
		return strings.Count(value, secret) > 1 || strings.Contains(value, "$"+secret)
	}) {
		return s.keep(s.freeName(), value)
	}
	return s.replace(value, secrets)
}

// replace never searches a placeholder that it has put in.
func (s *splitter) replace(text string, secrets []string) string {
	for _, secret := range secrets {
		if before, after, found := strings.Cut(text, secret); found {
			return s.replace(before, secrets) + s.keep(s.freeName(), secret) + s.replace(after, secrets)
		}
	}
	return text
}

// keep records a key, and returns its placeholder.
func (s *splitter) keep(name, value string) string {
	s.keys = append(s.keys, configfile.Variable{Name: name, Value: value, Literal: !strings.Contains(value, "${")})
	return "${" + name + "}"
}

func (s *splitter) freeName() string {
	name := s.stem
	named := func(v configfile.Variable) bool { return v.Name == name }
	for n := 2; strings.Contains(s.original, name) || slices.ContainsFunc(s.keys, named); n++ {
		name = s.stem + "_" + strconv.Itoa(n)
	}
	return name
}

func variableName(server string) string {
	name := entry.VariableSpelling(server)
	if !entry.IsVariableName(name) {
		return "_" + name
	}
	return name
}
