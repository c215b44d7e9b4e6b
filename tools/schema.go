package tools

import (
	"encoding/json"

	"github.com/google/jsonschema-go/jsonschema"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wire"
)

// objectOrText is the kind of a script's args: those written for Claude Code often take plain text.
const objectOrText = "object or string"

// A param is one argument of a tool.
type param struct {
	name, kind, about string
	values            []any
}

func (p param) schema() *jsonschema.Schema {
	s := &jsonschema.Schema{Type: p.kind, Description: p.about, Enum: p.values}
	if p.kind == objectOrText {
		s.Type, s.AnyOf = "", []*jsonschema.Schema{{Type: "object"}, {Type: "string"}}
	}
	if p.kind == "array" {
		s.Items = &jsonschema.Schema{Type: "string"}
	}
	return s
}

func buildObject(required []string, params []param) json.RawMessage {
	s := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}, Required: required}
	for _, p := range params {
		s.Properties[p.name] = p.schema()
		s.PropertyOrder = append(s.PropertyOrder, p.name)
	}
	return task.Encode(s)
}

var (
	promptParam   = param{name: "prompt", kind: "string", about: "The whole task: the agent sees nothing else. Needed unless you resume."}
	agentIDParam  = param{name: "agent_id", kind: "string", about: "Gives the agent a lasting memory under this name."}
	modelParam    = param{name: "model", kind: "string", about: "PROVIDER/NAME. Default: the config's."}
	budgetParam   = param{name: "token_budget", kind: "integer", about: "Hard cap on tokens, input and output."}
	costParam     = param{name: "max_cost_usd", kind: "number", about: "Hard cap on US dollars."}
	wallTimeParam = param{name: "wall_time_secs", kind: "integer"}
	schemaParam   = param{name: "response_schema", kind: "object", about: "A JSON Schema that the answer must satisfy."}
	waitParam     = param{name: "wait_secs", kind: "number", about: "Answer `running` after this long. Default 45."}
	resumeParam   = param{name: "resume", kind: "string", about: "A run_id to carry on."}
	runIDParam    = param{name: "run_id", kind: "string"}
)

var statusSchema = json.RawMessage(`{"type":"object","properties":{}}`)

func getSchema() json.RawMessage {
	return buildObject(nil, []param{
		runIDParam, waitParam,
		{name: "steps", kind: "boolean", about: "Add each step's thought, action and observation."},
		{name: "offset", kind: "integer", about: "Where to read on in a clipped result."},
	})
}

func cancelSchema() json.RawMessage { return buildObject([]string{"run_id"}, []param{runIDParam}) }

func agentSchema(tools, roots param) json.RawMessage {
	return buildObject(nil, []param{
		promptParam,
		{name: "role", kind: "string", about: "general (default) or builder may write; scout, planner, reviewer, verifier and consultant only read."},
		{name: "profile", kind: "string", about: "An entry of the config's agents, or a subagent of .claude/agents."},
		tools, roots,
		{name: "exact_files", kind: "array", about: "Single files that may be changed."},
		{name: "coordination_contracts", kind: "array", about: "Named locks to hold."},
		{name: "write_authority", kind: "string", values: []any{task.ReadOnly, task.WorkspaceWrite, task.WorktreeWrite}},
		{name: "worktree", kind: "boolean", about: "Work on a new git branch, outside the checkout."},
		{name: "base", kind: "string", about: "A git revision to work on, in a worktree."},
		{name: "cwd", kind: "string", about: "A folder in the workspace."},
		schemaParam,
		{name: "dependencies", kind: "array", about: "Facts to rely on."},
		{name: "acceptance", kind: "array", about: "Checks to meet."},
		modelParam,
		{name: "model_strength", kind: "string", values: []any{"same", "faster"}},
		{name: "thinking", kind: "string", values: []any{"inherit", "off", "low", "medium", "high", "max"}},
		{name: "max_steps", kind: "integer", about: "Default 60."},
		{name: "max_depth", kind: "integer", about: "Levels of delegation. Default 3."},
		wallTimeParam, budgetParam, costParam,
		{name: "label", kind: "string"},
		agentIDParam, waitParam, resumeParam,
	})
}

func profileSchema(tools, roots param) json.RawMessage {
	return buildObject(nil, []param{
		promptParam, tools, roots, schemaParam, budgetParam, costParam, agentIDParam, waitParam, resumeParam,
	})
}

func workflowSchema(tools, roots param) json.RawMessage {
	return buildObject(nil, []param{
		{name: "script", kind: "string", about: "JavaScript source."},
		{name: "name", kind: "string", about: "Or a saved workflow, also of .claude/workflows."},
		{name: "path", kind: "string", about: "Or a .js file in the workspace."},
		{name: "args", kind: objectOrText, about: "The script's args."},
		tools, roots, budgetParam, costParam, wallTimeParam, modelParam, waitParam, resumeParam,
	})
}

// withParams adds to an object's schema those params whose names it does not use.
func withParams(schema json.RawMessage, params ...param) json.RawMessage {
	properties := wire.Get(schema, "properties")
	for _, p := range params {
		if wire.Get(properties, p.name) == nil {
			properties = wire.Set(properties, p.name, task.Encode(p.schema()))
		}
	}
	return wire.Set(schema, "properties", properties)
}
