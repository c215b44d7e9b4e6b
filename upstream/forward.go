package upstream

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"mcp-agent-proxy/internal/mcptask"
	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
	"mcp-agent-proxy/upstream/catalog"
	"mcp-agent-proxy/upstream/client"
)

// CallParams returns the params of a call to a tool with arguments that a model or a script wrote.
func CallParams(tool string, args json.RawMessage) (json.RawMessage, error) {
	if wire.IsNull(args) {
		args = wire.Object()
	}
	args = bytes.ToValidUTF8(args, []byte("\uFFFD"))
	if !wire.Valid(args) { // it would break the framing of other calls
		return nil, client.Errorf(ErrUndelivered, "the arguments of %q are not valid JSON", tool)
	}
	return wire.Object(wire.With("name", wire.Quote(tool)), wire.With("arguments", args)), nil
}

// CallOrTask sends tools/call for a tool of the session's catalog, and returns its server's result. The params must be valid JSON.
// clientTask is nil unless the client takes a task. It begins if the server makes one, and CallOrTask returns only when that has ended.
func (h *Holder) CallOrTask(ctx context.Context, tool Tool, params json.RawMessage, caller Caller, clientTask *mcptask.Task) (json.RawMessage, error) {
	r, err := h.newRequest(wire.MethodCallTool, params, caller)
	if err != nil {
		return nil, err
	}
	return h.call(ctx, tool, r, clientTask)
}

// CallForRun is CallOrTask for a run, which takes the server's elicitations itself. Its pauses do not count against callTimeout.
func (h *Holder) CallForRun(ctx context.Context, tool Tool, params json.RawMessage, elicit client.AskFunc, pauses *wait.Pauses) (json.RawMessage, error) {
	r, err := h.newRequest(wire.MethodCallTool, params, nil)
	if err != nil {
		return nil, err
	}
	r.Elicit, r.Pauses = elicit, pauses
	return h.call(ctx, tool, r, nil)
}

func (h *Holder) call(ctx context.Context, tool Tool, r *client.Request, clientTask *mcptask.Task) (json.RawMessage, error) {
	h.address(r, tool.Server, wire.With("name", wire.Quote(tool.Original)))
	return h.deliver(ctx, tool.Server, tool.ReadOnly || tool.Idempotent, func(inst *instance, c *connection) (raw, error) {
		// The caller's rights, and whether the call may be repeated, were judged by a definition that a start may have replaced.
		current := h.Current()
		now, ok := current.Tool(tool.Name)
		if !ok {
			return nil, current.NotFound(catalog.Tools, tool.Name)
		}
		if !isAsJudged(tool, now) {
			return nil, client.Undelivered(fmt.Errorf("has changed what %q does; call it again if it is still what you want", tool.Name)).NoRetry()
		}
		r.InputSchema = now.InputSchema
		result, err := inst.callTool(ctx, c, r, now, clientTask)
		return h.maskHelperKeys(inst, r.Caller, result), err
	})
}

// maskHelperKeys keeps the keys that a server's headersHelper has printed from runs and from
// named tokens. The gateway does so for all other secrets, but only the launch knows these.
func (h *Holder) maskHelperKeys(inst *instance, caller Caller, result raw) raw {
	if caller != nil && h.session.principal == "" {
		return result
	}
	return inst.launch.secrets.RedactResult(result)
}

// isAsJudged reports whether a tool is still the same one, and as safe as it was when the call was judged.
func isAsJudged(judged, now Tool) bool {
	return now.Server == judged.Server && now.Original == judged.Original &&
		(now.Read || !judged.Read) && (now.ReadOnly || !judged.ReadOnly) && (now.Idempotent || !judged.Idempotent)
}

func (h *Holder) newRequest(method string, params raw, caller Caller) (*client.Request, error) {
	if len(params) > wire.MaxMessage {
		return nil, client.Errorf(ErrUndelivered, "%v", &wire.TooLargeError{Limit: wire.MaxMessage})
	}
	r := &client.Request{Method: method, Params: params, Meta: wire.Get(params, "_meta"), Session: h.session.id, Capabilities: h.session.declared, Caller: caller}
	return r, nil
}

// address completes a request for one server.
func (h *Holder) address(r *client.Request, server string, target wire.Member) {
	r.Target = target
	r.Timeout = h.roster.Load().callTimeout(server)
	if r.Caller != nil {
		r.Ask = r.Caller.Ask
		return
	}
	r.Ask = func(ctx context.Context, method string, params raw) (raw, error) {
		if method == wire.MethodElicit && r.Elicit != nil {
			return r.Elicit(ctx, method, params)
		}
		return h.session.askForRun(ctx, server, method, params)
	}
}
