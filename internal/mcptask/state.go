// Package mcptask is MCP's tasks: tool calls that are answered at once with an
// id, by which the result is collected later. (A workflow's tasks are package task.)
//
// There are two forms, which differ in most details: that of revision 2025-11-25,
// and the extension of the modern revisions. Neither is translated into the other.
// A Follower turns a server's task into a call that blocks, and a Task turns a
// call that blocks into a task of ours. So any client can use any server, a server's
// task ids never reach a client, and the rest of the proxy sees only calls.
//
// Tasks are kept in a Table, in memory, for their principal alone.
package mcptask

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wire"
)

type raw = json.RawMessage

// A Status is where a task stands.
type Status string

// The statuses. The last three are final.
const (
	Working       Status = "working"
	InputRequired Status = "input_required"
	Completed     Status = "completed" // with a result, which may be a tool's error
	Failed        Status = "failed"    // with a protocol error
	Cancelled     Status = "cancelled"
)

// IsFinal reports whether the task has ended.
func (s Status) IsFinal() bool { return s == Completed || s == Failed || s == Cancelled }

// maxMessage bounds a status message.
const maxMessage = 2000

// A State describes a task at one moment.
type State struct {
	ID      string
	Status  Status
	Message string
	Created time.Time
	Updated time.Time
	TTL     time.Duration // from its creation; 0 for no limit

	Inputs  json.RawMessage // the requests that wait for the client, by key
	Result  json.RawMessage
	IsError bool // the result is a tool's error
	Error   *wire.Error
}

// Legacy returns the task in the form of 2025-11-25, where a tool's error counts as a failure.
func (s State) Legacy() json.RawMessage {
	if s.Status == Completed && s.IsError {
		s.Status = Failed
		// Clients show this, and do not ask for the result of a task that has failed.
		var texts []string
		for block := range wire.Elements(wire.Get(s.Result, "content")) {
			texts = append(texts, wire.String(wire.Get(block, "text")))
		}
		s.Message = cmp.Or(strings.Join(texts, "\n"), s.Message)
	}
	return s.encode("ttl", "pollInterval")
}

// Modern returns the task in the extension's form, as the answer to the call that made it.
func (s State) Modern() json.RawMessage {
	return wire.Set(s.encode("ttlMs", "pollIntervalMs"), "resultType", wire.Quote(wire.ResultTask))
}

// Detailed returns the task in the extension's form, with what it has to show.
func (s State) Detailed() json.RawMessage {
	var detail wire.Member
	switch s.Status {
	case InputRequired:
		detail = wire.With("inputRequests", s.Inputs)
	case Completed:
		detail = wire.With("result", wire.Set(s.Result, "resultType", wire.Quote(wire.ResultComplete)))
	case Failed:
		detail = wire.With("error", task.Encode(s.Error))
	case Working, Cancelled:
	}
	return s.encode("ttlMs", "pollIntervalMs", detail)
}

func (s State) encode(ttlKey, pollKey string, more ...wire.Member) raw {
	ttl := raw("null")
	if s.TTL > 0 {
		ttl = milliseconds(s.TTL)
	}
	var message raw
	if s.Message != "" {
		message = wire.Quote(task.Clip(s.Message, maxMessage))
	}
	// Polling us is cheap, and a task that turns out to be short should not be noticed late.
	poll := min(max(time.Since(s.Created)/4, 50*time.Millisecond), time.Second)
	return wire.Object(append([]wire.Member{
		wire.With("taskId", wire.Quote(s.ID)),
		wire.With("status", wire.Quote(string(s.Status))),
		wire.With("statusMessage", message),
		wire.With("createdAt", timestamp(s.Created)),
		wire.With("lastUpdatedAt", timestamp(s.Updated)),
		wire.With(ttlKey, ttl),
		wire.With(pollKey, milliseconds(poll)),
	}, more...)...)
}

func milliseconds(d time.Duration) raw { return strconv.AppendInt(nil, d.Milliseconds(), 10) }

func timestamp(t time.Time) raw { return wire.Quote(t.UTC().Format("2006-01-02T15:04:05.000Z")) }

// Outcome returns what the call of a task that has ended would have returned, had it been no task.
func (s State) Outcome() (json.RawMessage, error) {
	switch {
	case s.Error != nil:
		return nil, s.Error
	case s.Result == nil:
		return nil, wire.Errorf(wire.CodeInternal, "the task ended as %s, without a result: %s", s.Status, cmp.Or(s.Message, "no reason was given"))
	}
	return s.Result, nil
}

// Notice returns the status and its message, as the params of a notification.
func (s State) Notice() json.RawMessage {
	return wire.Object(wire.With("status", wire.Quote(string(s.Status))), wire.With("statusMessage", wire.Quote(s.Message)))
}

// Summary is what there is to say of a task that is under way.
func (s State) Summary() string { return cmp.Or(s.Message, "the server's task is "+string(s.Status)) }

// ErrUnknown is the answer about a task that does not exist, or is another principal's.
func ErrUnknown(id string) *wire.Error {
	return wire.Errorf(wire.CodeInvalidParams, "no task has the id %q: it has expired, was lost in a restart of the proxy, or is another token's; call the tool again", task.Clip(id, 100))
}
