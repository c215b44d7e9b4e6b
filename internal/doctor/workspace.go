package doctor

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"mcp-agent-proxy/internal/paths"
	"mcp-agent-proxy/internal/proc"
)

func (c *checker) workspace() {
	if dir := c.in.Config.Workspace; dir != "" {
		c.add("workspace", "", OK, dir, "")
		return
	}
	c.add("workspace", "", Warn, "there is none here, in or above the home directory, so agents get no file tools",
		"run this in a project's folder, or pass --workspace")
}

func (c *checker) git(ctx context.Context) {
	dir := c.in.Config.Workspace
	env := proc.Environ(c.in.Config.Environ, false, nil, nil)
	program, err := proc.LookPath("git", "", env)
	if err != nil {
		c.add("git", "", Warn, "git is not on the PATH, so agents get no git tools or worktrees", "install git 2.38 or newer")
		return
	}
	git := func(args ...string) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Dir = dir
		cmd.Env = env
		cmd.WaitDelay = time.Second
		out, err := cmd.CombinedOutput()
		return strings.TrimSpace(string(out)), err
	}
	version, _ := git("version") // a failure gives no numbers
	if !canMergeWorktrees(version) {
		c.add("git", "", Warn, "this git cannot merge worktrees: "+version, "install git 2.38 or newer")
		return
	}
	if dir == "" {
		c.add("git", "", OK, version, "")
		return
	}
	out, err := git("rev-parse", "--show-toplevel")
	switch {
	case err == nil:
		c.add("git", "", OK, version+", repository "+out, "")
	case paths.Repository(dir) != "":
		c.add("git", "", Warn, out, "make `git status` work in the workspace")
	default:
		c.add("git", "", Warn, "the workspace is in no repository, so agents get no git tools or worktrees", "if you want those, run `git init` there")
	}
}

// canMergeWorktrees reads the output of `git version`.
func canMergeWorktrees(version string) bool {
	var major, minor int
	if _, err := fmt.Sscanf(version, "git version %d.%d", &major, &minor); err != nil {
		return false
	}
	return major > 2 || major == 2 && minor >= 38
}
