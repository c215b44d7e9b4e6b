package task

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/wire"
)

var compiled SchemaCache[struct{}, *Schema]

// Check returns "" if args suit t, and otherwise what to tell the caller. A
// schema that cannot be compiled checks nothing: the tool's server still does.
func (t Tool) Check(args json.RawMessage) (problem string) {
	schema := compiled.Get(t.InputSchema, struct{}{}, func(raw json.RawMessage) (*Schema, int) {
		schema, _ := CompileSchema(raw)
		return schema, 40 * len(raw) // about the most that a compiled schema takes
	})
	if schema == nil {
		return ""
	}
	err := schema.Validate(args)
	if err == nil {
		return ""
	}
	return fmt.Sprintf("Invalid arguments for %s, so it was not called: %s%s", t.Name, Clip(err.Error(), 2000), listArguments(t.InputSchema))
}

// Repair is Check for a model, which may send "5" for 5, or null for an argument
// that it leaves out. It returns the arguments to call t with. Only values that
// break the schema change, and only where that leaves one reading.
func (t Tool) Repair(args json.RawMessage) (_ json.RawMessage, problem string) {
	if t.Check(args) == "" {
		return args, ""
	}
	args = repairer{root: t.InputSchema}.repair(args, t.InputSchema, 0)
	return args, t.Check(args)
}

// listArguments names a tool's arguments on a line of its own, if its schema does.
func listArguments(schema json.RawMessage) string {
	var arguments []string
	r := repairer{root: schema}
	for name, property := range wire.Members(wire.Get(schema, "properties")) {
		kind := strings.Join(r.types(property), " or ")
		if choices := wire.Get(property, "enum"); choices != nil {
			kind = "one of " + OneLine(string(choices), 200)
		}
		facts := []string{kind}
		if isRequired(schema, name) {
			facts = append(facts, "required")
		}
		if facts = slices.DeleteFunc(facts, func(fact string) bool { return fact == "" }); len(facts) > 0 {
			name += " (" + strings.Join(facts, ", ") + ")"
		}
		arguments = append(arguments, name)
	}
	if len(arguments) == 0 {
		return ""
	}
	return "\nIts arguments are: " + Clip(strings.Join(arguments, ", "), 2000) + "."
}
