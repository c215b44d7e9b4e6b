package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/confine"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/task"
)

// CommandTool returns the tool command_NAME. A command that fails or runs out
// of time gives an error result that holds its output.
func (f Folder) CommandTool(name string, c config.Command) task.Func {
	schema := &jsonschema.Schema{
		Type:                 "object",
		Properties:           map[string]*jsonschema.Schema{},
		AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
	}
	for _, key := range slices.Sorted(maps.Keys(c.Params)) {
		p := c.Params[key]
		about := p.Description
		if p.Pattern != "" { // in words, since RE2 is not the dialect of JSON Schema
			about += " Must match " + p.Pattern
		}
		if p.Default != nil {
			about += fmt.Sprintf(" Default: %q", *p.Default)
		} else {
			schema.Required = append(schema.Required, key)
		}
		schema.Properties[key] = &jsonschema.Schema{Type: "string", Description: strings.TrimSpace(about)}
	}
	description := cmp.Or(c.Description, "Run the project's "+name+" command.")
	command := toolWithSchema(&f, "command_"+name, description, task.Encode(schema),
		func(ctx context.Context, v *view, params map[string]string) (task.ToolResult, error) {
			return runCommand(ctx, v, name, c, params)
		})
	command.Kind = grant.Command
	return command
}

func runCommand(ctx context.Context, v *view, name string, c config.Command, params map[string]string) (task.ToolResult, error) {
	if c.Problem != "" {
		return task.ToolResult{}, errors.New(c.Problem)
	}
	args, err := fillParams(v, c, params)
	if err != nil {
		return task.ToolResult{}, err
	}
	return v.run(ctx, execution{
		program:        confine.Program{Command: args[0], Args: args[1:], Env: c.Env, Inherit: c.Inherit},
		confined:       c.Sandbox,
		timeout:        cmp.Or(c.Timeout, defaultTimeout),
		timeoutSetting: "commands." + name + ".timeout",
		name:           "commands." + name,
		jsonIsData:     true,
	})
}

// fillParams returns the command's argument list with its parameters in place.
func fillParams(v *view, c config.Command, params map[string]string) ([]string, error) {
	args := slices.Clone(c.Run)
	for key, p := range c.Params {
		value, given := params[key]
		if !given {
			value = *p.Default // the schema requires the others
		}
		if p.Default == nil || value != *p.Default {
			if err := checkParam(v, key, p, value); err != nil {
				return nil, fmt.Errorf("parameter %s: %w", key, err)
			}
		}
		for i, arg := range c.Run {
			if arg == "{"+key+"}" {
				args[i] = value
			}
		}
	}
	return args, nil
}

func checkParam(v *view, name string, p config.Param, value string) error {
	switch {
	case strings.HasPrefix(value, "-"):
		return fmt.Errorf("%q starts with -, and would be taken for an option", value)
	case strings.ContainsRune(value, 0):
		return errors.New("an argument cannot hold a NUL character")
	case v.namesDenied(name, value):
		return errDenied(value)
	}
	if p.Pattern != "" {
		if ok, _ := regexp.MatchString("^(?:"+p.Pattern+")$", value); !ok { // the config has checked the pattern
			return fmt.Errorf("%q does not match %s", value, p.Pattern)
		}
	}
	return nil
}
