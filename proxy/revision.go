package proxy

import (
	"encoding/json"
	"errors"
	"strings"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wire"
	"mcp-agent-proxy/upstream"
)

// resultMembers are the members of a result that differ between revisions.
type resultMembers struct {
	resultType, ttl, meta, structured, content, requestState json.RawMessage

	all wire.Fields // so that a large result is scanned once
}

func readResult(result json.RawMessage) (m resultMembers) {
	for key, value := range wire.Members(result) {
		m.all = append(m.all, wire.With(key, value))
		switch key {
		case "resultType":
			m.resultType = value
		case "ttlMs":
			m.ttl = value
		case "_meta":
			m.meta = value
		case "structuredContent":
			m.structured = value
		case "content":
			m.content = value
		case "requestState":
			m.requestState = value
		}
	}
	return m
}

// legacyResult takes away from a modern server's result what a legacy client does not know.
func legacyResult(method string, result json.RawMessage) json.RawMessage {
	if !wire.MayHave(result, "resultType") {
		return result
	}
	m := readResult(result)
	if m.resultType == nil {
		return result
	}
	meta := wire.Delete(m.meta, wire.MetaServerInfo)
	if string(meta) == "{}" {
		meta = nil
	}
	changes := []wire.Member{wire.Without("resultType"), wire.With("_meta", meta)}
	if isCacheable(method) {
		changes = append(changes, wire.Without("ttlMs"), wire.Without("cacheScope"))
	}
	// Legacy clients reject a whole result whose structured part is no object.
	if m.structured != nil && !wire.IsObject(m.structured) {
		changes = append(changes, wire.Without("structuredContent"), wire.With("content", withText(m.content, m.structured)))
	}
	return m.all.Edit(changes...)
}

// modernResult gives a result the members that a modern client expects.
func modernResult(r *request, result, serverInfo json.RawMessage) json.RawMessage {
	m := readResult(result)
	changes := []wire.Member{wire.With("_meta", wire.Set(m.meta, wire.MetaServerInfo, serverInfo))}
	if m.resultType == nil {
		changes = append(changes, wire.With("resultType", wire.Quote(wire.ResultComplete)))
	}
	state := wire.String(m.requestState)
	if !r.ownState && strings.HasPrefix(state, statePrefix) {
		changes = append(changes, wire.With("requestState", wire.Quote(stateRelayed+state)))
	}
	if isCacheable(r.msg.Method) && wire.String(m.resultType) != wire.ResultInputRequired {
		// What a client gets depends on its token, whatever the server thought.
		changes = append(changes, wire.With("cacheScope", wire.Quote("private")))
		if m.ttl == nil {
			changes = append(changes, wire.With("ttlMs", json.RawMessage("0")))
		}
	}
	return m.all.Edit(changes...)
}

func isCacheable(method string) bool {
	switch method {
	case wire.MethodDiscover, wire.MethodListTools, wire.MethodListPrompts, wire.MethodListResources, wire.MethodListTemplates, wire.MethodReadResource:
		return true
	}
	return false
}

// withText returns content with value as one more text block, unless a block says just that already.
func withText(content, value json.RawMessage) json.RawMessage {
	var blocks []json.RawMessage
	for block := range wire.Elements(content) {
		if wire.String(wire.Get(block, "text")) == string(value) {
			return content
		}
		blocks = append(blocks, block)
	}
	return wire.Array(append(blocks, task.TextResult(string(value)).Content...))
}

// adaptError keeps a server's error as it is, except for the one code that differs between revisions.
func adaptError(r *request, err error) *wire.Error {
	failure, ok := errors.AsType[*wire.Error](err)
	missing := errors.Is(err, upstream.ErrNotFound)
	switch {
	case ok:
	case missing && (r.msg.Method == wire.MethodReadResource || r.msg.Method == wire.MethodSubscribe):
		failure = &wire.Error{Code: wire.CodeResourceNotFound, Message: err.Error(), Data: wire.Object(wire.With("uri", wire.Get(r.msg.Params, "uri")))}
	case missing:
		failure = wire.Errorf(wire.CodeInvalidParams, "%v", err)
	default:
		failure = wire.Errorf(wire.CodeInternal, "%v", err)
	}
	if r.params.modern && r.msg.Method == wire.MethodReadResource && failure.Code == wire.CodeResourceNotFound {
		return &wire.Error{Code: wire.CodeInvalidParams, Message: failure.Message, Data: failure.Data}
	}
	return failure
}
