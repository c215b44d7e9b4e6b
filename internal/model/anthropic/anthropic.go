// Package anthropic speaks Anthropic's Messages API.
//
// The SDK makes the request and splits the stream. Its typed messages are left
// out, because a turn must go back exactly as it came.
package anthropic

import (
	"context"
	"encoding/json"
	"net/http"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/ssestream"

	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/model/adapter"
)

type api struct {
	// post is the client's Post. With the client itself in an api, the binary would link every other endpoint.
	post func(ctx context.Context, path string, body, reply any, options ...option.RequestOption) error
}

// New returns the model that s names. It takes nothing from the SDK's
// environment variables or login files.
func New(s model.Settings) model.Model {
	options := []option.RequestOption{
		option.WithoutOpenTelemetry(), option.WithMaxRetries(0),
		option.WithBaseURL(adapter.BaseURL(s, "/v1/messages", "/v1")),
	}
	if s.APIKey != "" {
		options = append(options, option.WithAPIKey(s.APIKey))
		if adapter.Host(s) != "api.anthropic.com" { // many gateways read only the older header
			options = append(options, option.WithHeader("X-Api-Key", s.APIKey))
		}
	}
	client := &sdk.Client{Options: options} // NewClient would look for credentials
	return adapter.New(s, &api{client.Post})
}

func (*api) Traits() adapter.Traits {
	return adapter.Traits{Name: "anthropic", PlainKeys: true, MinOutput: 1}
}

func (*api) NewReader() adapter.Reader { return newReader() }

func (a *api) Stream(ctx context.Context, client adapter.HTTPClient, body []byte, event func([]byte) bool) error {
	var res *http.Response
	if err := a.post(ctx, "v1/messages", body, &res, option.WithHTTPClient(client)); err != nil {
		return err
	}
	events := ssestream.NewDecoder(res)
	defer events.Close()
	for events.Next() && event(events.Event().Data) {
	}
	return events.Err()
}

// budgeted is the thinking of models that have no adaptive kind.
const budgeted = "enabled"

func (*api) Levels(thinking string) []adapter.Level {
	adaptive := func(effort string) adapter.Level { return adapter.Level{Mode: "adaptive", Effort: effort} }
	switch thinking {
	case "off":
		return []adapter.Level{{Mode: "disabled"}, {Mode: "between_tools"}, adaptive("low")}
	case "low", "medium", "high":
		return []adapter.Level{adaptive(thinking), {Mode: budgeted, Effort: thinking}}
	case "max":
		return []adapter.Level{adaptive("max"), adaptive("high"), {Mode: budgeted, Effort: thinking}}
	}
	return nil
}

type request struct {
	Model        string    `json:"model"`
	MaxTokens    int64     `json:"max_tokens"`
	Stream       bool      `json:"stream"`
	CacheControl typed     `json:"cache_control,omitzero"`
	Thinking     thinking  `json:"thinking,omitzero"`
	OutputConfig output    `json:"output_config,omitzero"`
	Tools        []tool    `json:"tools,omitempty"`
	ToolChoice   typed     `json:"tool_choice,omitzero"`
	System       []block   `json:"system,omitempty"`
	Messages     []message `json:"messages"`
}

type typed struct {
	Type string `json:"type"`
}

var cacheMarker = typed{"ephemeral"}

type thinking struct {
	Type    string `json:"type"`
	Budget  int64  `json:"budget_tokens,omitempty"`
	Display string `json:"display,omitempty"`
}

type output struct {
	Effort string `json:"effort"`
}

type tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	InputSchema json.RawMessage `json:"input_schema"`
}

type message struct {
	Role    string `json:"role"`
	Content any    `json:"content"` // blocks, or a turn's native form
}

type block struct {
	Type         string          `json:"type"`
	Text         string          `json:"text,omitempty"`
	Source       source          `json:"source,omitzero"`
	ID           string          `json:"id,omitempty"`
	Name         string          `json:"name,omitempty"`
	Input        json.RawMessage `json:"input,omitempty"`
	ToolUseID    string          `json:"tool_use_id,omitempty"`
	Content      []block         `json:"content,omitempty"`
	IsError      bool            `json:"is_error,omitempty"`
	CacheControl typed           `json:"cache_control,omitzero"`
}

type source struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type"`
	Data      string `json:"data"`
}

func (*api) Head(c *adapter.Conversation) any {
	r := request{Model: c.Model, MaxTokens: c.MaxOutput, Stream: true, System: systemBlocks(c), Messages: []message{}}
	// One marker follows the conversation's end. The other lets agents that have
	// the same tools and system prompt share that much. Some gateways take the
	// first only on a block, and some take neither.
	const onRequest, onBlock, nowhere = 0, 1, 2
	place := c.Rejections("cache_control", nowhere)
	if place == onRequest {
		r.CacheControl = cacheMarker
	}
	c.MarkLast = place == onBlock
	if place != nowhere {
		for i := range r.System {
			r.System[i].CacheControl = cacheMarker
		}
	}
	r.think(c)
	r.ToolChoice.Type = c.ToolChoice()
	for _, t := range c.Tools {
		r.Tools = append(r.Tools, tool{t.Name, t.Description, t.Schema})
	}
	return r
}

// systemBlocks gives the shared start of the system prompt a block of its own, since the cache matches whole blocks.
func systemBlocks(c *adapter.Conversation) []block {
	if c.SharedBytes >= len(c.System) {
		return text(c.System)
	}
	return append(text(c.System[:c.SharedBytes]), text(c.System[c.SharedBytes:])...)
}

func (*api) Items(m model.Message, mark bool) []any {
	t := m.Turn
	switch {
	case t == nil:
		blocks := userBlocks(m)
		if mark && len(blocks) > 0 {
			blocks[len(blocks)-1].CacheControl = cacheMarker
		}
		return []any{message{"user", blocks}}
	case t.Native != nil:
		return []any{message{"assistant", t.Native}}
	}
	blocks := text(t.Text)
	for _, call := range t.Calls {
		blocks = append(blocks, toolUse(call))
	}
	return []any{message{"assistant", blocks}}
}

func (r *request) think(c *adapter.Conversation) {
	const minBudget = 1024
	r.Thinking.Type = c.Level.Mode
	r.OutputConfig.Effort = c.Level.Effort
	if c.Level.Mode == budgeted {
		// The budget comes out of the output limit, and must leave room for the answer.
		budgets := map[string]int64{"low": 2048, "medium": 8192, "high": 16000, "max": 32000}
		r.Thinking.Budget = min(budgets[c.Level.Effort], c.MaxOutput/2)
		r.OutputConfig.Effort = ""
		if r.Thinking.Budget < minBudget {
			r.Thinking = thinking{}
		}
	}
	if r.Thinking.Type == "adaptive" && !c.Rejected("display") {
		r.Thinking.Display = "summarized" // else a step's thought is empty
	}
}

func userBlocks(m model.Message) []block {
	var results, after []block
	for _, r := range m.Results {
		content := text(r.Text)
		for _, img := range r.Images {
			picture := block{Type: "image", Source: source{"base64", img.MIME, img.Base64}}
			if r.IsError { // a failed result may hold only text
				after = append(after, picture)
			} else {
				content = append(content, picture)
			}
		}
		results = append(results, block{Type: "tool_result", ToolUseID: r.CallID, Content: content, IsError: r.IsError})
	}
	return append(append(results, after...), text(m.Text)...)
}

// text returns no block for a blank text, which the API rejects.
func text(s string) []block {
	if adapter.Paragraphs("", s) == "" {
		return nil
	}
	return []block{{Type: "text", Text: s}}
}

func toolUse(call model.Call) block {
	return block{Type: "tool_use", ID: call.ID, Name: call.Name, Input: call.Args}
}
