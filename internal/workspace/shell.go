package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"mcp-agent-proxy/internal/confine"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/proc"
	"mcp-agent-proxy/internal/task"
)

// ShellName is the name of the tool that runs a command line in a sandbox.
const ShellName = "shell"

const maxShellTimeout = time.Hour

const shellDescription = "Run a bash command line in the task's folder, in a sandbox: by default without network, and writing only in your write scope and $TMPDIR. " +
	"Git can read, but not commit. Each call is a new shell, and its background processes end with it."

type shellArgs struct {
	Command     string  `json:"command"`
	TimeoutSecs float64 `json:"timeout_secs,omitempty" jsonschema:"Default 600, at most 3600."`
}

// Confine returns what runs the folder's programs in a sandbox. It fills in the paths of o.
func (f Folder) Confine(o confine.Options) *confine.Task {
	if f.Root == "" {
		return confine.New(o) // without a workspace, no tool uses it
	}
	o.Root = realPath(f.Root)
	o.Original = realPath(cmp.Or(f.Original, f.Root))
	o.Protected = append(f.ownFiles(o.Root), f.Protected...)
	return confine.New(o)
}

// ShellTool returns the tool shell, which needs the folder's Sandbox. A command
// that fails or runs out of time gives an error result that holds its output.
func (f Folder) ShellTool() task.Func {
	shell := tool(&f, ShellName, shellDescription, runShell)
	shell.Kind = grant.Shell
	return shell
}

func runShell(ctx context.Context, v *view, a shellArgs) (task.ToolResult, error) {
	switch {
	case strings.TrimSpace(a.Command) == "":
		return task.ToolResult{}, errors.New("command is empty")
	case strings.ContainsRune(a.Command, 0):
		return task.ToolResult{}, errors.New("a command cannot hold a NUL character")
	case len(a.Command) > maxCommandBytes:
		return task.ToolResult{}, fmt.Errorf("the command is longer than %d bytes; put its text in a file", maxCommandBytes)
	case a.TimeoutSecs < 0:
		return task.ToolResult{}, errors.New("timeout_secs must be positive")
	}
	timeout := time.Duration(min(a.TimeoutSecs, maxShellTimeout.Seconds()) * float64(time.Second))
	program, err := proc.LookPath("bash", "", v.folder.Environ)
	if err != nil {
		program = "/bin/sh"
	}
	return v.run(ctx, execution{
		program:        confine.Program{Command: program, Args: []string{"-c", a.Command}},
		confined:       true,
		timeout:        cmp.Or(timeout, defaultTimeout),
		timeoutSetting: "timeout_secs",
		name:           "the shell",
		clipAdvice:     "the middle of the output was not kept; to see it, send the output to a file in $TMPDIR, which lasts for the task, and search that",
	})
}

// maxCommandBytes is below what Linux takes in one argument.
const maxCommandBytes = 120_000
