package doctor

import (
	"context"
	"slices"

	"mcp-agent-proxy/internal/paths"
	"mcp-agent-proxy/internal/sandbox"
)

func (c *checker) sandbox(ctx context.Context) {
	box, err := sandbox.Find(ctx)
	switch {
	case err != nil && c.needsSandbox():
		c.addProblem("sandbox", "", Fail, "the config asks for a sandbox, but "+err.Error(), "")
	case err != nil:
		c.addProblem("sandbox", "", Warn, "agents get no shell, and external agents are not confined, since "+err.Error(), "")
	case box.Nests():
		c.add("sandbox", "", OK, box.Name()+" passed its probe", "")
	default:
		c.add("sandbox", "", Warn, box.Name()+" passed its probe, but a shell that may write the whole checkout needs a worktree, and tests cannot open local ports",
			"for more, install bubblewrap and allow it user namespaces")
	}
	settings := c.in.Config.Sandbox
	for _, path := range slices.Concat(settings.ReadPaths, settings.WritePaths) {
		if !paths.Exists(path) {
			c.add("sandbox", "", Warn, path+" does not exist, so it is not granted", `create it, or correct it under "sandbox"`)
		}
	}
}

func (c *checker) needsSandbox() bool {
	cfg := c.in.Config
	for _, command := range cfg.Commands {
		if command.Sandbox {
			return true
		}
	}
	for _, server := range cfg.Servers {
		if server.Sandbox && !server.Disabled {
			return true
		}
	}
	return slices.Contains(cfg.Runs.AllowedTools, "shell")
}
