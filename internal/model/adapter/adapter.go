// Package adapter is what the adapters of all model APIs share: it turns an
// API's wire format into a model.Model.
//
// It fits tools, ids and images to what providers accept, sends the key to the
// configured address alone, gives up on a silent stream, and sorts failures
// into kinds. It keeps no table of models. When a provider refuses a setting,
// which costs nothing, the request goes again with the next best one, and the
// Model remembers what worked.
package adapter

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync/atomic"

	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/wire"
)

// An API is one wire format, on its SDK.
type API interface {
	Traits() Traits
	// Levels lists the ways to ask for a level of thinking, the best first.
	// Asking for nothing is the last resort, and need not be listed.
	Levels(thinking string) []Level
	// Head returns the request without its messages, to be encoded as JSON. Its
	// last member is the list, never null, that they will be added to.
	Head(c *Conversation) any
	// Items returns what one message adds to that list, each to be encoded as JSON.
	// It is asked to mark the last message for the cache if Head has set c.MarkLast.
	Items(m model.Message, mark bool) []any
	// Stream posts body through client, and passes on the data of each event
	// until the reply ends or event returns false.
	Stream(ctx context.Context, client HTTPClient, body []byte, event func(data []byte) bool) error
	NewReader() Reader
}

// Traits are the fixed facts of an API.
type Traits struct {
	Name      string // as in the config
	PlainKeys bool   // it restricts the names of a schema's properties
	MinOutput int64  // the lowest output limit that it takes
}

// A Level is how an API is asked to think. The zero Level asks for nothing.
type Level struct{ Mode, Effort string }

// HTTPClient is what both SDKs send through.
type HTTPClient interface {
	Do(*http.Request) (*http.Response, error)
}

// A Reader puts one turn together.
type Reader interface {
	// Read takes an event or, from a server that does not stream, the whole
	// reply. It reports whether nothing more is to come. It may keep the event.
	Read(event json.RawMessage) (last bool)
	// Ended reports whether an event has said why the turn ended.
	Ended() bool
	// Turn returns what the events so far amount to, or nil if they hold nothing.
	// Every call passes through c.Accept. Native is to be encoded as JSON.
	Turn(c *Conversation) (turn *model.Turn, native any)
	// Failure returns the error that the stream held, if any, with its usage.
	Failure() (json.RawMessage, *model.Usage)
}

// A Model is an API at one provider.
type Model struct {
	api      API
	traits   Traits
	settings model.Settings
	origin   string

	learned atomic.Pointer[restrictions]
	llama   atomic.Pointer[bool] // whether the server is llama.cpp; nil until it has answered
}

// New returns the model that settings name. It sends nothing yet.
func New(settings model.Settings, api API) *Model {
	m := &Model{api: api, traits: api.Traits(), settings: settings, origin: settings.Provider + "/" + settings.Name}
	m.learned.Store(&restrictions{})
	return m
}

// Generate implements model.Model.
func (m *Model) Generate(ctx context.Context, req *model.Request) (*model.Turn, error) {
	if req.MaxOutput < m.traits.MinOutput {
		// Raising the limit would break the budget that set it.
		return &model.Turn{Stop: model.CutOff, Detail: "the output limit is below the least that the API takes"}, nil
	}
	f := fallback{known: *m.learned.Load(), levels: m.api.Levels(req.Thinking), thinking: req.Thinking}
	for retried := false; ; retried = true {
		c := m.prepare(req, &f)
		turn, err := m.exchange(ctx, c, cmp.Or(req.Memo, new(model.Memo)))
		if err == nil {
			if retried {
				m.learned.Store(&f.known)
			}
			return turn, nil
		}
		refusal, refused := errors.AsType[*providerError](err)
		if !refused || ctx.Err() != nil || !f.next(refusal, c) {
			return nil, m.explain(ctx, err)
		}
	}
}

// exchange sends one request and reads its reply.
func (m *Model) exchange(ctx context.Context, c *Conversation, memo *model.Memo) (*model.Turn, error) {
	last, _ := memo.Kept.(*body)
	memo.Kept = nil
	request, err := m.encode(c, last)
	if err != nil {
		return nil, &providerError{status: http.StatusBadRequest, message: "the conversation cannot be encoded: " + err.Error()}
	}
	ctx, a := newAttempt(ctx, m.settings, &m.llama)
	defer a.close()
	reader := m.api.NewReader()
	var garbled error
	events := 0
	done := false // the server has said that nothing follows
	err = m.api.Stream(ctx, a, request.json, func(data []byte) bool {
		events++
		data = bytes.TrimSpace(data)
		switch {
		case len(data) == 0 || a.finished:
		case string(data) == "[DONE]":
			done = true
			a.finish()
		case !wire.Valid(data) && reader.Ended(): // the turn is whole without it
		case !wire.Valid(data):
			garbled = errors.New("an event of the reply is not JSON")
		case reader.Read(validUTF8(data)):
			done = true
			a.finish()
		}
		return garbled == nil
	})
	if a.sentAll.Load() { // a server may answer before that
		memo.Kept = request
	}
	if failure, usage := reader.Failure(); failure != nil {
		return nil, streamError(failure, usage, events == 1, m.settings.Name)
	}
	// A whole turn counts even if the connection failed after it.
	if garbled == nil && (done || reader.Ended()) {
		hasReason := reader.Ended()
		if turn, native := reader.Turn(c); turn != nil {
			return m.finish(c, turn, native, hasReason)
		}
	}
	return nil, a.failure(ctx, errors.Join(garbled, err))
}
