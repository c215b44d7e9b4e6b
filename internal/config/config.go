// Package config reads the proxy's settings: our own file, and the servers of
// the editors' files that it imports, which package editors translates.
//
// Load resolves everything once. The Config that it returns is immutable, its
// variables are expanded, its paths absolute and its defaults filled. An error
// that concerns one server or provider, such as an unset variable, is recorded
// in that entry's Problem and stops nothing else. Nothing is ever read from the
// current directory unless the user names it.
package config

import (
	"strings"
	"time"

	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/entry"
	"mcp-agent-proxy/internal/redact"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/trust"
)

// Flags are the command-line settings that bear on the config. A relay sends them to its daemon as JSON.
type Flags struct {
	Config    string   `json:"config,omitempty"`
	Imports   []string `json:"imports,omitempty"`
	Workspace string   `json:"workspace,omitempty"`
	StateDir  string   `json:"state_dir,omitempty"`
	Model     string   `json:"model,omitempty"`
	// Client, if set, leaves out the servers whose "clients" do not name this editor.
	Client string `json:"client,omitempty"`
	// Only, if set, leaves out every server but this one.
	Only string `json:"only,omitempty"`
}

// A Config is the resolved settings of one proxy. Nobody may change it.
type Config struct {
	Path      string   // our own file, which need not exist
	StateDir  string   // Load does not create it
	Workspace string   // "" if there is none
	Sources   []string // the config, its imports, and the env and key files that were read; runs may not use them
	Projects  []string // the folders that "projects" names
	// Broken says why the files did not load, in a config of LoadOrBroken's. Without the
	// user's deny lists nothing is safe to offer, so it has no servers and starts no runs.
	Broken string

	Servers map[string]Server
	// DefinedIn holds, for each server, the file that gives its command or URL.
	DefinedIn map[string]string
	// EntriesIn holds, for each name, where our file has entries that apply in the
	// workspace, weakest first: keys of "projects", and "" for the file's top.
	EntriesIn map[string][]string
	// UsesWorkspace holds the servers that start in the workspace, or whose entry has a variable for it.
	UsesWorkspace map[string]bool
	// Client is the editor for which Servers were selected, or "".
	Client string
	// Only, if set, names the one server. A client then gets its tools, prompts and
	// instructions as the server itself spells them, and none of the proxy's own tools.
	Only string
	// Unlisted holds the servers that the client reaches through an entry of their
	// own. Runs may use them, and the client may not.
	Unlisted map[string]bool

	Model          string
	FastModel      string
	DefaultProfile string
	Providers      map[string]Provider // with the built-in ones
	Prices         map[string]Price    // by PROVIDER/NAME or PROVIDER/*
	Agents         map[string]Profile  // by lower-case name
	Workflows      map[string]string   // name to file
	Commands       map[string]Command
	WorktreeSetup  []string

	Runs        Runs
	Sandbox     Sandbox
	DeniedTools []string
	AskTools    []string // each call to one needs a person's approval
	// DeniedPaths are workspace-relative globs. One that starts with "!" lifts
	// the built-in denial of .env and key files.
	DeniedPaths []string
	Limits      Limits
	Liveness    Liveness
	Calls       Calls
	Catalog     string // CatalogFull or CatalogSearch

	Tokens         []Token
	OIDC           *OIDC // nil: nobody signs in
	TLS            *TLS  // nil: plain HTTP
	SessionTimeout time.Duration
	AllowedHosts   []string
	AllowedOrigins []string

	Store    string // "" for SQLite in StateDir
	Temporal *Temporal

	Environ []string // the proxy's own environment, plus envFile

	// Notes are things that doctor should mention, such as an imported entry
	// that was skipped.
	Notes []string

	// Variables names the variables of the proxy's own environment that the
	// config asks for, set or not.
	Variables []string

	secrets redact.Set
	masker  *redact.Masker
	stamps  stamps // the files as they were when read
}

// The values of Config.Catalog.
const (
	CatalogFull   = "full"
	CatalogSearch = "search"
)

// The values of Server.Type. It is empty for a bare URL, which means HTTP and then SSE.
const (
	Stdio = entry.Stdio
	HTTP  = entry.HTTP
	SSE   = entry.SSE
)

// The values of Server.Scope.
const (
	ScopeSession = "session"
	ScopeShared  = "shared"
)

// The values of Server.Start.
const (
	StartEager = "eager"
	StartLazy  = "lazy"
)

// The values of Provider.API.
const (
	Anthropic       = "anthropic"
	OpenAIChat      = "openai-chat"
	OpenAIResponses = "openai-responses"
)

// A Server is one upstream MCP server. Equal values describe the same server,
// wherever its entry was read from.
type Server struct {
	Type string

	Command string
	Args    []string
	Env     map[string]string
	Inherit Inherit
	Cwd     string
	Sandbox bool // it runs confined

	URL     string
	Headers map[string]string
	OAuth   *OAuth
	// HeadersHelper is a shell command that prints more headers. Env, Inherit and Cwd are then its own.
	HeadersHelper string
	Authorities   trust.Authorities

	Disabled bool
	Prefix   string // the server's name unless set; "" for none
	Protocol string // a revision to pin

	IncludeTools  []string // nil: all. The server's own names, or globs
	ExcludeTools  []string
	ReadOnlyTools []string

	StartupTimeout time.Duration // 0: unset
	CallTimeout    time.Duration // 0: unset

	Scope       string        // ScopeShared, or else it counts as ScopeSession
	Start       string        // StartEager, StartLazy, or "" for the default of the process
	IdleTimeout time.Duration // 0: unset

	Problem string // why it cannot start
}

// HasAuthorization reports whether the entry sets that header itself, so that a login does not apply.
func (s Server) HasAuthorization() bool {
	for header, value := range s.Headers {
		if strings.EqualFold(header, "Authorization") && value != "" { // plugins write "${KEY:-}" for an optional key
			return true
		}
	}
	return false
}

// Inherit says which of the proxy's variables a child gets beyond the basic ones.
type Inherit = entry.Inherit

// A Provider is one model endpoint.
type Provider struct {
	API        string
	BaseURL    string
	APIKey     string
	KeySetting string // the variable or setting to name in errors
	NeedsKey   bool
	Headers    map[string]string
	Problem    string // why it cannot be used

	Authorities  trust.Authorities
	StallTimeout time.Duration // 0: unset
}

// A Profile is a named kind of agent.
type Profile struct {
	Description  string
	Instructions string
	// InstructionsFile is read as each run starts, so an edit needs no reload.
	InstructionsFile    string
	InstructionsProblem string // why the file's path is not known
	Memory              bool
	DeniedTools         []string
	ACP                 *Program
	Options             task.Options
}

// A Program is an external coding agent.
type Program struct {
	Command string
	Args    []string
	Env     map[string]string
	Inherit Inherit
	Problem string // why it cannot start
}

// A Command is an argument list that runs may be granted.
type Command struct {
	Description string
	Run         []string // an element "{name}" is a parameter
	Params      map[string]Param
	Env         map[string]string
	Inherit     Inherit
	Timeout     time.Duration // 0: unset
	Sandbox     bool          // it runs confined, like the shell
	Problem     string        // why it cannot run
}

// A Param fills one whole argument of a Command.
type Param struct {
	Description string
	Default     *string // nil: required
	Pattern     string  // a valid regular expression, or ""
}

// Runs caps every run that an MCP client starts.
type Runs struct {
	AllowedTools []string
	WriteRoots   []string
	// AskTools and AskRoots are runs.ask: what the local user may be asked to approve beyond that.
	AskTools, AskRoots []string
}

// MayAsk reports whether there is anything to ask for.
func (r Runs) MayAsk() bool { return len(r.AskTools)+len(r.AskRoots) > 0 }

// Liveness says how servers are probed.
type Liveness struct {
	ProbeEvery   time.Duration
	ProbeTimeout time.Duration
}

// A Token is a named bearer token for the HTTP endpoint.
type Token struct {
	Name         string
	Token        string
	AllowedTools []string // nil: all
}

// Temporal locates a cluster.
type Temporal struct {
	Address   string
	Namespace string
	TaskQueue string
	APIKey    string
	TLS       bool
	CAFile    string
	CertFile  string
	KeyFile   string
	Slots     int // 0: unset
}

// An Error is a mistake in a file or flag that the user must fix.
type Error = configfile.Error
