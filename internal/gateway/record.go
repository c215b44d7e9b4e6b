package gateway

import (
	"encoding/json"
	"time"

	"github.com/google/uuid"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/redact"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wire"
)

// A Record describes a call that has ended. Its payloads may hold secrets,
// and are valid only until the function that was given it returns.
type Record struct {
	Tool      string // as published
	Server    string // "" unless the tool is a server's
	Own       bool   // the tool is one that the proxy itself publishes
	Refused   bool   // it was not dispatched
	Failed    bool   // it was refused, got no answer, or got an error result
	Cancelled bool   // its caller had stopped waiting for it
	Began     time.Time
	Took      time.Duration

	Client Client
	// Runs are the ids from a top-level run down to the one that made the call.
	// For a client's call to our own tools, they are the run that it was about.
	Runs   []string
	Config *config.Config // that it was judged by
	// Masker returns a run's masker, and may read the disk for it. It is nil for a client.
	Masker func() *redact.Masker

	Arguments json.RawMessage // may be cut short, as by Head
	Err       error
	Result    json.RawMessage // a client's
	Decoded   task.ToolResult // a run's
}

// A Client is who made a call, for a person to read. Only Token is proven.
type Client struct {
	Token      string // the name of its token; "" for the local user
	Name       string // what it calls itself
	Connection string // tells apart clients of one name; "" if it has no session
}

// Head returns as much of a payload as the record of a call may cost to read.
func Head(payload json.RawMessage) json.RawMessage { return payload[:min(len(payload), 64<<10)] }

// runsOf finds the run that a call to one of our own tools started or named.
func runsOf(arguments, result json.RawMessage) []string {
	for _, value := range []json.RawMessage{
		wire.Get(result, "structuredContent", "run_id"),
		wire.Get(arguments, "run_id"),
		wire.Get(arguments, "resume"),
	} {
		if id := wire.String(value); uuid.Validate(id) == nil {
			return []string{id}
		}
	}
	return nil
}
