package run

import (
	"context"

	"mcp-agent-proxy/internal/gateway"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/workspace"
)

// agentResources are an agent's files, project assets, memory and tools. Their owner must close them.
type agentResources struct {
	project      *project
	closeLibrary func()
	memory       *agentMemory     // nil for an agent without memory
	tools        *gateway.Toolbox // nil before addTools
}

// newAgentResources is for an agent whose files are at root.
func newAgentResources(r *activeRun, root string) *agentResources {
	own := &agentResources{project: &project{files: r.folder(root, r.spec.OnRevision()), notes: &r.totals.notes}}
	own.project.library, own.closeLibrary = r.spec.OpenAssets(r.session.Config())
	if r.spec.AgentID != "" {
		own.memory = newAgentMemory(r)
	}
	return own
}

func (own *agentResources) files() *workspace.Folder { return &own.project.files }

// addTools fails if the agent cannot work as it was asked to.
func (own *agentResources) addTools(ctx context.Context, r *activeRun) (err error) {
	s := r.spec
	if s.Options.Cwd != "" {
		if err := own.files().CheckCwd(); err != nil {
			return err
		}
	}
	var more []task.Func
	if *s.Options.MaxDepth > 0 && !s.External {
		more = append(more, delegateTool(r))
	}
	more = append(more, askUserTool(r.asker))
	if own.memory != nil {
		more = append(more, own.memory.tools()...)
	}
	if !s.External { // it finds its own
		more = append(more, own.project.findSkills()...)
	}
	if own.tools, err = r.toolbox(ctx, *own.files(), more...); err != nil {
		return err
	}
	own.project.tools = own.tools
	return nil
}

func (own *agentResources) close() {
	defer own.files().Sandbox.Close()
	defer own.closeLibrary()
	if own.tools != nil {
		own.tools.Close()
	}
}
