// Package tools is the MCP server of the tools that the proxy itself publishes:
// their definitions, their arguments, and their results as editors need them.
// Who may call them is the gateway's decision, by the kind that each declares.
//
// A result has the same content as text and as structured data, since clients
// show a model only one of the two. One that is too long for an editor is cut
// into pages, and nothing is lost. A mistake is a tool error that says what to do.
package tools

import (
	"context"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/gateway"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/mcptask"
	"mcp-agent-proxy/internal/run"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/upstream"
)

// The names of the built-in tools, and the prefixes of those that the config adds.
const (
	runAgent       = "run_agent"
	runWorkflow    = "run_workflow"
	getRun         = "get_run"
	cancelRun      = "cancel_run"
	fleetStatus    = gateway.StatusTool
	agentPrefix    = gateway.ProfilePrefix
	workflowPrefix = gateway.WorkflowPrefix
)

// Names returns the names of all our tools under a config.
func Names(cfg *config.Config) []string {
	names := []string{runAgent, runWorkflow, getRun, cancelRun, fleetStatus}
	for name := range cfg.Agents {
		names = append(names, agentPrefix+name)
	}
	for name := range cfg.Workflows {
		names = append(names, workflowPrefix+name)
	}
	return names
}

// A Set is the proxy's own tools. It is a gateway.OwnServer.
type Set struct {
	Engine *run.Engine
	// BrokenEdit says why the config's latest edit was not applied, or returns "". It may be nil.
	BrokenEdit func() string
	// CommandFlags make a command in the user's terminal find the same config and store as this process.
	CommandFlags []string
}

// commandFlags hides this machine's paths from a token's client.
func (s *Set) commandFlags(who grant.Caller) []string {
	if !who.IsUser() {
		return nil
	}
	return s.CommandFlags
}

// NewServer returns an MCP server with the tools that cfg calls for.
func (s *Set) NewServer(cfg *config.Config) *mcp.Server {
	all := define(cfg)
	server := mcp.NewServer(&mcp.Implementation{Name: upstream.Name}, &mcp.ServerOptions{PageSize: len(all)})
	for _, t := range all {
		server.AddTool(t.Tool, s.handler(cfg, t.handle))
	}
	return server
}

// A call is one request to one of our tools.
type call struct {
	engine       *run.Engine
	brokenEdit   func() string
	commandFlags []string
	cfg          *config.Config
	session      *gateway.Session
	who          grant.Caller
	name         string
	args         arguments
	arrived      time.Time
	progress     func(message string) // nil unless the client wants any
	peer         upstream.Caller
	parked       wait.Pauses // while a modern client shows a question, and so waits for no reply
	onLost       func(func())
	task         *mcptask.Task // nil unless the client takes a task for an answer
}

// A handle carries out a call to one tool. Its error goes to the model.
type handle func(*call, context.Context) (reply, error)

func (s *Set) handler(cfg *config.Config, do handle) mcp.ToolHandler {
	return func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		from := gateway.OriginOf(ctx)
		c := &call{
			engine:       s.Engine,
			brokenEdit:   s.BrokenEdit,
			commandFlags: s.commandFlags(from.Session.Caller()),
			cfg:          cfg,
			session:      from.Session,
			peer:         from.Peer,
			onLost:       from.OnLost,
			task:         from.Task,
			who:          from.Session.Caller(),
			name:         req.Params.Name,
			arrived:      time.Now(),
			progress:     progressReporter(ctx, req),
		}
		var answer reply
		err := c.args.read(req.Params.Arguments)
		if err == nil {
			answer, err = do(c, ctx)
		}
		if err != nil {
			answer = failure(cfg.Redact(err.Error()))
		}
		return answer.result(), nil
	}
}

func progressReporter(ctx context.Context, req *mcp.CallToolRequest) func(message string) {
	token := req.Params.GetProgressToken()
	if token == nil {
		return nil
	}
	var mu sync.Mutex // progress must rise in the order in which it is sent
	var count float64
	return func(message string) {
		mu.Lock()
		defer mu.Unlock()
		count++
		// It fails only once the call has ended.
		_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: count, Message: message})
	}
}

// A reply is a tool's answer, in both of its forms.
type reply struct {
	text    string
	data    any
	isError bool
}

func (r reply) result() *mcp.CallToolResult {
	return &mcp.CallToolResult{
		Content:           []mcp.Content{&mcp.TextContent{Text: r.text}},
		StructuredContent: task.Encode(r.data),
		IsError:           r.isError,
	}
}

func failure(message string) reply {
	return reply{text: message, isError: true, data: struct {
		Status task.Status `json:"status"`
		Error  string      `json:"error"`
	}{task.Failed, message}}
}

func (c *call) fleetStatus(context.Context) (reply, error) {
	status := struct {
		BrokenEdit string            `json:"broken_edit,omitempty"`
		Servers    []upstream.Status `json:"servers"`
		Metrics    run.Metrics       `json:"metrics"`
	}{Servers: append([]upstream.Status{}, c.session.Status()...), Metrics: c.engine.Metrics()}
	if c.brokenEdit != nil {
		status.BrokenEdit = c.cfg.Redact(c.brokenEdit())
	}
	return reply{text: string(task.Encode(status)), data: status}, c.args.finish()
}
