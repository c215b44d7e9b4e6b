package adapter

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/task"
)

// finish keeps the promises of model.Turn, whatever the server sent.
func (m *Model) finish(c *Conversation, turn *model.Turn, native any) (_ *model.Turn, err error) {
	// Some servers call a turn complete that ran into the limit. On Responses, llama.cpp always does.
	if n := len(turn.Calls); turn.Stop == model.Done && turn.Usage != nil && turn.Usage.OutputTokens >= c.MaxOutput &&
		(*m.llama.Load() || n == 0 && turn.Text == "" || n > 0 && turn.Calls[n-1].Broken != "") {
		turn.Stop = model.CutOff
	}
	turn.WindowFull = turn.Stop == model.CutOff && filledWindow(turn, c.MaxOutput)
	turn.Blind, turn.Basic = c.blind, c.basic
	if turn.Stop != model.Done {
		turn.Calls = nil
		return turn, nil
	}
	turn.API, turn.Origin = m.traits.Name, m.origin
	if turn.Native, err = task.Marshal(native); err != nil {
		return nil, &linkError{err: err, began: true}
	}
	return turn, nil
}

var (
	saysRefused = regexp.MustCompile(`(?i)refus|content_filter|safety|sensitive|recitation|prohibited|block`)
	saysDone    = regexp.MustCompile(`(?i)^(|stop.*|eos.*|end|end_turn|completed?|tool.(calls?|use)|function_call)$`)
	saysLong    = regexp.MustCompile(`(?i)length|max_(output_)?tokens`)
)

// Stop reads why a turn ended. A reason that we do not know makes no answer whole.
func Stop(reason string) (_ model.Stop, detail string) {
	switch {
	case saysDone.MatchString(reason):
		return model.Done, ""
	case saysRefused.MatchString(reason):
		return model.Refused, reason
	}
	return model.CutOff, reason
}

// filledWindow reports whether the context window cut a turn off. Local servers
// give the same reason as for the output limit, but stop well short of that. A
// round count is more likely a cap of the server's own.
func filledWindow(turn *model.Turn, limit int64) bool {
	if turn.Usage == nil || !saysLong.MatchString(turn.Detail) {
		return turn.Detail == "model_context_window_exceeded"
	}
	n := turn.Usage.OutputTokens
	return n < limit*9/10 && n%1024 != 0 && n%1000 != 0
}

// Usage reads a reply's token counts, or returns nil if it has none.
func Usage(usage gjson.Result, input, output string) *task.Usage {
	if !usage.IsObject() {
		return nil
	}
	u := task.Usage{InputTokens: max(usage.Get(input).Int(), 0), OutputTokens: max(usage.Get(output).Int(), 0)}
	// Gemini counts reasoning only in the total.
	u.OutputTokens = max(u.OutputTokens, usage.Get("total_tokens").Int()-u.InputTokens)
	return &u
}

func validText(data []byte) string { return string(bytes.ToValidUTF8(data, []byte("\uFFFD"))) }

// Accept repairs a call of the reply, once, before it enters the history. It
// returns the call both as the agent knows the tool, and as it goes back to the API.
func (c *Conversation) Accept(id, name, args string) (call, wire model.Call) {
	for n := 0; id == "" || c.hasCall(id); n++ {
		id = newID(fmt.Sprint(len(c.Messages), len(c.accepted), n))
	}
	c.accepted = append(c.accepted, id)

	call = model.Call{ID: id, Name: name}
	call.Args, call.Broken = parseArguments(args)
	wire = model.Call{ID: id, Name: name, Args: call.Args}
	if i := slices.IndexFunc(c.Tools, func(t Tool) bool { return t.Name == name }); i >= 0 {
		call.Name, call.Args = c.Tools[i].original, c.Tools[i].restore(call.Args)
	} else {
		wire.Name = fitName(name)
	}
	return call, wire
}

func (c *Conversation) hasCall(id string) bool {
	return slices.Contains(c.accepted, id) || slices.ContainsFunc(c.Messages, func(m model.Message) bool {
		return slices.ContainsFunc(m.Results, func(r model.Result) bool { return r.CallID == id })
	})
}

// parseArguments returns an object in any case: servers reject a history that holds anything else.
func parseArguments(text string) (args json.RawMessage, broken string) {
	if value := gjson.Parse(text); value.Type == gjson.String && json.Valid([]byte(text)) {
		text = value.Str // encoded twice
	}
	text = strings.TrimSpace(text)
	if text == "" || text == "null" {
		return json.RawMessage("{}"), ""
	}
	if err := json.Unmarshal([]byte(text), &args); err != nil {
		return json.RawMessage("{}"), fmt.Sprintf("its arguments are not valid JSON (%v): %s", err, task.Clip(text, 200))
	}
	if args[0] != '{' {
		return json.RawMessage("{}"), "its arguments are not a JSON object: " + task.Clip(text, 200)
	}
	return args, ""
}

// Arguments reads a call's arguments, which should be a string but may be the object itself.
func Arguments(value gjson.Result) string {
	if value.Type == gjson.JSON {
		return value.Raw
	}
	return value.String()
}
