// Package model is what an agent needs of a language model, on any API.
//
// Generate makes at most one attempt that can be billed. Each needs its own
// budget reservation, so retrying is the caller's job. A conversation may only
// grow. Its system prompt, tools and earlier messages must stay as they were,
// because providers bind reasoning state to them and cache by prefix. Messages
// encode to JSON and back without loss, so a journal can hold them.
//
// The adapters are in the subpackages anthropic and openai.
package model

import (
	"context"
	"encoding/json"
	"time"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/trust"
)

// A Model writes the next turn of a conversation. It is safe for concurrent use.
type Model interface {
	// Generate returns a whole turn or an *Error, also when ctx ends: that
	// error wraps ctx.Err() and says whether the call may have been billed.
	Generate(ctx context.Context, req *Request) (*Turn, error)
}

// Settings say where a model is served.
type Settings struct {
	Provider    string // the provider's name in the config
	Name        string // the model's name at that provider
	BaseURL     string
	APIKey      string // none is sent if empty
	KeySetting  string // the variable or setting that holds the key, for errors
	Headers     map[string]string
	Authorities trust.Authorities
	// StallTimeout is how long the provider may send nothing; zero means five minutes.
	StallTimeout time.Duration
}

// A Request is a conversation so far.
type Request struct {
	System string
	// SharedBytes is how much of the start of System other conversations are likely to share, or 0.
	SharedBytes int
	// Tools may have any names and schemas: adapters fit them to the API.
	Tools    []task.Tool
	Messages []Message
	// NoCalls asks for a turn without calls. Not every server obeys.
	NoCalls bool
	// MaxOutput bounds the turn's tokens, reasoning included.
	MaxOutput int64
	// Thinking is off, low, medium, high or max; anything else leaves the model's default.
	Thinking string
	// CacheKey is the same for requests that share a prefix.
	CacheKey string
	// Memo, if set, is the same for the requests of one conversation, made one at a time.
	Memo *Memo
}

// A Memo caches a Model's encoding of one request, most of which the next one
// repeats. It does not change what is sent. Its zero value is ready, and it must not be copied.
type Memo struct{ Kept any }

// A Message is either the model's Turn, or the user's Results and then Text.
type Message struct {
	Turn *Turn `json:"turn,omitempty"`
	// Results answer every call of the turn before, in order.
	Results []Result `json:"results,omitempty"`
	Text    string   `json:"text,omitempty"`
}

// Stop says why a turn ended.
type Stop string

// The ways in which a turn ends. Only a Done turn has calls.
const (
	Done    Stop = "done"
	CutOff  Stop = "cut_off" // by the output limit, the context window or an unknown cause
	Refused Stop = "refused"
)

// A Turn is one reply of the model.
type Turn struct {
	Text    string `json:"text,omitempty"`
	Thought string `json:"thought,omitempty"` // the readable part of its reasoning
	Calls   []Call `json:"calls,omitempty"`
	Stop    Stop   `json:"stop"`
	Detail  string `json:"detail,omitempty"` // the provider's words on a cut-off or refusal
	// WindowFull says that the context window, not the output limit, cut it off.
	WindowFull bool `json:"window_full,omitempty"`
	// Usage is nil if the provider reported none.
	Usage *Usage `json:"usage,omitempty"`

	// Native is the turn in the form of API, with its reasoning state. It goes
	// back unchanged to the model named by Origin; any other model gets Text and Calls.
	API    string          `json:"api,omitempty"`
	Origin string          `json:"origin,omitempty"`
	Native json.RawMessage `json:"native,omitempty"`
	// Blind says that the provider refused the images that this turn answers.
	// They stay out of later requests too.
	Blind bool `json:"blind,omitempty"`
	// Basic says that it refused the tools' schemas, and got simpler ones. Those stay too.
	Basic bool `json:"basic,omitempty"`
}

// A Call asks for a tool to be run.
type Call struct {
	ID   string          `json:"id"`   // not empty, and unique in the conversation
	Name string          `json:"name"` // as in Request.Tools, unless the model made it up
	Args json.RawMessage `json:"args"` // always an object
	// Broken says why the model's arguments did not parse. Such a call must be
	// answered with an error, not run.
	Broken string `json:"broken,omitempty"`
}

// A Result answers one Call.
type Result struct {
	CallID  string `json:"call_id"`
	Text    string `json:"text,omitempty"`
	IsError bool   `json:"is_error,omitempty"`
	// Images of a type or size that the APIs refuse are replaced by a note.
	Images []Image `json:"images,omitempty"`
}

// An Image is a picture from a tool.
type Image struct {
	MIME   string `json:"mime"`
	Base64 string `json:"base64"`
}
