package run

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/confine"
	"mcp-agent-proxy/internal/gateway"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/memory"
	"mcp-agent-proxy/internal/pathguard"
	"mcp-agent-proxy/internal/run/record"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/sandbox"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/workspace"
)

// folderTools returns the file and git tools of a folder, its shell, and the config's commands.
func folderTools(cfg *config.Config, f workspace.Folder) []task.Func {
	return slices.Concat(f.ReadTools(), f.WriteTools(), []task.Func{f.ShellTool()}, commandTools(cfg, f))
}

func commandTools(cfg *config.Config, f workspace.Folder) (tools []task.Func) {
	for _, name := range slices.Sorted(maps.Keys(cfg.Commands)) {
		tools = append(tools, f.CommandTool(name, cfg.Commands[name]))
	}
	return tools
}

// standardTools describes the built-in tools that do not depend on the config. All runs share the list.
var standardTools = sync.OnceValue(func() []grant.Tool {
	inner := append(new(memory.Memory).Tools(), task.Func{Tool: delegateDefinition, Kind: grant.Inner}, askUserTool(nil), skillTool(nil, workspace.Folder{}))
	return gateway.Describe(append(folderTools(new(config.Config), workspace.Folder{}), inner...))
})

// accessFor returns what the run s may use of a session's servers.
func accessFor(session *gateway.Session, s *spec.Spec, top bool) *gateway.Access {
	commands := gateway.Describe(commandTools(session.Config(), workspace.Folder{}))
	return session.Access(gateway.Run{
		Rights:    s.Rights,
		BuiltIn:   append(slices.Clip(standardTools()), commands...),
		Workspace: s.Workspace,
		Top:       top,
		Terminal:  s.Terminal,
		MayAsk:    s.MayAsk,
		Servers:   s.Servers,
	})
}

// checkNamedTools finds a pattern of s that matches no tool and, once, a tool that
// it matches and that cannot be granted. The servers must have started.
func checkNamedTools(access *gateway.Access, s *spec.Spec) error {
	if !s.Unchecked {
		return access.CheckExist(s.Named)
	}
	if err := access.CheckGranted(s.Named); err != nil {
		return err
	}
	s.Unchecked = false
	return nil
}

// folder is the run's folder at root, judged by its rights at each moment. It needs the run's history.
// The caller must close its Sandbox.
func (r *activeRun) folder(root string, onRevision bool) workspace.Folder {
	f := r.spec.Folder(r.session.Config(), root)
	f.Rights = r.access
	f.Seen = &seenFiles{journal: r.journal, stamps: record.SumFacts(r.history).Seen}
	if root == r.spec.Workspace { // a worktree's branch is its record
		f.Writes = writeLog{log: r.changeLog(), ctx: r.lease.ctx}
	}
	f.Sandbox = f.Confine(confine.Options{
		Owner:      r.row.Owner,
		OnRevision: onRevision,
		Config:     r.session.Config,
		Rights:     r.access.Rights,
		Sandbox:    sandbox.Find,
		Notify:     func(note string) { r.totals.notes.Add(note) },
	})
	return f
}

// toolbox gives the run the tools of its folder, if it has one, more of its own, and its servers'.
func (r *activeRun) toolbox(ctx context.Context, f workspace.Folder, more ...task.Func) (*gateway.Toolbox, error) {
	return r.toolboxAs(ctx, r.asker.subject(), f, more...)
}

// toolboxAs is toolbox for calls whose questions begin with subject.
func (r *activeRun) toolboxAs(ctx context.Context, subject string, f workspace.Folder, more ...task.Func) (*gateway.Toolbox, error) {
	var tools []task.Func
	if f.Root != "" {
		usable, err := r.checkShell(ctx, f)
		if err != nil {
			return nil, err
		}
		tools = slices.DeleteFunc(folderTools(r.session.Config(), f), func(t task.Func) bool { return t.Kind == grant.Shell && !usable })
	}
	options := gateway.ToolboxOptions{
		Task:    r.spec.Script == nil,
		Tools:   slices.Concat(tools, more),
		Guard:   func(cfg *config.Config) pathguard.Guard { return r.spec.Folder(cfg, r.spec.Workspace).Guard() },
		OnCall:  r.totals.countCall,
		Ask:     r.asker.ask,
		Subject: subject,
	}
	options.Runs, options.Owner = r.row.Lineage, r.row.Owner
	if f.Writes != nil { // f is the workspace itself
		options.Watch = r.watchTool
	}
	if r.row.Owner != "" {
		options.TokenTools = func(ctx context.Context) ([]string, error) { return tokenTools(ctx, r.store, r.row.Lineage.Root()) }
	}
	return r.session.Toolbox(r.access, options), nil
}

// checkShell finds out, before any token is spent, whether a shell that is granted can
// be confined. If not, an agent that named it fails, and any other run does without it.
// A script's shell stays, and says why it fails: the script may want it only for its tasks.
func (r *activeRun) checkShell(ctx context.Context, f workspace.Folder) (usable bool, err error) {
	if f.ForScript || !r.access.Rights().Allows(grant.Tool{Name: workspace.ShellName, Kind: grant.Shell}) {
		return true, nil
	}
	err = f.Sandbox.Check(ctx)
	switch {
	case err == nil:
		return true, nil
	case slices.Contains(r.spec.Options.AllowedTools, workspace.ShellName):
		return false, fmt.Errorf("allowed_tools: there is no shell, since %w", err)
	}
	r.totals.notes.Add("there was no shell, since " + err.Error())
	return false, nil
}
