package openai

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/model/adapter"
	"mcp-agent-proxy/internal/task"
)

// A responsesReader passes over the deltas, since finished items repeat them.
type responsesReader struct {
	items    []gjson.Result
	response gjson.Result // the final one
	failure  gjson.Result
}

func (r *responsesReader) Read(event gjson.Result) bool {
	switch event.Get("type").Str {
	case "response.output_item.done":
		r.items = append(r.items, event.Get("item"))
	case "response.completed", "response.incomplete", "response.failed":
		r.response = event.Get("response")
	case "error":
		r.failure = event
	case "":
		if event.Get("output").Exists() {
			r.response = event
		} else if event.Get("error").Type != gjson.Null {
			r.failure = event
		}
	}
	if status := r.response.Get("status").Str; r.response.Get("error").IsObject() {
		r.failure = r.response
	} else if status == "failed" || status == "cancelled" {
		r.failure = gjson.Result{Type: gjson.String, Str: "the response's status is " + status}
	}
	return r.response.Exists() || r.failure.Exists()
}

func (r *responsesReader) usage() *task.Usage {
	return adapter.Usage(r.response.Get("usage"), "input_tokens", "output_tokens")
}

func (r *responsesReader) Failure() (gjson.Result, *task.Usage) { return r.failure, r.usage() }

func (r *responsesReader) Turn(c *adapter.Conversation) (*model.Turn, any) {
	if !r.response.Exists() {
		return nil, nil
	}
	// An item that was cut off may never have been announced as done.
	if all := r.response.Get("output").Array(); len(all) > len(r.items) {
		r.items = all
	}
	turn := &model.Turn{Stop: model.Done, Usage: r.usage()}
	var answer, commentary string
	var native []string
	stateless := true
	for _, item := range r.items {
		raw := item.Raw
		switch item.Get("type").Str {
		case "message":
			said := joined(item, "content.#.text", "")
			if item.Get("phase").Str == "commentary" {
				commentary = adapter.Paragraphs(commentary, said)
			} else {
				answer = adapter.Paragraphs(answer, said)
			}
			if refusal := joined(item, "content.#.refusal", ""); refusal != "" {
				turn.Stop, turn.Detail = model.Refused, refusal
			}
		case "reasoning":
			content := joined(item, "content.#.text", "\n\n")
			turn.Thought = adapter.Paragraphs(turn.Thought, adapter.Paragraphs(joined(item, "summary.#.text", "\n\n"), content))
			if content == "" && item.Get("encrypted_content").Str == "" {
				stateless = false // it is only an id, which nothing was stored under
				continue
			}
		case "function_call":
			call, wire := c.Accept(item.Get("call_id").Str, item.Get("name").Str, adapter.Arguments(item.Get("arguments")))
			turn.Calls = append(turn.Calls, call)
			raw, _ = sjson.Set(raw, "call_id", wire.ID)
			raw, _ = sjson.Set(raw, "name", wire.Name)
			raw, _ = sjson.Set(raw, "arguments", string(wire.Args))
		case "":
			continue
		}
		native = append(native, raw)
	}
	// Remarks on the way are no part of a final answer.
	if turn.Text = answer; answer == "" {
		turn.Text = commentary
	} else {
		turn.Thought = adapter.Paragraphs(turn.Thought, commentary)
	}
	if r.response.Get("status").Str == "incomplete" {
		if turn.Stop, turn.Detail = model.CutOff, r.response.Get("incomplete_details.reason").Str; turn.Detail == "content_filter" {
			turn.Stop = model.Refused
		}
	}
	return turn, replayable(native, stateless)
}

func joined(item gjson.Result, path, between string) string {
	var texts []string
	for _, text := range item.Get(path).Array() {
		texts = append(texts, text.Str)
	}
	return strings.Join(texts, between)
}

// replayable returns items as the API takes them back. It ties reasoning to the
// item after it: neither may come without the other, unless that loses its id.
func replayable(items []string, keepIDs bool) []json.RawMessage {
	var kept []json.RawMessage
	for _, raw := range slices.Backward(items) {
		if gjson.Get(raw, "type").Str == "reasoning" {
			if len(kept) == 0 {
				continue
			}
		} else if !keepIDs {
			raw, _ = sjson.Delete(raw, "id")
		}
		kept = append(kept, json.RawMessage(raw))
	}
	slices.Reverse(kept)
	return kept
}
