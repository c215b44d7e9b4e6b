package upstream

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
)

// A request is a client's, as it came.
type request struct {
	method string
	params raw
	meta   raw
	caller Caller // nil for a run
}

// CallTool calls a tool by its published name, on behalf of no client: whatever the server asks meanwhile is refused.
func (f *Fleet) CallTool(ctx context.Context, name string, args json.RawMessage) (json.RawMessage, error) {
	if wire.IsNull(args) {
		args = wire.Object()
	} else if !utf8.Valid(args) {
		args = bytes.ToValidUTF8(args, []byte("\uFFFD"))
	}
	if !wire.Valid(args) { // it would break the framing of other calls
		return nil, wordf(ErrUndelivered, "the arguments of %q are not valid JSON", name)
	}
	return f.Forward(ctx, wire.MethodCallTool, wire.Object(wire.With("name", wire.Quote(name)), wire.With("arguments", args)), nil)
}

// Forward sends tools/call, prompts/get, resources/read or completion/complete
// to the server that offers what params names, and returns that server's result.
// The params must be valid JSON. The caller may be nil.
func (f *Fleet) Forward(ctx context.Context, method string, params json.RawMessage, caller Caller) (json.RawMessage, error) {
	if len(params) > wire.MaxMessage {
		return nil, wordf(ErrUndelivered, "%v", &wire.TooLargeError{Limit: wire.MaxMessage})
	}
	r := &request{method: method, params: params, caller: caller}
	var name, uri, ref raw
	for key, value := range wire.Members(params) {
		switch key {
		case "name":
			name = value
		case "uri":
			uri = value
		case "ref":
			ref = value
		case "_meta":
			r.meta = value
		}
	}
	switch method {
	case wire.MethodCallTool:
		return f.callTool(ctx, r, wire.String(name))
	case wire.MethodGetPrompt:
		return f.forwardPrompt(ctx, r, wire.String(name), func(original raw) wire.Member { return wire.With("name", original) })
	case wire.MethodReadResource:
		return f.tryOwners(ctx, wire.String(uri), func(to route) (raw, error) {
			result, err := f.forwardSafe(ctx, r, to, wire.With("uri", wire.Quote(to.original)))
			if err == nil && to.original != wire.String(uri) {
				result = withURI(result, to.original, uri)
			}
			return result, err
		})
	case wire.MethodComplete:
		if wire.String(wire.Get(ref, "type")) == "ref/prompt" {
			return f.forwardPrompt(ctx, r, wire.String(wire.Get(ref, "name")), func(original raw) wire.Member {
				return wire.With("ref", wire.Set(ref, "name", original))
			})
		}
		if uri = wire.Get(ref, "uri"); !isString(uri) {
			return nil, wire.Errorf(wire.CodeInvalidParams, `%s needs params.ref, of type "ref/prompt" with a name or "ref/resource" with a uri`, method)
		}
		return f.tryOwners(ctx, wire.String(uri), func(to route) (raw, error) {
			return f.forwardSafe(ctx, r, to, wire.With("ref", wire.Set(ref, "uri", wire.Quote(to.original))))
		})
	}
	return nil, wire.Errorf(wire.CodeMethodNotFound, "method %q is not forwarded", method)
}

func (f *Fleet) callTool(ctx context.Context, r *request, name string) (raw, error) {
	to, err := f.find(ctx, tools, name)
	if err != nil {
		return nil, err
	}
	began, judged := time.Now(), to.tool
	result, err := f.deliver(ctx, &to, judged.ReadOnly || judged.Idempotent, func(c *conn) (raw, error) {
		// The caller's rights, and whether the call may be repeated, were judged by a definition that a restart may have replaced.
		if now := f.Current(); now != to.catalog {
			t := now.tool(name)
			if t == nil {
				return nil, now.notFound(tools, name)
			}
			if t.Server != judged.Server || t.Original != judged.Original || judged.Read && !t.Read ||
				judged.ReadOnly && !t.ReadOnly || judged.Idempotent && !t.Idempotent {
				return nil, undelivered(fmt.Errorf("has changed what %q does; call it again if it is still what you want", name)).forGood()
			}
			to.catalog, to.tool = now, t
		}
		return c.converse(ctx, r, wire.With("name", wire.Quote(to.original)), to.tool.InputSchema)
	})
	if f.onCall != nil {
		failed := err != nil || wire.MayHave(result, "isError") && isTrue(wire.Get(result, "isError"))
		f.onCall(judged.Server, judged.Name, time.Since(began), failed)
	}
	return result, err
}

func (f *Fleet) forwardPrompt(ctx context.Context, r *request, name string, subject func(original raw) wire.Member) (raw, error) {
	to, err := f.find(ctx, prompts, name)
	if err != nil {
		return nil, err
	}
	return f.forwardSafe(ctx, r, to, subject(wire.Quote(to.original)))
}

// forwardSafe forwards a request that changes nothing.
func (f *Fleet) forwardSafe(ctx context.Context, r *request, to route, subject wire.Member) (raw, error) {
	return f.deliver(ctx, &to, true, func(c *conn) (raw, error) {
		result, err := c.converse(ctx, r, subject, nil)
		// The fleet declares completions for all, where a direct client would not have asked this server.
		if refusal, ok := errors.AsType[*wire.Error](err); ok && r.method == wire.MethodComplete && refusal.Code == wire.CodeMethodNotFound {
			return raw(`{"completion":{"values":[]}}`), nil
		}
		return result, err
	})
}

// withURI returns the result of a read with the URI that the client knows the resource by.
func withURI(result raw, original string, published raw) raw {
	contents := slices.Collect(wire.Elements(wire.Get(result, "contents")))
	for i, content := range contents {
		if wire.String(wire.Get(content, "uri")) == original {
			contents[i] = wire.Set(content, "uri", published)
		}
	}
	if contents == nil {
		return result
	}
	return wire.Set(result, "contents", wire.Array(contents))
}

// deliver makes an attempt on an open conn. It makes another while the request
// has provably not arrived, for a bounded time, and one more if it is safe to repeat.
func (f *Fleet) deliver(ctx context.Context, to *route, safe bool, attempt func(*conn) (raw, error)) (raw, error) {
	var firstFailure time.Time
	var earlier error // why an attempt that may have arrived was not answered
	for tries := 1; ; tries++ {
		s := to.server
		c, err := s.ready(ctx)
		var result raw
		if err == nil {
			if result, err = attempt(c); err == nil {
				return result, nil
			}
		}
		lost, ok := errors.AsType[*failure](err)
		if !ok {
			return nil, s.explain(err)
		}
		if tries == 1 {
			firstFailure = time.Now()
		}
		again := !lost.final && f.ctx.Err() == nil
		if errors.Is(lost.kind, ErrUnknownOutcome) {
			again, earlier = again && safe && earlier == nil, lost
		} else {
			again = again && (tries < 3 || time.Since(firstFailure) < outagePatience)
		}
		if s.ctx.Err() != nil { // an edit has replaced or removed it
			to.server = f.Current().byName[s.name]
			again = again && to.server != nil
		}
		if !lost.final && c.isOpen() {
			wait.Wake(c.suspect)
			if again && !wait.For(ctx, c.closed, minBackoff) && ctx.Err() != nil {
				return nil, ctx.Err()
			}
		}
		if again {
			continue
		}
		if earlier != nil && errors.Is(lost.kind, ErrUndelivered) {
			lost = unknownOutcome(fmt.Errorf("%v\nThe request could not be repeated: the server %v", earlier, lost))
		}
		return nil, s.explain(lost)
	}
}
