package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/entry"
	"mcp-agent-proxy/internal/paths"
	"mcp-agent-proxy/internal/proc"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/upstream"
)

func (c *checker) servers() {
	if len(c.in.Servers) == 0 {
		c.add("server", "", Warn, "none is configured", "add one under \"mcpServers\", or run `mcp-agent-proxy install CLIENT --adopt`")
	}
	for _, status := range c.in.Servers {
		c.server(status, c.in.Config.Servers[status.Name])
		for _, warning := range status.Warnings {
			c.add("server", status.Name, Warn, warning, "tell the server's author; its other tools work")
		}
	}
}

func (c *checker) server(status upstream.Status, spec config.Server) {
	name := status.Name
	fail := func(detail, next string) { c.add("server", name, Fail, detail, next) }
	switch {
	case spec.Disabled:
		c.add("server", name, OK, "disabled", "")
	case spec.Problem != "":
		c.addProblem("server", name, Fail, spec.Problem, "correct its entry")
	case status.State == upstream.Ready:
		c.add("server", name, OK, "ready, with "+task.Count(status.Tools, "tool"), "")
	case status.State == upstream.NeedsLogin && spec.OAuth != nil && spec.OAuth.Grant == entry.ClientCredentials:
		fail(status.LastError, `correct its "oauth", or the client's rights`)
	case status.State == upstream.NeedsLogin && spec.HeadersHelper != "" && !spec.HasAuthorization():
		fail(status.LastError, `see that its "headersHelper" prints a valid token`)
	case status.State == upstream.NeedsLogin && spec.HasAuthorization():
		fail("it refuses the credentials in its entry", `renew the token under its "headers"`)
	case status.State == upstream.NeedsLogin && len(spec.Headers) > 0 && spec.OAuth == nil:
		fail("it refuses a key in its entry, or needs a login", "renew the key under its \"headers\", or run `mcp-agent-proxy login "+proc.ShellLine(name)+"`")
	case status.State == upstream.NeedsLogin:
		fail("it needs a login", "run `mcp-agent-proxy login "+proc.ShellLine(name)+"`, or put its token under \"headers\"")
	case spec.Cwd != "" && !paths.IsFolder(spec.Cwd):
		fail("its folder "+spec.Cwd+" is not there", `create it, or correct its "cwd"`)
	case spec.Type == config.Stdio && errors.Is(c.lookPath(spec.Command, spec.Cwd, spec.Env), exec.ErrNotFound):
		fail(missing(spec.Command))
	case status.Next != "":
		fail(strings.Replace(status.LastError, "; "+status.Next, "", 1), status.Next)
	case spec.Type != config.Stdio:
		fail(status.LastError, "see the server's own log, or ask its operator what that answer means")
	default:
		fail(status.LastError, `run its command by hand to see why; if it needs one of your variables, name that under its "env" or "inheritEnv"`)
	}
}

func (c *checker) lookPath(command, dir string, env map[string]string) error {
	_, err := proc.LookPath(command, dir, proc.Environ(c.in.Config.Environ, false, nil, env))
	return err
}

// launchers names what brings the programs that most servers start with.
var launchers = map[string]string{"npx": "Node.js", "node": "Node.js", "uvx": "uv", "python": "Python", "docker": "Docker", "bunx": "Bun"}

func missing(command string) (detail, next string) {
	if filepath.Base(command) != command {
		return command + " is not there, or is not executable", "correct the path, or make the file executable"
	}
	return fmt.Sprintf("the command %q is not on the PATH", command), "install " + cmp.Or(launchers[command], "it") + ", or give the command's full path"
}

// programs checks what runs may start: external agents, named commands and the worktree's setup.
func (c *checker) programs() {
	cfg := c.in.Config
	check := func(kind, name, command, problem string, env map[string]string) {
		switch {
		case problem != "":
			c.addProblem(kind, name, Fail, problem, "correct its entry")
		case c.lookPath(command, cfg.Workspace, env) == nil:
			c.add(kind, name, OK, "runs "+command, "")
		case filepath.Base(command) != command && !filepath.IsAbs(command):
			c.add(kind, name, Warn, command+" is not in this workspace", `if it is for one project, move it under "projects"`)
		default:
			detail, next := missing(command)
			c.add(kind, name, Fail, detail, next)
		}
	}
	for _, name := range sortedKeys(cfg.Agents) {
		if p := cfg.Agents[name].ACP; p != nil {
			check("agent", name, p.Command, p.Problem, p.Env)
		}
	}
	for _, name := range sortedKeys(cfg.Commands) {
		command := cfg.Commands[name]
		check("command", name, command.Run[0], command.Problem, command.Env)
	}
	if len(cfg.WorktreeSetup) > 0 {
		check("command", "worktreeSetup", cfg.WorktreeSetup[0], "", nil)
	}
}
