package acp

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"mcp-agent-proxy/internal/task"
)

// RequestPermission never allows anything "always", which would stop the program from asking again.
func (c *client) RequestPermission(_ context.Context, req sdk.RequestPermissionRequest) (sdk.RequestPermissionResponse, error) {
	answer := func(kind sdk.PermissionOptionKind) (res sdk.RequestPermissionResponse, ok bool) {
		for _, option := range req.Options {
			if option.Kind == kind {
				return sdk.RequestPermissionResponse{Outcome: sdk.NewRequestPermissionOutcomeSelected(option.OptionId)}, true
			}
		}
		return sdk.RequestPermissionResponse{Outcome: sdk.NewRequestPermissionOutcomeCancelled()}, false
	}
	if c.run.Err() != nil {
		return sdk.RequestPermissionResponse{Outcome: sdk.NewRequestPermissionOutcomeCancelled()}, nil
	}
	call := c.record.asked(req.ToolCall)
	changes, err := c.judge(call)
	res, offered := answer(sdk.PermissionOptionKindAllowOnce)
	if err == nil && !offered {
		err = errors.New("it could only be allowed for good")
	}
	if err == nil && changes {
		err = c.record.intend(call.action())
	}
	if err == nil {
		return res, nil
	}
	c.record.refused(req.ToolCall.ToolCallId, err)
	if res, offered = answer(sdk.PermissionOptionKindRejectOnce); !offered {
		res, _ = answer(sdk.PermissionOptionKindRejectAlways)
	}
	return res, nil
}

// judge allows the program's own tools what the grant allows ours.
func (c *client) judge(call call) (changes bool, err error) {
	tools := c.Tools.List()
	granted := func(name string) bool {
		return slices.ContainsFunc(tools, func(t task.Tool) bool { return t.Name == name })
	}
	if slices.ContainsFunc(tools, call.isServed) {
		return false, nil // it is judged when it arrives
	}
	paths := call.paths()
	switch call.kind {
	case sdk.ToolKindThink:
		return false, nil
	case sdk.ToolKindRead:
		return false, c.checkPaths(paths, "read", granted("read_file"), false)
	case sdk.ToolKindSearch:
		if len(paths) == 0 {
			paths = []string{c.Dir}
		}
		return false, c.checkPaths(paths, "search", granted("search_files"), false)
	case sdk.ToolKindEdit:
		return true, c.checkPaths(paths, "write", granted("write_file") || granted("edit_file"), true)
	case sdk.ToolKindDelete, sdk.ToolKindMove:
		return true, c.checkPaths(paths, string(call.kind), granted("delete_file"), true)
	case sdk.ToolKindExecute, sdk.ToolKindFetch:
		return true, errors.New("no grant holds a shell or the network; the fleet has the granted commands and tools")
	}
	return true, errors.New("the task's grant does not cover this tool")
}

// framing is what agents put around a server's name and its tool's, as in
// "mcp__fleet__search", "Tool: fleet/search" and "search (fleet MCP Server)".
var framing = regexp.MustCompile(`^(?i:mcp|tool|server|[\W_])*` + serverName + `(?i:mcp|tool|server|[\W_])*$`)

// isServed reports whether the call is to t on our MCP server. ACP has no field that says so.
func (c call) isServed(t task.Tool) bool {
	label := c.name
	if label == "" {
		if c.kind != sdk.ToolKindOther && c.kind != "" {
			return false // the title of these is a path or a command, which the model chose
		}
		label, _, _ = strings.Cut(c.title, ": {")
	}
	before, after, found := strings.Cut(label, t.Name)
	return found && framing.MatchString(before+" "+after)
}

func (c *client) checkPaths(paths []string, verb string, granted, write bool) error {
	switch {
	case !granted:
		return fmt.Errorf("the task may not %s files", verb)
	case len(paths) == 0:
		return errors.New("the request names no path")
	}
	for _, path := range paths {
		if !c.Allows(c.run, path, write) {
			return fmt.Errorf("the task may not %s %s", verb, task.OneLine(path, 200))
		}
	}
	return nil
}
