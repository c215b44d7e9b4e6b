package tools

import (
	"encoding/json"
	"sync"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/wire"
	"mcp-agent-proxy/workflow"
)

// metas keeps what saved workflows say of themselves, so that a list parses only those that have changed.
type metas struct {
	mu     sync.Mutex
	byName map[string]meta
}

type meta struct {
	workflow.Meta
	source string
}

// of reads a workflow's meta. A broken one stays listed, with its fault for a description.
func (ms *metas) of(cfg *config.Config, name string) meta {
	source, err := workflow.ReadFile(cfg.Workflows[name], cfg.Limits.MaxScriptBytes)
	ms.mu.Lock()
	defer ms.mu.Unlock()
	m, known := ms.byName[name]
	if err == nil && known && m.source == source {
		return m
	}
	if m = (meta{source: source}); err == nil {
		m.Meta, err = workflow.ReadMeta(source)
	}
	if err != nil {
		m.Description = "This saved workflow cannot run until its file is mended: " + err.Error()
	}
	if ms.byName == nil {
		ms.byName = map[string]meta{}
	}
	ms.byName[name] = m
	return m
}

// A shape is the top level of an input schema.
type shape struct {
	Type       json.RawMessage            `json:"type"`
	Properties map[string]json.RawMessage `json:"properties"`
}

func (m meta) shape() (s shape) {
	_ = json.Unmarshal(m.InputSchema, &s) // no schema, or a boolean one, says nothing of the shape
	return s
}

// isObject reports whether the args can be a tool's arguments, which are always an object.
func (s shape) isObject() bool { return s.Type == nil || string(s.Type) == `"object"` }

// toolSchema is the input schema in the form that MCP demands.
func (m meta) toolSchema() json.RawMessage {
	switch s := m.shape(); {
	case !s.isObject():
		return json.RawMessage(`{"type":"object","properties":{"args":` + string(m.InputSchema) + `}}`)
	case len(m.InputSchema) == 0 || m.InputSchema[0] != '{':
		return json.RawMessage(`{"type":"object","properties":{},"additionalProperties":true}`)
	case s.Type == nil:
		return wire.Set(m.InputSchema, "type", wire.Quote("object"))
	}
	return m.InputSchema
}
