package run

import (
	"context"

	"mcp-agent-proxy/internal/gateway"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/workspace"
)

// A kit is what an agent works with. Its owner must close it.
type kit struct {
	project      *project
	closeLibrary func()
	memory       *agentMemory     // nil for an agent without memory
	tools        *gateway.Toolbox // nil before addTools
}

// newKit is for an agent whose files are at root.
func newKit(r *activeRun, root string) *kit {
	k := &kit{project: &project{files: r.folder(root, r.spec.OnRevision()), notes: &r.totals.notes}}
	k.project.library, k.closeLibrary = r.spec.OpenAssets(r.session.Config())
	if r.spec.AgentID != "" {
		k.memory = newAgentMemory(r)
	}
	return k
}

func (k *kit) files() *workspace.Folder { return &k.project.files }

// addTools fails if the agent cannot work as it was asked to.
func (k *kit) addTools(ctx context.Context, r *activeRun) (err error) {
	s := r.spec
	if s.Options.Cwd != "" {
		if err := k.files().CheckCwd(); err != nil {
			return err
		}
	}
	var more []task.Func
	if *s.Options.MaxDepth > 0 && !s.External {
		more = append(more, delegateTool(r))
	}
	more = append(more, askUserTool(r.asker))
	if k.memory != nil {
		more = append(more, k.memory.tools()...)
	}
	if !s.External { // it finds its own
		more = append(more, k.project.findSkills()...)
	}
	k.tools, err = r.toolbox(ctx, *k.files(), more...)
	k.project.tools = k.tools
	return err
}

// briefing returns what gives the agent its memory of the task, or nil.
func (k *kit) briefing() func(context.Context) (string, error) {
	if k.memory == nil {
		return nil
	}
	return k.memory.briefing
}

func (k *kit) close() {
	if k.tools != nil {
		k.tools.Close()
	}
	k.closeLibrary()
	k.files().Sandbox.Close()
}
