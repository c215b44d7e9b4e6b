package agent

import (
	"encoding/json"
	"math"
	"strconv"

	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wire"
)

// maxListed is the most granted tools that a model is shown. With more, it
// reaches the upstream ones by search.
const maxListed = 64

const (
	findToolsSchema = `{"type":"object","properties":{"query":{"type":"string","description":"A few words on the job, or a tool's name."},` +
		`"limit":{"type":"integer","minimum":1,"maximum":20,"description":"Default 5."},` +
		`"offset":{"type":"integer","minimum":0,"description":"Matches to skip."}},"required":["query"]}`
	callToolSchema = `{"type":"object","properties":{"name":{"type":"string"},` +
		`"arguments":{"type":"object","additionalProperties":true,"description":"As the tool's input schema demands."}},"required":["name"]}`
	readResultSchema = `{"type":"object","properties":{"id":{"type":"string"},"offset":{"type":"integer","minimum":0}},"required":["id","offset"]}`
)

// chooseTools picks the tools that the model will see for the whole run.
func (r *startRecord) chooseTools(granted []task.Tool) {
	if len(granted) == 0 {
		return
	}
	own := func(name, description, schema string) string {
		for named(granted, name) != nil { // a server without a prefix may have taken it
			name += "_"
		}
		r.Tools = append(r.Tools, task.Tool{Name: name, Description: description, InputSchema: json.RawMessage(schema)})
		return name
	}
	for _, t := range granted {
		if len(granted) <= maxListed || t.Server == "" && len(r.Tools) < maxListed {
			r.Tools = append(r.Tools, t)
		}
	}
	if len(granted) > maxListed {
		r.FindTools = own("find_tools", "Search the tools that are not listed here. Returns names, descriptions and input schemas.", findToolsSchema)
		r.CallTool = own("call_tool", "Call a tool that "+r.FindTools+" returned.", callToolSchema)
	}
	r.ReadResult = own("read_result", "Read on in a tool result that was clipped.", readResultSchema)
}

func namesOf(tools []task.Tool) []string {
	names := make([]string, len(tools))
	for i, t := range tools {
		names[i] = t.Name
	}
	return names
}

func named(tools []task.Tool, name string) *task.Tool {
	for i := range tools {
		if tools[i].Name == name {
			return &tools[i]
		}
	}
	return nil
}

// resolve finds the tool that a call means and checks its arguments. It
// answers at once for a mistake, and for the loop's own tools.
func (tr *toolRunner) resolve(call model.Call) plan {
	name, args := call.Name, call.Args
	if call.Broken != "" {
		tr.tools.Refused(name, nil, call.Broken)
		return plan{ready: failure("The call was not made: %s. Send the arguments again as one JSON object.", call.Broken)}
	}
	if name != "" && (name == tr.state.start.ReadResult || name == tr.state.start.FindTools || name == tr.state.start.CallTool) {
		own := tr.check(named(tr.state.start.Tools, name), args)
		if own.ready != nil {
			return plan{ready: own.ready}
		}
		args = own.args
		switch name {
		case tr.state.start.ReadResult:
			return plan{ready: tr.state.readResult(wire.String(wire.Get(args, "id")), integer(args, "offset"))}
		case tr.state.start.FindTools:
			return plan{ready: tr.findTools(wire.String(wire.Get(args, "query")), integer(args, "limit"), integer(args, "offset"))}
		}
		name, args = wire.String(wire.Get(args, "name")), wire.Get(args, "arguments")
		if !wire.IsObject(args) {
			args = json.RawMessage("{}")
		}
	}
	tool, listed := named(tr.granted, name), named(tr.state.start.Tools, name) != nil
	var p plan
	switch {
	case tool == nil && listed:
		p.ready = failure("The tool %s is no longer available to this run. Go on without it.", name)
	case tool == nil, !listed && tr.state.start.FindTools == "":
		p.ready = tr.noSuchTool(name)
	default:
		p = tr.check(tool, args)
	}
	if p.ready != nil {
		tr.tools.Refused(name, args, p.ready.Text)
	}
	return p
}

// integer reads an argument that has passed a schema's "integer", which allows 5.0 and 1e30. It is 0 if absent.
func integer(args json.RawMessage, name string) int {
	n, _ := strconv.ParseFloat(string(wire.Get(args, name)), 64)
	return int(min(n, math.MaxInt32))
}

func (tr *toolRunner) noSuchTool(name string) *outcome {
	if tr.onUnknown != nil {
		tr.onUnknown(name)
	}
	known, advice := tr.state.start.Tools, "Use only the tools that you were given."
	if tr.state.start.FindTools != "" {
		known, advice = tr.granted, "Look for one with "+tr.state.start.FindTools+"."
	}
	name = task.Clip(name, 200)
	if near := task.Nearest(name, namesOf(known)); near != "" {
		advice = "Did you mean " + near + "?"
	}
	return failure("Unknown tool %q: it does not exist or is not granted to this run. %s", name, advice)
}

// check plans a call of tool. If its arguments are wrong beyond repair, the plan is ready with the reason.
func (tr *toolRunner) check(tool *task.Tool, args json.RawMessage) plan {
	args, problem := tool.Repair(args)
	p := plan{tool: *tool, args: args}
	if problem == "" {
		return p
	}
	p.ready = failure("%s", problem)
	if named(tr.state.start.Tools, tool.Name) == nil {
		p.ready.Text += "\nIts input schema: " + string(compact(tool.InputSchema))
	}
	return p
}
