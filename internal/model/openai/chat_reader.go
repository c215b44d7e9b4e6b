package openai

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/model/adapter"
	"mcp-agent-proxy/internal/task"
)

type chatReader struct {
	text, refusal               strings.Builder
	reasoning, reasoningContent strings.Builder
	hasReasoningContent         bool // DeepSeek wants even an empty one back
	details                     []*detail
	extra                       json.RawMessage
	calls                       []*partialCall
	finish                      string
	usage                       *task.Usage
	failure                     gjson.Result
}

type partialCall struct {
	index    string // as it came; "" from servers that send none
	id, name string
	args     strings.Builder
	extra    json.RawMessage
}

// A detail is an entry of OpenRouter's reasoning_details, whose text comes in pieces.
type detail struct {
	raw, key string
	field    string // the one that holds the text, if any
	text     strings.Builder
}

func (r *chatReader) Read(chunk gjson.Result) bool {
	if chunk.Get("error").Type != gjson.Null || chunk.Get("0.error").Exists() {
		r.failure = chunk
		return true
	}
	// Some servers repeat the running total in every chunk.
	r.usage = cmp.Or(adapter.Usage(chunk.Get("usage"), "prompt_tokens", "completion_tokens"), r.usage)
	choice := chunk.Get("choices.0")
	r.finish = cmp.Or(choice.Get("finish_reason").Str, r.finish)
	delta := choice.Get("delta")
	if !delta.Exists() {
		delta = choice.Get("message")
	}
	delta.ForEach(func(key, value gjson.Result) bool {
		if value.Type != gjson.Null {
			r.field(key.Str, value)
		}
		return true
	})
	switch finish := strings.ToLower(r.finish); {
	case choice.Get("error").IsObject():
		r.failure = choice
	case strings.HasSuffix(finish, "error"), finish == "abort", finish == "insufficient_system_resource", strings.Contains(finish, "malformed"):
		r.failure = gjson.Result{Type: gjson.String, Str: "the turn ended with " + r.finish}
	}
	return r.failure.Exists()
}

func (r *chatReader) field(name string, value gjson.Result) {
	switch name {
	case "content":
		if r.text.WriteString(value.Str); value.IsArray() { // Mistral sends parts
			for _, part := range value.Array() {
				r.text.WriteString(part.Get("text").Str)
			}
		}
	case "refusal":
		r.refusal.WriteString(value.Str)
	case "reasoning":
		r.reasoning.WriteString(value.Str)
	case "reasoning_content":
		r.reasoningContent.WriteString(value.Str)
		r.hasReasoningContent = true
	case "extra_content":
		r.extra = json.RawMessage(value.Raw)
	case "reasoning_details":
		for _, piece := range value.Array() {
			r.detail(piece)
		}
	case "tool_calls":
		for _, piece := range value.Array() {
			r.call(piece)
		}
	}
}

func (r *chatReader) call(piece gjson.Result) {
	index, id, name := piece.Get("index").String(), piece.Get("id").Str, piece.Get("function.name").Str
	args := adapter.Arguments(piece.Get("function.arguments"))
	var c *partialCall
	for _, earlier := range slices.Backward(r.calls) {
		if index == "" || index == earlier.index {
			c = earlier
			break
		}
	}
	// Some servers give every call the same index, or none; others repeat the name in every piece.
	if c == nil || name != "" && c.name != "" && (index == "" && id == "" || name != c.name || id != "" && id != c.id ||
		strings.HasPrefix(args, "{") && json.Valid([]byte(c.args.String()))) {
		c = &partialCall{index: index}
		r.calls = append(r.calls, c)
	}
	c.id, c.name = cmp.Or(c.id, id), cmp.Or(c.name, name)
	c.args.WriteString(args)
	if extra := piece.Get("extra_content"); extra.IsObject() {
		c.extra = json.RawMessage(extra.Raw)
	}
}

func (r *chatReader) detail(piece gjson.Result) {
	kind := piece.Get("type").Str
	next := &detail{raw: piece.Raw, key: kind + piece.Get("index").Raw}
	if kind == "reasoning.text" || kind == "reasoning.summary" {
		next.field = strings.TrimPrefix(kind, "reasoning.")
	}
	// A signature closes its entry.
	if n := len(r.details); n > 0 && next.field != "" && r.details[n-1].key == next.key && gjson.Get(r.details[n-1].raw, "signature").Str == "" {
		next = r.details[n-1]
		for _, name := range []string{"signature", "id", "format"} {
			if value := piece.Get(name); value.Str != "" {
				next.raw, _ = sjson.SetRaw(next.raw, name, value.Raw)
			}
		}
	} else {
		r.details = append(r.details, next)
	}
	next.text.WriteString(piece.Get(next.field).Str)
}

func (r *chatReader) Failure() (gjson.Result, *task.Usage) { return r.failure, nil }

func (r *chatReader) Turn(c *adapter.Conversation) (*model.Turn, any) {
	if r.finish == "" {
		return nil, nil
	}
	turn := &model.Turn{Text: r.text.String(), Thought: cmp.Or(r.reasoningContent.String(), r.reasoning.String()), Usage: r.usage}
	// A server with no parser for its model's reasoning leaves that in the text.
	if inline, ok := strings.CutPrefix(strings.TrimSpace(turn.Text), "<think>"); ok {
		if thought, answer, closed := strings.Cut(inline, "</think>"); closed {
			turn.Thought, turn.Text = adapter.Paragraphs(turn.Thought, strings.TrimSpace(thought)), strings.TrimSpace(answer)
		}
	}
	if turn.Stop, turn.Detail = adapter.Stop(r.finish); r.refusal.Len() > 0 {
		turn.Stop, turn.Detail = model.Refused, r.refusal.String()
	}
	var sent []model.Call
	for _, partial := range r.calls {
		call, wire := c.Accept(partial.id, partial.name, partial.args.String())
		turn.Calls, sent = append(turn.Calls, call), append(sent, wire)
	}
	native := assistant(r.text.String(), sent)
	for i, partial := range r.calls {
		native.ToolCalls[i].ExtraContent = partial.extra
	}
	native.Reasoning, native.ExtraContent = r.reasoning.String(), r.extra
	if r.hasReasoningContent {
		native.ReasoningContent = new(r.reasoningContent.String())
	}
	for _, d := range r.details {
		if d.field != "" {
			d.raw, _ = sjson.Set(d.raw, d.field, d.text.String())
		}
		native.ReasoningDetails = append(native.ReasoningDetails, json.RawMessage(d.raw))
	}
	return turn, native
}
