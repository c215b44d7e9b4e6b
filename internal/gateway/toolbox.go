package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/pathguard"
	"mcp-agent-proxy/internal/question"
	"mcp-agent-proxy/internal/redact"
	"mcp-agent-proxy/internal/secrets"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/tracing"
	"mcp-agent-proxy/upstream"
)

// toolTimeout bounds a run's call to a tool that has no limit of its own.
const toolTimeout = 5 * time.Minute

// ErrUnknownOutcome means that a call may have reached its server, but no usable answer came back.
var ErrUnknownOutcome = upstream.ErrUnknownOutcome

// ToolboxOptions are a run's part in its calls.
type ToolboxOptions struct {
	// Task is set for an agent. Of each server that it may change, it gets an instance that no other task has meanwhile.
	Task bool
	// Tools are the built-in tools that the run has. Each must be among its Run's BuiltIn.
	Tools []task.Func
	// Guard returns the rules for the paths in a call to a server, under a config.
	Guard func(*config.Config) pathguard.Guard
	// TokenTools, if set, returns the allowedTools that the run's token has now, or nil for all.
	// The config here may not know the token, as a worker's need not.
	TokenTools func(context.Context) ([]string, error)
	// Ask puts a question to a person, in which Subject names the run.
	Ask     question.Asker
	Subject string
	// Watch, if set, is called before a command, the shell or a server's tool that may change files, and done after it.
	Watch func(ctx context.Context, t grant.Tool, server string) (done func())
	// OnCall is told of each call that was dispatched. One that its context cut short has not failed.
	OnCall func(tool string, failed bool)
	// For the record of its calls: the ids from the top-level run down to this one, and the name of its token.
	Runs  []string
	Owner string
}

// A Toolbox is the tools of one run: the built-in ones, and its session's servers'.
type Toolbox struct {
	access   *Access
	options  ToolboxOptions
	servers  *upstream.Holder
	release  func()
	breakers *breakers
	vault    *secrets.Vault
	onCall   func(Record)
}

// Toolbox returns the tools of the run that access, which is from this session, describes. The caller must Close it.
func (s *Session) Toolbox(access *Access, o ToolboxOptions) *Toolbox {
	b := &Toolbox{access: access, options: o, breakers: s.breakers, vault: s.vaults.of(access.run.Workspace), onCall: s.onCall}
	b.servers, b.release = s.servers.ForTask(func(server string) bool { return o.Task && b.mayChange(server) })
	return b
}

// Close gives up the instances that a task has to itself.
func (b *Toolbox) Close() { b.release() }

// mayChange reports whether the run is granted a tool of a server that is not read-only.
func (b *Toolbox) mayChange(server string) bool {
	p := b.access.policy()
	return slices.ContainsFunc(b.servers.Current().Tools, func(served upstream.Tool) bool {
		return served.Server == server && !served.ReadOnly && p.allows(p.serverTool(served))
	})
}

// Describe returns what a Run's BuiltIn says of each tool.
func Describe(tools []task.Func) []grant.Tool {
	described := make([]grant.Tool, len(tools))
	for i, f := range tools {
		described[i] = describe(f)
	}
	return described
}

func describe(f task.Func) grant.Tool {
	return grant.Tool{Name: f.Name, Kind: f.Kind, ReadOnly: f.ReadOnly, Read: f.Kind == grant.Reader}
}

// List returns the tools that the run may call now: the built-in ones, and then the servers'.
func (b *Toolbox) List() (tools []task.Tool) {
	p := b.access.policy()
	for _, f := range b.options.Tools {
		if p.rights.Allows(describe(f)) {
			tools = append(tools, f.Tool)
		}
	}
	for _, served := range b.servers.Current().Tools {
		if t := p.serverTool(served); p.allows(t) {
			tools = append(tools, task.Tool{
				Name:        t.Name,
				Description: served.Description,
				InputSchema: served.InputSchema,
				Server:      served.Server,
				ReadOnly:    served.ReadOnly,
			})
		}
	}
	return tools
}

// Check says why the run may not call a tool, or else whether the tool changes nothing.
func (b *Toolbox) Check(name string) (readOnly bool, err error) {
	p := b.access.policy()
	t, err := b.resolve(p, name)
	if err != nil {
		return false, b.Masker().Error(err) // it may quote why a server is down
	}
	return t.ReadOnly, p.authorize(t)
}

// CheckSchema returns "" if args suit a built-in tool, and otherwise what to tell the caller. A server checks its own.
func (b *Toolbox) CheckSchema(name string, args json.RawMessage) (problem string) {
	if f, ok := b.builtIn(name); ok {
		return f.Check(args)
	}
	return ""
}

// Call calls a tool, if the run may. key names the call within the run, for a Resumable tool.
// The secrets in its result or error are masked.
//
// An error that matches ErrUnknownOutcome, or that comes after ctx has ended,
// may have left a change behind. Any other has not.
func (b *Toolbox) Call(ctx context.Context, key, name string, args json.RawMessage) (task.ToolResult, error) {
	c := &runCall{box: b, policy: b.access.policy(), name: name, args: args}
	ctx, span := tracing.ExecuteTool(ctx, name)
	r := perform(task.WithCallKey(ctx, key), name, c)
	span.EndCall(r.Failed, r.Err)
	if !r.Refused {
		b.options.OnCall(name, r.Failed && !r.Cancelled)
	}
	masker, forRecord := b.maskersAfter(name)
	b.record(r, args, forRecord)
	return secrets.MaskResult(masker, r.Decoded), masker.Error(r.Err)
}

// Refused records a call that the run's own checks stopped before it came to Call.
func (b *Toolbox) Refused(name string, args json.RawMessage, why string) {
	r := Record{Tool: name, Refused: true, Failed: true, Began: time.Now(), Err: errors.New(why)}
	if served, ok := b.servers.Current().Tool(name); ok {
		r.Server = served.Server
	}
	b.record(r, args, fixed(b.Masker()))
}

func (b *Toolbox) record(r Record, args json.RawMessage, masker func() *redact.Masker) {
	r.Client = Client{Token: b.options.Owner, Name: "run"}
	r.Runs = b.options.Runs
	r.Config = b.access.config.Load()
	r.Masker = masker
	r.Arguments = args
	b.onCall(r)
}

func (b *Toolbox) builtIn(name string) (task.Func, bool) {
	i := slices.IndexFunc(b.options.Tools, func(f task.Func) bool { return f.Name == name })
	if i < 0 {
		return task.Func{}, false
	}
	return b.options.Tools[i], true
}

func (b *Toolbox) resolve(p *policy, name string) (tool, error) {
	if f, ok := b.builtIn(name); ok {
		return tool{Tool: describe(f)}, nil
	}
	catalog := b.servers.Current()
	lacked, isBuiltIn := p.builtIn(name)
	if !isBuiltIn {
		if t, ok := p.findServed(catalog, name); ok {
			return t, nil
		}
	} else if p.run.Workspace == "" && lacked.Kind != grant.Inner {
		return tool{}, fmt.Errorf("%s: %w", name, ErrNoWorkspace)
	}
	return tool{}, p.errUnknown(name, p.allTools(catalog), b.servers.Status())
}
