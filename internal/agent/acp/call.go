package acp

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"

	"mcp-agent-proxy/internal/task"
)

// A call is what the program has said so far about one use of a tool.
type call struct {
	id          sdk.ToolCallId
	name, title string
	kind        sdk.ToolKind
	status      sdk.ToolCallStatus
	input       string
	output      string
	// The paths that its locations, its diffs and its input name.
	located, diffed, given []string

	thought string // what came before it
	refusal error
	began   time.Time
}

func patch[T any](field *T, p sdk.Patch[T]) {
	if value, ok := p.Value(); ok {
		*field = value
	}
}

var pathArgument = regexp.MustCompile(`(?i)paths?$|^(file(_?name)?|dir(ectory)?|source|destination)$`)

// apply keeps only what a step and a judgement need, since a call may hold whole files.
func (c *call) apply(u sdk.ToolCallUpdate) {
	patch(&c.name, u.Name)
	patch(&c.title, u.Title)
	patch(&c.kind, u.Kind)
	patch(&c.status, u.Status)
	if locations, ok := u.Locations.Value(); ok {
		c.located = nil
		for _, location := range locations {
			c.located = append(c.located, location.Path)
		}
	}
	if input, ok := u.RawInput.Value(); ok {
		c.input, c.given = task.Clip(string(input), maxShown), nil
		gjson.ParseBytes(input).ForEach(func(key, value gjson.Result) bool {
			for _, path := range value.Array() {
				if path.Str != "" && pathArgument.MatchString(key.Str) {
					c.given = append(c.given, strings.Clone(path.Str))
				}
			}
			return true
		})
	}
	if content, ok := u.Content.Value(); ok {
		var texts []string
		c.diffed = nil
		for _, part := range content {
			if part.Diff != nil {
				c.diffed, texts = append(c.diffed, part.Diff.Path), append(texts, "[changes "+part.Diff.Path+"]")
			} else if part.Content != nil {
				texts = append(texts, textOf(part.Content.Content))
			}
		}
		c.output = task.Clip(strings.Join(texts, "\n"), maxShown)
	}
	if output, ok := u.RawOutput.Value(); ok && c.output == "" {
		c.output = task.Clip(gjson.ParseBytes(output).String(), maxShown)
	}
}

// announced is the first word of a call, in the form of the later ones.
func announced(c *sdk.SessionUpdateToolCall) sdk.ToolCallUpdate {
	u := sdk.ToolCallUpdate{ToolCallId: c.ToolCallId, Title: sdk.PatchSet(c.Title), Kind: sdk.PatchSet(c.Kind),
		Status: sdk.PatchSet(c.Status), Locations: sdk.PatchSet(c.Locations), Content: sdk.PatchSet(c.Content),
		RawInput: sdk.PatchSet[json.RawMessage](c.RawInput), RawOutput: sdk.PatchSet[json.RawMessage](c.RawOutput)}
	if c.Name != nil {
		u.Name = sdk.PatchSet(*c.Name)
	}
	return u
}

func textOf(block sdk.ContentBlock) string {
	switch {
	case block.Text != nil:
		return block.Text.Text
	case block.ResourceLink != nil:
		return block.ResourceLink.Uri
	}
	return ""
}

func (c call) paths() []string { return slices.Concat(c.located, c.diffed, c.given) }

func (c call) action() string {
	return strings.TrimSpace(task.Clip(cmp.Or(c.name, c.title, string(c.kind), "tool"), maxShown) + " " + c.input)
}

func (c call) step() task.Step {
	step := task.Step{Thought: c.thought, Action: c.action(), Observation: c.output, DurationMS: time.Since(c.began).Milliseconds()}
	switch {
	case c.refusal != nil && c.status != sdk.ToolCallStatusCompleted:
		step.Observation = "error: permission refused: " + c.refusal.Error()
	case c.status == sdk.ToolCallStatusFailed:
		step.Observation = "error: " + c.output
	case c.status != sdk.ToolCallStatusCompleted:
		step.Observation = strings.TrimSpace("(outcome not reported) " + c.output)
	}
	return step
}
