package anthropic

import (
	"cmp"
	"encoding/json"
	"strings"

	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/model/adapter"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wire"
)

type reader struct {
	parts   []*part
	open    map[int64]*part  // by the stream's index
	counts  map[string]int64 // of tokens, by their key in "usage"
	cost    *task.USD
	stop    json.RawMessage // the object that has stop_reason and stop_details
	ended   bool
	failure json.RawMessage
}

func newReader() *reader { return &reader{open: map[int64]*part{}, counts: map[string]int64{}} }

// A part is a content block: what its first event held, and its deltas.
type part struct {
	start                            json.RawMessage
	text, thinking, signature, input strings.Builder
}

func (p *part) add(delta json.RawMessage) {
	for name, value := range wire.Members(delta) {
		switch name {
		case "text":
			p.text.WriteString(wire.String(value))
		case "thinking":
			p.thinking.WriteString(wire.String(value))
		case "signature":
			p.signature.WriteString(wire.String(value))
		case "partial_json":
			p.input.WriteString(wire.String(value))
		}
	}
}

// Read looks only at the members that an event's type has, since a reply has an event for every few tokens.
func (r *reader) Read(event json.RawMessage) bool {
	switch wire.String(wire.Get(event, "type")) {
	case "message_start":
		r.count(wire.Get(event, "message", "usage"))
	case "content_block_start":
		p := &part{start: wire.Get(event, "content_block")}
		r.parts = append(r.parts, p)
		r.open[adapter.Count(wire.Get(event, "index"))] = p
	case "content_block_delta":
		if p := r.open[adapter.Count(wire.Get(event, "index"))]; p != nil {
			p.add(wire.Get(event, "delta"))
		}
	case "message_delta":
		r.stop = wire.Get(event, "delta")
		r.count(wire.Get(event, "usage"))
	case "message_stop":
		r.ended = true
	case "message": // whole, from a server that does not stream
		for block := range wire.Elements(wire.Get(event, "content")) {
			r.parts = append(r.parts, &part{start: block})
		}
		r.stop = event
		r.count(wire.Get(event, "usage"))
		r.ended = true
	default:
		if !wire.IsNull(wire.Get(event, "error")) {
			r.failure = event
		}
	}
	return r.ended || r.failure != nil
}

// count takes in running totals, each of which replaces the one before.
func (r *reader) count(usage json.RawMessage) {
	r.cost = cmp.Or(adapter.ReportedCost(usage), r.cost)
	for key, n := range wire.Members(usage) {
		r.counts[key] = max(r.counts[key], adapter.Count(n))
	}
}

func (r *reader) stopReason() string { return wire.String(wire.Get(r.stop, "stop_reason")) }

func (r *reader) Ended() bool { return r.stopReason() != "" }

// Failure has no usage, since the totals of a broken stream are not final.
func (r *reader) Failure() (json.RawMessage, *model.Usage) { return r.failure, nil }

func (r *reader) Turn(c *adapter.Conversation) (*model.Turn, any) {
	if !r.ended && !r.Ended() && len(r.parts) == 0 {
		return nil, nil
	}
	turn := &model.Turn{}
	if n := r.counts; len(n) > 0 {
		turn.Usage = &model.Usage{
			InputTokens:       n["input_tokens"] + n["cache_read_input_tokens"] + n["cache_creation_input_tokens"],
			OutputTokens:      n["output_tokens"],
			CachedInputTokens: n["cache_read_input_tokens"],
			CacheWriteTokens:  n["cache_creation_input_tokens"],
			Cost:              r.cost,
		}
	}
	turn.Stop, turn.Detail = adapter.Stop(r.stopReason())
	if turn.Stop == model.Refused {
		details := wire.Get(r.stop, "stop_details")
		turn.Detail = cmp.Or(wire.String(wire.Get(details, "explanation")), wire.String(wire.Get(details, "category")))
	}
	native := []any{}
	for _, p := range r.parts {
		start := wire.FieldsOf(p.start)
		field := func(name string) string { return wire.String(start.Get(name)) }
		switch field("type") {
		case "text":
			said := field("text") + p.text.String()
			turn.Text += said
			for _, b := range text(said) {
				native = append(native, b)
			}
		case "tool_use":
			args := cmp.Or(p.input.String(), wire.Text(start.Get("input")))
			call, sent := c.Accept(field("id"), field("name"), args)
			turn.Calls = append(turn.Calls, call)
			native = append(native, toolUse(sent))
		case "thinking":
			thought := field("thinking") + p.thinking.String()
			turn.Thought = adapter.Paragraphs(turn.Thought, thought)
			start.Set("thinking", task.Encode(thought))
			start.Set("signature", task.Encode(cmp.Or(p.signature.String(), field("signature"))))
			native = append(native, start.JSON())
		case "":
		default: // redacted thinking, or a newer kind of block
			native = append(native, p.start)
		}
	}
	return turn, native
}
