package acp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"mcp-agent-proxy/internal/lazy"
	"mcp-agent-proxy/internal/task"
)

// handle answers a request of the program. It refuses every method but one, as we advertise
// no other. Files and commands come through the MCP server, where the grant is checked.
func (s *session) handle(_ context.Context, method string, params json.RawMessage) (any, *sdk.RequestError) {
	if method != sdk.ClientMethodSessionRequestPermission {
		return nil, sdk.NewMethodNotFound(method)
	}
	var req sdk.RequestPermissionRequest
	if err := json.Unmarshal(params, &req); err != nil {
		return nil, sdk.NewInvalidParams(err.Error())
	}
	return s.requestPermission(req), nil
}

// requestPermission never allows anything "always", which would stop the program from asking again.
func (s *session) requestPermission(req sdk.RequestPermissionRequest) sdk.RequestPermissionResponse {
	if s.run.Err() != nil {
		return pickOption(nil)
	}
	if err := s.permit(req); err != nil {
		s.record.refused(req.ToolCall.ToolCallId, err)
		return pickOption(req.Options, sdk.PermissionOptionKindRejectOnce, sdk.PermissionOptionKindRejectAlways)
	}
	return pickOption(req.Options, sdk.PermissionOptionKindAllowOnce)
}

// pickOption selects the option of the first of kinds that is on offer, and cancels if none is.
func pickOption(options []sdk.PermissionOption, kinds ...sdk.PermissionOptionKind) sdk.RequestPermissionResponse {
	for _, kind := range kinds {
		for _, option := range options {
			if option.Kind == kind {
				return sdk.RequestPermissionResponse{Outcome: sdk.NewRequestPermissionOutcomeSelected(option.OptionId)}
			}
		}
	}
	return sdk.RequestPermissionResponse{Outcome: sdk.NewRequestPermissionOutcomeCancelled()}
}

// permit says why a call must be refused. If it need not be, and changes things, it is journalled first.
func (s *session) permit(req sdk.RequestPermissionRequest) error {
	call := s.record.asked(req.ToolCall)
	changes, err := s.authorize(call, askedServer(req, call))
	if err != nil {
		return err
	}
	allowsOnce := func(option sdk.PermissionOption) bool { return option.Kind == sdk.PermissionOptionKindAllowOnce }
	if !slices.ContainsFunc(req.Options, allowsOnce) {
		return errors.New("it could only be allowed permanently")
	}
	if changes {
		return s.record.journalIntent(call.action())
	}
	return nil
}

// authorize allows the program's own tools what the grant allows ours. server is the MCP server that the program says the tool is from.
func (s *session) authorize(call call, server string) (changes bool, err error) {
	tools := s.job.Tools.List()
	granted := func(name string) bool {
		return slices.ContainsFunc(tools, func(t task.Tool) bool { return t.Name == name })
	}
	if server == serverName || server == "" && slices.ContainsFunc(tools, call.isServed) {
		return false, nil // it is authorized when it arrives
	}
	paths := call.paths()
	switch call.kind {
	case sdk.ToolKindThink:
		return false, nil
	case sdk.ToolKindRead:
		return false, s.checkPaths(paths, "read", granted("read_file"), false)
	case sdk.ToolKindSearch:
		if len(paths) == 0 {
			paths = []string{s.job.Dir}
		}
		return false, s.checkPaths(paths, "search", granted("search_files"), false)
	case sdk.ToolKindEdit:
		return true, s.checkPaths(paths, "write", granted("write_file") || granted("edit_file"), true)
	case sdk.ToolKindDelete, sdk.ToolKindMove:
		return true, s.checkPaths(paths, string(call.kind), granted("delete_file"), true)
	case sdk.ToolKindExecute, sdk.ToolKindFetch:
		return true, errors.New("no grant holds its own shell or the network; the fleet has the granted shell, commands and tools")
	}
	return true, errors.New("the task's grant does not cover this tool")
}

// askedServer returns the MCP server whose tool a permission request is for, if the
// program names it in its vendor's own field, and otherwise "".
func askedServer(req sdk.RequestPermissionRequest, c call) string {
	if string(req.Meta["is_mcp_tool_approval"]) == "true" { // Codex
		return c.inputServer
	}
	return c.geminiServer
}

// framing is what agents put around a server's name and its tool's, as in
// "mcp__fleet__search", "Tool: fleet/search" and "search (fleet MCP Server)".
var framing = lazy.Regexp(`^(?i:mcp|tool|server|[\W_])*` + serverName + `(?i:mcp|tool|server|[\W_])*$`)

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
	return found && framing().MatchString(before+" "+after)
}

func (s *session) checkPaths(paths []string, verb string, granted, write bool) error {
	switch {
	case !granted:
		return fmt.Errorf("the task may not %s files", verb)
	case len(paths) == 0:
		return errors.New("the request names no path")
	}
	for _, path := range paths {
		if !s.job.Allows(s.run, path, write) {
			return fmt.Errorf("the task may not %s %s", verb, task.OneLine(path, 200))
		}
	}
	return nil
}
