// Package openai speaks OpenAI's two APIs: Responses, and Chat Completions in
// the dialects of the many servers that imitate it.
//
// The SDK makes the request and splits the stream. Its typed messages are left
// out, because they drop the fields in which other vendors keep reasoning.
package openai

import (
	"context"
	"encoding/json"
	"net/http"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"

	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/model/adapter"
)

// An endpoint is one path at a provider.
type endpoint struct {
	path string
	// post is the client's Post. With the client itself in an endpoint, the binary would link all the others.
	post func(ctx context.Context, path string, body, reply any, options ...option.RequestOption) error
}

func newEndpoint(s model.Settings, path string) endpoint {
	options := []option.RequestOption{option.WithBaseURL(adapter.BaseURL(s, "/"+path)), option.WithMaxRetries(0)}
	if s.APIKey != "" {
		options = append(options, option.WithAPIKey(s.APIKey))
	}
	client := &sdk.Client{Options: options} // NewClient would send the keys of the OPENAI_ variables to any provider
	return endpoint{path: path, post: client.Post}
}

func (e endpoint) Stream(ctx context.Context, client adapter.HTTPClient, body []byte, event func([]byte) bool) error {
	var res *http.Response
	if err := e.post(ctx, e.path, body, &res, option.WithHTTPClient(client)); err != nil {
		return err
	}
	events := ssestream.NewDecoder(res)
	defer events.Close()
	for events.Next() && event(events.Event().Data) {
	}
	return events.Err()
}

// efforts lists the ways to ask for a level of thinking. Models differ in how
// low and how high they go; top is what to try for the highest.
func efforts(thinking string, top ...string) (levels []adapter.Level) {
	var names []string
	switch thinking {
	case "off":
		names = []string{"none", "minimal", "low"}
	case "low", "medium", "high":
		names = []string{thinking}
	case "max":
		names = append(top, "high")
	}
	for _, name := range names {
		levels = append(levels, adapter.Level{Effort: name})
	}
	return levels
}

type reasoning struct {
	Effort  string `json:"effort"`
	Summary string `json:"summary,omitempty"`
}

type function struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters"`
}

func cacheKey(c *adapter.Conversation) string {
	const longest = 64
	if c.Rejected("prompt_cache_key") {
		return ""
	}
	return c.CacheKey[:min(len(c.CacheKey), longest)]
}

// resultText marks a failure in words, since these APIs have no flag for it.
func resultText(r model.Result) string {
	if r.IsError {
		return "Error: " + r.Text
	}
	return r.Text
}

func dataURL(img model.Image) string { return "data:" + img.MIME + ";base64," + img.Base64 }
