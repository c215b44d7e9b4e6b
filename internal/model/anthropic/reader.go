package anthropic

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/model/adapter"
	"mcp-agent-proxy/internal/task"
)

type reader struct {
	parts   []*part
	open    map[int64]*part // by the stream's index
	counts  map[string]int64
	stop    gjson.Result // holds stop_reason and stop_details
	ended   bool
	failure gjson.Result
}

// A part is a content block: what its first event held, and its deltas.
type part struct {
	start                            gjson.Result
	text, thinking, signature, input strings.Builder
}

func (r *reader) Read(event gjson.Result) bool {
	switch event.Get("type").Str {
	case "message_start":
		r.count(event.Get("message.usage"))
	case "content_block_start":
		if r.open == nil {
			r.open = map[int64]*part{}
		}
		p := &part{start: event.Get("content_block")}
		r.parts, r.open[event.Get("index").Int()] = append(r.parts, p), p
	case "content_block_delta":
		if p, delta := r.open[event.Get("index").Int()], event.Get("delta"); p != nil {
			p.text.WriteString(delta.Get("text").Str)
			p.thinking.WriteString(delta.Get("thinking").Str)
			p.signature.WriteString(delta.Get("signature").Str)
			p.input.WriteString(delta.Get("partial_json").Str)
		}
	case "message_delta":
		r.stop = event.Get("delta")
		r.count(event.Get("usage"))
	case "message_stop":
		r.ended = true
	case "message":
		for _, whole := range event.Get("content").Array() {
			r.parts = append(r.parts, &part{start: whole})
		}
		r.stop, r.ended = event, true
		r.count(event.Get("usage"))
	default:
		if event.Get("error").Type != gjson.Null {
			r.failure = event
		}
	}
	return r.ended || r.failure.Exists()
}

// count takes in running totals, each of which replaces the one before.
func (r *reader) count(usage gjson.Result) {
	usage.ForEach(func(key, n gjson.Result) bool {
		if r.counts == nil {
			r.counts = map[string]int64{}
		}
		r.counts[key.Str] = max(r.counts[key.Str], n.Int())
		return true
	})
}

// Failure has no usage, since the totals of a broken stream are not final.
func (r *reader) Failure() (gjson.Result, *task.Usage) { return r.failure, nil }

func (r *reader) Turn(c *adapter.Conversation) (*model.Turn, any) {
	if !r.ended {
		return nil, nil
	}
	turn := &model.Turn{}
	if n := r.counts; n != nil {
		turn.Usage = &task.Usage{
			InputTokens:  n["input_tokens"] + n["cache_read_input_tokens"] + n["cache_creation_input_tokens"],
			OutputTokens: n["output_tokens"],
		}
	}
	if turn.Stop, turn.Detail = adapter.Stop(r.stop.Get("stop_reason").Str); turn.Stop == model.Refused {
		turn.Detail = cmp.Or(r.stop.Get("stop_details.explanation").Str, r.stop.Get("stop_details.category").Str)
	}
	native := []any{}
	for _, p := range r.parts {
		field := func(name string) string { return p.start.Get(name).Str }
		switch field("type") {
		case "text":
			said := field("text") + p.text.String()
			turn.Text += said
			for _, b := range text(said) {
				native = append(native, b)
			}
		case "tool_use":
			call, wire := c.Accept(field("id"), field("name"), cmp.Or(p.input.String(), adapter.Arguments(p.start.Get("input"))))
			turn.Calls, native = append(turn.Calls, call), append(native, toolUse(wire))
		case "thinking":
			thought := field("thinking") + p.thinking.String()
			turn.Thought = adapter.Paragraphs(turn.Thought, thought)
			raw, _ := sjson.Set(p.start.Raw, "thinking", thought)
			raw, _ = sjson.Set(raw, "signature", cmp.Or(p.signature.String(), field("signature")))
			native = append(native, json.RawMessage(raw))
		case "":
		default: // redacted thinking, or a kind that is newer than we are
			native = append(native, json.RawMessage(p.start.Raw))
		}
	}
	return turn, native
}
