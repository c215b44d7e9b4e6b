package tools

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/confine"
	"mcp-agent-proxy/internal/gateway"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/workflow"
)

// maxDescription is below the length at which Claude Code cuts one.
const maxDescription = 2000

const agentDescription = "Hand a task to a sub-agent that works through this proxy's tools and the project's files, and returns only its answer. " +
	"Use it for research or edits that would fill your own context. It can only read, unless you pass write_roots (to edit) or allowed_tools (to build and test). " +
	"If the status is running, call get_run. resume carries on a stopped run; with a prompt, it steers a live agent or continues a finished one."

const (
	getDescription    = "Wait for a run and get its result. Without run_id, list the recent runs."
	cancelDescription = "Stop a run. Its finished work is kept, and it can be resumed."
	statusDescription = "Show each MCP server's state, restarts and last error, and the counters of runs. Use it when a tool is missing or fails."
)

// A tool is a definition with the function that carries it out.
type tool struct {
	*mcp.Tool
	handle handle
}

// define returns the tools that cfg calls for. Every model request of an editor pays
// for their definitions, so these are short: the five built-in ones stay under 8 KB together.
func define(cfg *config.Config) []tool {
	// A run spends money and talks to a model's provider, so none is read-only.
	starts := &mcp.ToolAnnotations{DestructiveHint: new(runsMayChange(cfg)), OpenWorldHint: new(true)}
	reads := &mcp.ToolAnnotations{ReadOnlyHint: true, IdempotentHint: true, DestructiveHint: new(false), OpenWorldHint: new(false)}
	stops := &mcp.ToolAnnotations{IdempotentHint: true, DestructiveHint: new(false), OpenWorldHint: new(false)}

	tools, roots := grantParams(cfg)
	var all []tool
	add := func(kind grant.Kind, do handle, t mcp.Tool) {
		t.Meta = mcp.Meta{gateway.KindKey: kind}
		t.Description = task.Clip(t.Description, maxDescription)
		all = append(all, tool{&t, do})
	}
	if cfg.Broken != "" { // an editor may show its model no instructions, but it shows the tools
		add(grant.Monitor, (*call).fleetStatus, mcp.Tool{Name: fleetStatus, Description: gateway.BrokenNotice(cfg), InputSchema: statusSchema, Annotations: reads})
		return all
	}
	add(grant.Starter, (*call).runAgent, mcp.Tool{Name: runAgent, Description: agentDescription, InputSchema: agentSchema(tools, roots), Annotations: starts})
	add(grant.Starter, (*call).runWorkflow, mcp.Tool{Name: runWorkflow, Description: workflow.Description, InputSchema: workflowSchema(tools, roots), Annotations: starts})
	add(grant.Follower, (*call).getRun, mcp.Tool{Name: getRun, Description: getDescription, InputSchema: getSchema(), Annotations: reads})
	add(grant.Follower, (*call).cancelRun, mcp.Tool{Name: cancelRun, Description: cancelDescription, InputSchema: cancelSchema(), Annotations: stops})
	add(grant.Monitor, (*call).fleetStatus, mcp.Tool{Name: fleetStatus, Description: statusDescription, InputSchema: statusSchema, Annotations: reads})

	for name, profile := range cfg.Agents {
		about := cmp.Or(profile.Description, "Hand a task to the agent "+name+".")
		if profile.ACP != nil { // first, so that no clip takes it
			about = strings.TrimSpace(confine.ExternalCaveat(context.Background()) + " " + about)
		}
		add(grant.Starter, (*call).runAgent, mcp.Tool{Name: agentPrefix + name, Description: about, InputSchema: profileSchema(tools, roots), Annotations: starts})
	}
	for name := range cfg.Workflows {
		saved := readSaved(cfg, name)
		schema := saved.toolSchema()
		if runsMayChange(cfg) || cfg.Runs.MayAsk() {
			schema = withParams(schema, tools, roots)
		}
		about := cmp.Or(saved.Description, "Run the saved workflow "+name+".")
		add(grant.Starter, (*call).runSaved, mcp.Tool{Name: workflowPrefix + name, Description: about, InputSchema: schema, Annotations: starts})
	}
	return all
}

// runsMayChange reports whether the config lets a client's run do more than read, with nobody asked.
func runsMayChange(cfg *config.Config) bool {
	return len(cfg.Runs.WriteRoots) > 0 ||
		slices.ContainsFunc(cfg.Runs.AllowedTools, func(pattern string) bool { return pattern != grant.Read }) ||
		slices.ContainsFunc(slices.Collect(maps.Values(cfg.Agents)), func(p config.Profile) bool { return p.ACP != nil })
}
