package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"mcp-agent-proxy/internal/wire"
	"mcp-agent-proxy/upstream/catalog"
)

// Forward sends prompts/get, resources/read or completion/complete to the server that offers what params names.
func (h *Holder) Forward(ctx context.Context, method string, params json.RawMessage, caller Caller) (json.RawMessage, error) {
	request, err := h.newRequest(method, params, caller)
	if err != nil {
		return nil, err
	}
	send := func(server string, target wire.Member) (raw, error) {
		r := *request
		h.address(&r, server, target)
		result, err := h.deliver(ctx, server, true, func(inst *instance, c *connection) (raw, error) {
			result, err := inst.forward(ctx, c, &r)
			return h.maskHelperKeys(inst, caller, result), err
		})
		// The proxy declares completions for all, where a direct client would not have asked this server.
		if refusal, ok := errors.AsType[*wire.Error](err); ok && method == wire.MethodComplete && refusal.Code == wire.CodeMethodNotFound {
			return raw(`{"completion":{"values":[]}}`), nil
		}
		return result, err
	}
	// A completion names its prompt or resource in params.ref.
	subject := params
	target := func(key, value string) wire.Member { return wire.With(key, wire.Quote(value)) }
	if method == wire.MethodComplete {
		subject = wire.Get(params, "ref")
		target = func(key, value string) wire.Member {
			return wire.With("ref", wire.Set(subject, key, wire.Quote(value)))
		}
	}
	name, uri := wire.String(wire.Get(subject, "name")), wire.String(wire.Get(subject, "uri"))

	switch {
	case method == wire.MethodGetPrompt, method == wire.MethodComplete && wire.String(wire.Get(subject, "type")) == "ref/prompt":
		c, err := h.catalogWith(ctx, catalog.Prompts, name)
		if err != nil {
			return nil, err
		}
		prompt, _ := c.Prompt(name)
		return send(prompt.Server, target("name", prompt.Original))
	case method == wire.MethodComplete && uri == "":
		return nil, wire.Errorf(wire.CodeInvalidParams, `%s needs params.ref, of type "ref/prompt" with a name or "ref/resource" with a uri`, method)
	case method == wire.MethodReadResource, method == wire.MethodComplete:
		return h.tryOwners(ctx, uri, func(server, original string) (raw, error) {
			result, err := send(server, target("uri", original))
			if err == nil && original != uri {
				result = withURI(result, original, uri)
			}
			return result, err
		})
	}
	return nil, wire.Errorf(wire.CodeMethodNotFound, "method %q is not forwarded", method)
}

// withURI returns the result of a read with the URI that the client knows the resource by.
func withURI(result raw, original, published string) raw {
	contents := slices.Collect(wire.Elements(wire.Get(result, "contents")))
	if contents == nil {
		return result
	}
	for i, content := range contents {
		if wire.String(wire.Get(content, "uri")) == original {
			contents[i] = wire.Set(content, "uri", wire.Quote(published))
		}
	}
	return wire.Set(result, "contents", wire.Array(contents))
}

// tryOwners makes an attempt on the owner of a URI. A server may also have
// resources that it does not list, such as those that its tools link to. For
// such a URI, the likely servers are tried until one has it.
func (h *Holder) tryOwners(ctx context.Context, uri string, attempt func(server, original string) (raw, error)) (raw, error) {
	c := h.Current()
	if !c.Has(catalog.Resources, uri) {
		h.Catalog(ctx)
		refresh(ctx, listingInstances(h.roster.Load().servers, h.session), catalog.Resources, true)
		c = h.Current()
	}
	if item, ok := c.Resource(uri); ok {
		return attempt(item.Server, item.Original)
	}
	candidates := h.roster.Load().named(c.LikelyOwners(uri))
	if len(candidates) == 1 {
		return attempt(candidates[0].launch.name, uri)
	}
	for _, inst := range listingInstances(candidates, h.session) {
		if inst.open() == nil {
			continue
		}
		result, err := attempt(inst.launch.name, uri)
		if _, refused := errors.AsType[*wire.Error](err); !refused {
			return result, err
		}
	}
	return nil, c.NotFound(catalog.Resources, uri)
}
