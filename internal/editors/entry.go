package editors

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/entry"
)

// anyEntry is a server in every editor's spelling at once, since a README
// may show any of them.
type anyEntry struct {
	entry.Server
	Command configfile.Node `json:"command" jsonschema:"The program to start."` // a string; OpenCode's list; old Zed's object

	// Other programs use these keys with other meanings, so they are read only from the proxy's config.
	Scope       configfile.Node `json:"scope"`
	Start       configfile.Node `json:"start"`
	IdleTimeout configfile.Node `json:"idleTimeout"`
	Clients     configfile.Node `json:"clients"`
	OwnEntry    configfile.Node `json:"ownEntry"`
	Worktrees   configfile.Node `json:"worktrees"`

	Transport     configfile.Node   `json:"transport"` // a type; the Cline CLI's nested entry
	TransportType string            `json:"transportType"`
	Environment   map[string]string `json:"environment"`
	EnvVars       configfile.Node   `json:"env_vars"`
	ServerURL     string            `json:"serverUrl"`
	HTTPURL       string            `json:"httpUrl"`
	HTTPHeaders   map[string]string `json:"http_headers"`
	EnvHeaders    map[string]string `json:"env_http_headers"`
	BearerVar     string            `json:"bearer_token_env_var"`
	Auth          configfile.Node   `json:"auth"`
	OAuthClientID string            `json:"oauthClientId"`
	OAuthSecret   string            `json:"oauthClientSecret"`
	OAuthResource string            `json:"oauth_resource"`
	Scopes        []string          `json:"scopes"`
	Enabled       *bool             `json:"enabled"`
	EnabledTools  []entry.Glob      `json:"enabled_tools"`
	DisabledTools []entry.Glob      `json:"disabledTools"`
	DisabledSnake []entry.Glob      `json:"disabled_tools"`
	Tools         configfile.Node   `json:"tools"` // Copilot's list of tools to offer
	StartupSecs   configfile.Node   `json:"startup_timeout_sec"`
	StartupMillis configfile.Node   `json:"startup_timeout_ms"`

	// What the proxy cannot do for the server.
	CodexHelper  configfile.Node `json:"http_headers_helper"`
	Sandboxed    bool            `json:"sandboxEnabled"`
	AuthProvider string          `json:"authProviderType"`
	Timeout      configfile.Node `json:"timeout"` // an editor's limit on calls; only OpenCode's start-up part is read

	// What concerns only the editor. These are accepted, and not read.
	ToolTimeout configfile.Node `json:"tool_timeout_sec"`
	AutoApprove configfile.Node `json:"autoApprove"`
	AlwaysAllow configfile.Node `json:"alwaysAllow"`
	Trust       configfile.Node `json:"trust"`
	Required    configfile.Node `json:"required"`
	Codemode    configfile.Node `json:"codemode"`
	Description configfile.Node `json:"description"`
	Name        configfile.Node `json:"name"`
	Source      configfile.Node `json:"source"`
	Settings    configfile.Node `json:"settings"`
	Remote      configfile.Node `json:"remote"`
	Dev         configfile.Node `json:"dev"`
	Gallery     configfile.Node `json:"gallery"`
	Version     configfile.Node `json:"version"`
}

// EntryKeys lists the keys that an entry may have, in any editor's spelling.
func EntryKeys() []string { return configfile.Keys[anyEntry]() }

// LaunchKeys lists the keys of an editor's entry that say how to start or reach its server.
func LaunchKeys() []string {
	return []string{
		"type", "transport", "transportType", "command", "args", "cwd", "dev", "env", "environment", "env_vars", "envFile",
		"url", "serverUrl", "httpUrl", "headers", "headersHelper", "http_headers", "env_http_headers", "bearer_token_env_var",
		"oauth", "auth", "oauthClientId", "oauth_resource", "scopes", "authProviderType",
	}
}

// ReadPasted reads an entry of the proxy's own config, which may have been
// pasted from any editor's README, and lays it over base. An unknown key is an
// error. The problem, if any, is why the proxy cannot run this server.
func ReadPasted(n configfile.Node, base entry.Server) (e entry.Server, problem string, err error) {
	for _, item := range append(n.Get("clients").Items(), n.Get("ownEntry").Items()...) {
		if !slices.Contains(Names(), item.Text()) {
			return e, "", item.Errorf("unknown editor %q; %s", item.Text(), configfile.Suggest(item.Text(), Names()))
		}
	}
	return readEntry(configfile.Decoder{Strict: true}, n, base, profile{})
}

// readEntry lays the entry at n over base, in the proxy's spelling and with its placeholders.
func readEntry(d configfile.Decoder, n configfile.Node, base entry.Server, from profile) (e entry.Server, problem string, err error) {
	a := anyEntry{Server: base}
	a.Env = maps.Clone(base.Env)
	a.Headers = maps.Clone(base.Headers)
	if err := a.decode(d, n); err != nil {
		return entry.Server{}, "", err
	}

	e = a.merge()
	translate := from.translate
	if translate == nil {
		translate = a.pastedTranslation()
	}
	if translate != nil {
		rewrite(&e, translate)
	}
	a.addCodexVariables(&e)

	spelled := a.spelledType()
	kind := strings.ToLower(strings.NewReplacer("-", "", "_", "", " ", "").Replace(spelled))
	switch {
	case a.HTTPURL != "", kind == "http", kind == "streamablehttp":
		e.Type = entry.HTTP
	case kind == "sse":
		e.Type = entry.SSE
	case kind == "" && e.URL != "":
		e.Type = from.defaultTransport
	case kind == "", kind == "remote", kind == "stdio", kind == "local":
		e.Type = ""
	case kind == "ws":
		e.Type = ""
		problem = "it uses WebSocket, which is not an MCP transport; use the server's HTTP address"
	default:
		suggestion := configfile.Suggest(spelled, []string{entry.Stdio, entry.HTTP, entry.SSE})
		return e, "", cmp.Or(n.Get("type"), n).Errorf("unknown type %q; %s", spelled, suggestion)
	}
	if e.Type != "" && e.URL == "" && e.Command != "" {
		return e, "", n.Errorf(`the type %q needs a "url"; for a "command", leave the type out`, spelled)
	}
	return e, cmp.Or(a.unsupported(), problem), nil
}

// decode fills a from n, and from the objects in which some editors nest parts of an entry.
func (a *anyEntry) decode(d configfile.Decoder, n configfile.Node) error {
	if nested := n.Get("transport"); nested.Kind() == configfile.Object {
		if err := d.Decode(nested, a); err != nil {
			return err
		}
	}
	if err := d.Decode(n, a); err != nil {
		return err
	}
	if err := a.decodeCommand(d); err != nil {
		return err
	}
	if d.Strict {
		if err := cmp.Or(a.decodeInstanceSettings(n), a.decodeAudience(d)); err != nil {
			return err
		}
	}
	if a.Auth.Kind() == configfile.Object && a.OAuth == nil {
		return d.Decode(a.Auth, &a.OAuth)
	}
	return nil
}

func (a *anyEntry) decodeCommand(d configfile.Decoder) error {
	switch a.Command.Kind() {
	case configfile.Array:
		var words []string
		if err := d.Decode(a.Command, &words); err != nil {
			return err
		}
		if len(words) > 0 {
			a.Server.Command = words[0]
			a.Args = append(words[1:], a.Args...)
		}
		return nil
	case configfile.Object:
		var nested struct {
			Path string            `json:"path"`
			Args []string          `json:"args"`
			Env  map[string]string `json:"env"`
		}
		if err := d.Decode(a.Command, &nested); err != nil {
			return err
		}
		a.Server.Command = nested.Path
		a.Args = nested.Args
		a.Env = nested.Env
		return nil
	}
	return d.Decode(a.Command, &a.Server.Command)
}

// decodeInstanceSettings reads scope, start and idleTimeout from the entry at n.
func (a *anyEntry) decodeInstanceSettings(n configfile.Node) error {
	settings := struct {
		Scope       string         `json:"scope" enum:"session,shared"`
		Start       string         `json:"start" enum:"eager,lazy"`
		IdleTimeout entry.Duration `json:"idleTimeout"`
	}{a.Server.Scope, a.Server.Start, a.Server.IdleTimeout}
	err := configfile.Decoder{}.Decode(n, &settings) // not strict, since n has other keys too
	a.Server.Scope = settings.Scope
	a.Server.Start = settings.Start
	a.Server.IdleTimeout = settings.IdleTimeout
	return err
}

// decodeAudience reads the settings that say who gets the server.
func (a *anyEntry) decodeAudience(d configfile.Decoder) error {
	return cmp.Or(
		d.Decode(a.Clients, &a.Server.Clients),
		d.Decode(a.OwnEntry, &a.Server.OwnEntry),
		d.Decode(a.Worktrees, &a.Server.Worktrees),
	)
}

func (a *anyEntry) spelledType() string {
	return cmp.Or(a.Type, a.Transport.Text(), a.TransportType)
}

// merge folds the other spellings into the proxy's.
func (a *anyEntry) merge() entry.Server {
	e := a.Server
	e.URL = cmp.Or(a.HTTPURL, e.URL, a.ServerURL)
	e.Env = union(e.Env, a.Environment)
	e.Headers = union(e.Headers, a.HTTPHeaders)
	if a.Enabled != nil && !*a.Enabled {
		e.Disabled = true
	}
	e.ExcludeTools = slices.Concat(e.ExcludeTools, a.DisabledTools, a.DisabledSnake)
	if a.EnabledTools != nil {
		e.IncludeTools = a.EnabledTools
	}
	if names, ok := toolNames(a.Tools); ok && !slices.Contains(names, "*") {
		e.IncludeTools = names
	}
	if len(e.Args) == 0 {
		e.Args = nil
	}
	e.OAuth = a.mergeOAuth()
	e.StartupTimeout = cmp.Or(
		e.StartupTimeout,
		durationIn(a.StartupSecs, time.Second),
		durationIn(a.StartupMillis, time.Millisecond),
		durationIn(a.Timeout.Get("startup"), time.Millisecond),
	)
	return e
}

// mergeOAuth adds the login settings that some editors keep beside "oauth".
func (a *anyEntry) mergeOAuth() *entry.OAuth {
	if a.OAuthClientID+a.OAuthSecret+a.OAuthResource == "" && len(a.Scopes) == 0 {
		return a.OAuth
	}
	o := *cmp.Or(a.OAuth, &entry.OAuth{})
	o.ClientID = cmp.Or(o.ClientID, a.OAuthClientID)
	o.ClientSecret = cmp.Or(o.ClientSecret, a.OAuthSecret)
	o.Resource = cmp.Or(o.Resource, a.OAuthResource)
	if len(o.Scopes) == 0 {
		o.Scopes = a.Scopes
	}
	return &o
}

// pastedTranslation recognises an entry of an editor whose placeholders the
// proxy's own do not cover. For any other it returns nil.
func (a *anyEntry) pastedTranslation() func(string, place) string {
	switch {
	case a.Command.Kind() == configfile.Array, a.spelledType() == "remote":
		return fromOpenCode
	case a.HTTPURL != "", a.Trust.Exists():
		return fromGemini
	}
	return nil
}

// addCodexVariables adds what Codex, which has no placeholders, names by variable.
func (a *anyEntry) addCodexVariables(e *entry.Server) {
	for _, item := range a.EnvVars.Items() {
		e.InheritEnv.Names = append(e.InheritEnv.Names, cmp.Or(item.Text(), item.Get("name").Text()))
	}
	headers := map[string]string{}
	for header, variable := range a.EnvHeaders {
		headers[header] = "${env:" + variable + "}"
	}
	if a.BearerVar != "" {
		headers["Authorization"] = "Bearer ${env:" + a.BearerVar + "}"
	}
	e.Headers = union(e.Headers, headers)
}

// unsupported says what the entry needs that only its editor can do, or returns "".
func (a *anyEntry) unsupported() string {
	switch {
	case a.CodexHelper.Exists():
		return `only Codex runs "http_headers_helper"; leave this server in the editor`
	case a.Sandboxed:
		return `it relies on the editor's sandbox, which the proxy does not have; leave it in the editor, or remove "sandboxEnabled"`
	case a.AuthProvider != "" && a.AuthProvider != "dynamic_discovery":
		return fmt.Sprintf("only the editor can sign in with %q; leave this server in the editor", a.AuthProvider)
	}
	return ""
}

// union returns the members of both maps, those of b winning, or nil if there are none.
func union(a, b map[string]string) map[string]string {
	if len(a)+len(b) == 0 {
		return nil
	}
	both := map[string]string{}
	maps.Copy(both, a)
	maps.Copy(both, b)
	return both
}

// durationIn reads a number of units. Anything else is 0, which means unset.
func durationIn(n configfile.Node, unit time.Duration) entry.Duration {
	count, err := strconv.ParseFloat(n.Text(), 64)
	if err != nil || count <= 0 || count > 1e9 {
		return 0
	}
	return entry.Duration(count * float64(unit))
}
