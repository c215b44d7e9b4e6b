// Package upstream faces the MCP servers: it keeps one supervised connection to
// each, merges what they offer into a Catalog, and forwards requests as raw JSON.
//
// A request is never left hanging, and is sent twice only if it provably did not
// arrive or is safe to repeat. What a server asks or says during a call goes to
// the Caller that made it, or to nobody. No error, log or status holds a secret
// of the config. All methods may be called concurrently.
package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/config"
)

type raw = json.RawMessage

// Name is what the proxy calls itself to servers and clients.
const Name = "mcp-agent-proxy"

// The kinds of failure, for errors.Is. An error that is none of these is the
// context's, or a *wire.Error: the server's own answer.
var (
	// ErrNotFound means that no server offers the tool, prompt or resource.
	ErrNotFound = errors.New("not found")
	// ErrUndelivered means that the request had no effect: its server never took it.
	ErrUndelivered = errors.New("not delivered")
	// ErrUnknownOutcome means that the request may have arrived, but no usable answer came back.
	ErrUnknownOutcome = errors.New("may or may not have taken effect")
	// ErrTimeout comes with ErrUnknownOutcome when the server's callTimeout ran out.
	ErrTimeout = errors.New("timed out")
	// ErrNeedsLogin comes with ErrUndelivered when the server wants credentials.
	ErrNeedsLogin = errors.New("needs login")
)

// Options configure a Fleet. All are optional.
type Options struct {
	Log     *zap.Logger
	Version string // the proxy's, as told to servers
	// Reserved returns the names of the proxy's own tools under a config. A server's tool that wants one gets its hashed name.
	Reserved func(*config.Config) []string
	// OnCall is told of each tool call, by its published name, when it ends.
	OnCall func(server, tool string, took time.Duration, failed bool)
}

// A Caller is the client on whose behalf a request is forwarded.
type Caller interface {
	// ID is equal for all requests of one client, and for no other's.
	ID() string
	// Modern reports whether the client understands input_required results.
	Modern() bool
	// Capabilities are the client's, as it declared them.
	Capabilities() json.RawMessage
	// LogLevel is the least severe level that the client wants, or "" if it named none.
	LogLevel() string
	// Notify passes a notification on. It must not block.
	Notify(method string, params json.RawMessage)
	// Ask passes a request on. The client's own refusal is a *wire.Error.
	Ask(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error)
}

// The values of Status.State.
const (
	Starting   = "starting"
	Ready      = "ready"
	Restarting = "restarting"
	NeedsLogin = "needs_login"
	Disabled   = "disabled" // by the config, or by a fault in its entry that LastError names
)

// Status describes one server.
type Status struct {
	Name      string   `json:"name"`
	State     string   `json:"state"`
	PID       int      `json:"pid"` // 0 without a process
	Restarts  int      `json:"restarts"`
	Tools     int      `json:"tools"`
	LastError string   `json:"last_error"`         // ends with the last lines of stderr; outlasts a recovery
	Warnings  []string `json:"warnings,omitempty"` // what was repaired in its lists, or withheld
	Next      string   `json:"-"`                  // the next step that LastError names, if the proxy knows one
}

// A Kind says what a Change is about.
type Kind int

// The kinds of Change.
const (
	ListChanged     Kind = iota + 1 // Method says which list
	StatusChanged                   // Status would answer differently
	ResourceUpdated                 // URI is the one given to Subscribe
	Logged                          // a log message sent while no call was in flight
)

// A Change is news that belongs to no call.
type Change struct {
	Kind   Kind
	Method string          // of the notification that tells a client; "" for StatusChanged
	Params json.RawMessage // of that notification; may be nil
	Server string          // for ResourceUpdated and Logged
	URI    string          // for ResourceUpdated
}

// A Tool is one published tool.
type Tool struct {
	Name        string // as published
	Wanted      string // the name that it would have, were that neither too long nor taken
	Hashed      string // the name that it would have, were Wanted taken
	Server      string
	Original    string // as its server knows it
	Description string
	Definition  json.RawMessage // under Name, and acceptable to a client of any revision
	// ModernDefinition is Definition with an output schema that only modern revisions allow, if there is one.
	ModernDefinition json.RawMessage
	InputSchema      json.RawMessage
	ReadOnly         bool // annotated so, or in readOnlyTools
	Read             bool // in @read
	Idempotent       bool
}

// An Item is one published prompt, resource or resource template.
type Item struct {
	Name       string // the published name, URI or URI template
	Server     string
	Original   string // as its server knows it
	Definition json.RawMessage
}
