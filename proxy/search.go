package proxy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/search"
	"mcp-agent-proxy/internal/wire"
	"mcp-agent-proxy/upstream"
)

// The tools that "catalog": "search" publishes in place of the servers' own.
const (
	findTools    = "find_tools"
	callReadTool = "call_read_tool"
	callTool     = "call_tool"
)

// SearchNames returns the names that the search catalog takes under a config.
func SearchNames(cfg *config.Config) []string {
	if cfg.Catalog != config.CatalogSearch {
		return nil
	}
	return []string{findTools, callReadTool, callTool}
}

const defaultFound, maxFound = 8, 50

const searchInstructions = "The tools of the servers behind this proxy are not listed. Search for them with find_tools, then run one with call_read_tool or call_tool."

func searchTools() map[string]json.RawMessage {
	const callSchema = `{"type":"object","properties":{` +
		`"name":{"type":"string","description":"The tool's name, as find_tools gave it."},` +
		`"arguments":{"type":"object","description":"The tool's arguments, following its inputSchema.","additionalProperties":true}},"required":["name"]}`
	define := func(name, description, schema, annotations string) json.RawMessage {
		return wire.Object(wire.With("name", wire.Quote(name)), wire.With("description", wire.Quote(description)),
			wire.With("inputSchema", json.RawMessage(schema)), wire.With("annotations", json.RawMessage(annotations)))
	}
	return map[string]json.RawMessage{
		findTools: define(findTools,
			"Search the tools of all connected MCP servers. Use it before concluding that no tool can do a job. "+
				"Returns the best matches, each with its description, its inputSchema and the tool to call it with.",
			fmt.Sprintf(`{"type":"object","properties":{`+
				`"query":{"type":"string","description":"A few words for the job, such as \"create github issue\"; or a tool's or server's name."},`+
				`"limit":{"type":"integer","minimum":1,"maximum":%d,"description":"The most tools to return. Default %d."}},"required":["query"]}`, maxFound, defaultFound),
			`{"readOnlyHint":true,"openWorldHint":false}`),
		callReadTool: define(callReadTool, "Call a tool from find_tools that only reads. Any other tool is refused.",
			callSchema, `{"readOnlyHint":true,"openWorldHint":false}`),
		callTool: define(callTool, "Call any tool from find_tools, including those that change things or reach outside.",
			callSchema, `{"readOnlyHint":false,"destructiveHint":true,"openWorldHint":true}`),
	}
}

// A toolIndex is built at the first search of each catalog.
type toolIndex struct {
	catalog *upstream.Catalog
	*search.Index
}

func (p *Proxy) indexOf(catalog *upstream.Catalog) *search.Index {
	if x := p.index.Load(); x != nil && x.catalog == catalog {
		return x.Index
	}
	docs := make([]search.Doc, len(catalog.Tools))
	for i, t := range catalog.Tools {
		docs[i] = search.Doc{Name: t.Name, Description: t.Description, Schema: t.InputSchema}
	}
	x := &toolIndex{catalog, search.New(docs)}
	p.index.Store(x)
	return x.Index
}

func (r *request) findTools(args json.RawMessage) json.RawMessage {
	in := struct {
		Query string `json:"query"`
		Limit int    `json:"limit"`
	}{Limit: defaultFound}
	if !wire.IsNull(args) && json.Unmarshal(args, &in) != nil || in.Limit < 1 {
		return toolError(`find_tools takes "query", a string, and optionally "limit", a whole number from 1 up.`)
	}
	v := r.p.view(r.who.Name, r.p.fleet.Catalog(r.ctx))
	var found []json.RawMessage
	for _, i := range r.p.indexOf(v.catalog).Find(in.Query, len(v.catalog.Tools)) {
		t := v.catalog.Tools[i]
		if !v.who.May(t.Name, t.Read, v.config.DeniedTools) {
			continue
		}
		with := callTool
		if t.Read {
			with = callReadTool
		}
		// Icons and _meta would cost the model tokens and tell it nothing.
		found = append(found, wire.Edit(t.Definition, wire.With("name", wire.Quote(t.Name)), wire.With("call_with", wire.Quote(with)),
			wire.Without("icons"), wire.Without("_meta"), wire.Without("execution")))
		if len(found) == min(in.Limit, maxFound) {
			break
		}
	}
	var hint json.RawMessage
	if len(found) == 0 && len(v.servers) == 0 {
		hint = wire.Quote("No server offers a tool that this client may call.")
	} else if len(found) == 0 {
		hint = wire.Quote("Nothing matches. Try other words, or a server's name: " + strings.Join(slices.Sorted(maps.Keys(v.servers)), ", ") + ".")
	}
	value := wire.Object(wire.With("tools", wire.Array(found)), wire.With("hint", hint))
	return wire.Object(wire.With("content", withText(nil, value)), wire.With("structuredContent", value))
}

// callFound forwards call_tool or call_read_tool as the call that it wraps, with its progress, questions and cancellation.
func (r *request) callFound(args json.RawMessage) (json.RawMessage, error) {
	name, inner := wire.String(wire.Get(args, "name")), wire.Get(args, "arguments")
	if text := wire.String(inner); text != "" && wire.Valid([]byte(text)) { // some models send JSON in a string
		inner = json.RawMessage(strings.TrimSpace(text))
	}
	if wire.IsNull(inner) {
		inner = wire.Object()
	}
	for key := range wire.Members(args) {
		if key != "name" && key != "arguments" { // dropping it would run the tool with other arguments than were meant
			return toolError(fmt.Sprintf(`%s has no argument %q. Put the tool's own arguments inside "arguments".`, r.target, key)), nil
		}
	}
	if name == "" || !wire.IsObject(inner) {
		return toolError(r.target + ` takes "name", a tool's name from find_tools, and "arguments", an object.`), nil
	}
	switch tool, known, err := r.lookUp(name); {
	case err != nil:
		return toolError(err.Message), nil
	case !known:
		return toolError(fmt.Sprintf("No server has a tool %q%s Search for it with find_tools.", name, cmp.Or(r.suggestTool(name), "."))), nil
	case r.target == callReadTool && !tool.Read:
		return toolError(fmt.Sprintf("%s may change things or reach outside, so call_read_tool will not run it. Use call_tool.", name)), nil
	}
	return r.forwardCall(wire.Edit(r.msg.Params, wire.With("name", wire.Quote(name)), wire.With("arguments", inner)))
}
