package task

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"mcp-agent-proxy/internal/grant"
)

// A Tool is something that a run may call.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	InputSchema json.RawMessage `json:"inputSchema"`
	// Server names the upstream that owns the tool; it is empty for our own.
	Server string `json:"server,omitempty"`
	// ReadOnly tools change nothing, so their calls may run side by side or again.
	ReadOnly bool `json:"readOnly,omitempty"`
	// Resumable tools change things, but a call repeated under the same key
	// carries on the first one instead of starting another.
	Resumable bool `json:"resumable,omitempty"`
}

// A Func is a tool that runs in this process. Call takes only arguments that
// Check has passed. Its error is shown to the model or script as the tool's answer.
type Func struct {
	Tool
	Kind grant.Kind // what grants it
	// QuotesNoFile is set if no answer of the tool holds anything that it has read from a file.
	QuotesNoFile bool
	Call         func(ctx context.Context, args json.RawMessage) (ToolResult, error)
}

type callKey struct{}

// WithCallKey returns the context for the call that key names within its run.
func WithCallKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, callKey{}, key)
}

// CallKey returns the key by which a Resumable tool knows a repeated call.
func CallKey(ctx context.Context) string {
	key, _ := ctx.Value(callKey{}).(string)
	return key
}

// A ToolResult has the shape of MCP's tools/call result.
type ToolResult struct {
	Content    []json.RawMessage `json:"content"`
	Structured json.RawMessage   `json:"structuredContent,omitempty"`
	IsError    bool              `json:"isError,omitempty"`
}

type textBlock struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// TextResult returns a result that holds only text.
func TextResult(text string) ToolResult {
	return ToolResult{Content: []json.RawMessage{Encode(textBlock{"text", text})}}
}

// ErrorResult returns a failed result with a formatted message.
func ErrorResult(format string, args ...any) ToolResult {
	r := TextResult(fmt.Sprintf(format, args...))
	r.IsError = true
	return r
}

// Text joins the result's text blocks and embedded text resources.
func (r ToolResult) Text() string {
	var texts []string
	for _, raw := range r.Content {
		var block struct {
			textBlock
			Resource struct{ Text *string }
		}
		switch {
		case json.Unmarshal(raw, &block) != nil:
		case block.Type == "text":
			texts = append(texts, block.Text)
		case block.Type == "resource" && block.Resource.Text != nil:
			texts = append(texts, *block.Resource.Text)
		}
	}
	return strings.Join(texts, "\n")
}
