package acp

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"mcp-agent-proxy/internal/lazy"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wire"
)

// A call is what the program has said so far about one use of a tool.
type call struct {
	id          sdk.ToolCallId
	name, title string
	kind        sdk.ToolKind
	status      sdk.ToolCallStatus
	input       string
	output      string

	locationPaths, diffPaths, inputPaths []string
	// inputServer means something only in a call to an MCP tool. In any other, the model chose it.
	inputServer  string
	geminiServer string // the MCP server that Gemini CLI says the tool is from

	thought string // what came before it
	refusal error
	began   time.Time
}

func patch[T any](field *T, p sdk.Patch[T]) {
	if value, ok := p.Value(); ok {
		*field = value
	}
}

var pathArgument = lazy.Regexp(`(?i)paths?$|^(file(_?name)?|dir(ectory)?|source|destination)$`)

// apply keeps only what a step and a permission check need, since a call may hold whole files.
func (c *call) apply(u sdk.ToolCallUpdate) {
	patch(&c.name, u.Name)
	patch(&c.title, u.Title)
	patch(&c.kind, u.Kind)
	patch(&c.status, u.Status)
	if meta, ok := u.Meta.Value(); ok && meta["gemini-cli"] != nil {
		c.geminiServer = wire.String(wire.Get(meta["gemini-cli"], "mcp", "server_name"))
	}
	if locations, ok := u.Locations.Value(); ok {
		c.locationPaths = nil
		for _, location := range locations {
			c.locationPaths = append(c.locationPaths, location.Path)
		}
	}
	if input, ok := u.RawInput.Value(); ok {
		c.input = task.Clip(string(input), maxShown)
		c.inputPaths = pathsIn(input)
		c.inputServer = cmp.Or(wire.String(wire.Get(input, "server")), wire.String(wire.Get(input, "serverName")))
	}
	if content, ok := u.Content.Value(); ok {
		var texts []string
		c.diffPaths = nil
		for _, part := range content {
			switch {
			case part.Diff != nil:
				c.diffPaths = append(c.diffPaths, part.Diff.Path)
				texts = append(texts, "[changes "+part.Diff.Path+"]")
			case part.Content != nil:
				texts = append(texts, textOf(part.Content.Content))
			}
		}
		c.output = task.Clip(strings.Join(texts, "\n"), maxShown)
	}
	if output, ok := u.RawOutput.Value(); ok && c.output == "" {
		c.output = task.Clip(wire.Text(output), maxShown)
	}
}

// pathsIn returns the arguments, and the items of those that are lists, whose names say that they are paths.
func pathsIn(input json.RawMessage) []string {
	var paths []string
	for name, value := range wire.Members(input) {
		if !pathArgument().MatchString(name) {
			continue
		}
		for _, item := range append(slices.Collect(wire.Elements(value)), value) {
			if path := wire.String(item); path != "" {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// firstUpdate and laterUpdate convert a notification to the form that a permission request has.
func firstUpdate(c *sdk.SessionUpdateToolCall) sdk.ToolCallUpdate {
	u := sdk.ToolCallUpdate{
		ToolCallId: c.ToolCallId,
		Meta:       sdk.PatchSet(c.Meta),
		Title:      sdk.PatchSet(c.Title),
		Kind:       sdk.PatchSet(c.Kind),
		Status:     sdk.PatchSet(c.Status),
		Locations:  sdk.PatchSet(c.Locations),
		Content:    sdk.PatchSet(c.Content),
		RawInput:   sdk.PatchSet[json.RawMessage](c.RawInput),
		RawOutput:  sdk.PatchSet[json.RawMessage](c.RawOutput),
	}
	if c.Name != nil {
		u.Name = sdk.PatchSet(*c.Name)
	}
	return u
}

func laterUpdate(c *sdk.SessionToolCallUpdate) sdk.ToolCallUpdate {
	return sdk.ToolCallUpdate{
		ToolCallId: c.ToolCallId, Name: c.Name, Title: c.Title, Kind: c.Kind, Status: c.Status,
		Locations: c.Locations, Content: c.Content, RawInput: c.RawInput, RawOutput: c.RawOutput,
	}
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

func (c call) paths() []string { return slices.Concat(c.locationPaths, c.diffPaths, c.inputPaths) }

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
