package doctor

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"mcp-agent-proxy/internal/proc"
)

// The checks of this file concern what agents and workflows need.

const patience = 10 * time.Second

func (e *exam) models() {
	cfg := e.Config
	switch {
	case cfg.Model != "":
	case cfg.Agents[cfg.DefaultProfile].ACP != nil || cfg.Agents[cfg.DefaultProfile].Options.Model != "":
		e.add("model", "", OK, "tasks go to the profile "+cfg.DefaultProfile, "")
	default:
		e.add("model", "", Warn, "none is set, so an agent runs only if its call names one", `to turn agents on, set "model" to PROVIDER/NAME`)
	}
	models := []string{cfg.Model, cfg.FastModel}
	for _, name := range sortedKeys(cfg.Agents) {
		if profile := cfg.Agents[name]; profile.ACP == nil {
			models = append(models, profile.Options.Model)
		}
	}
	for i, model := range models {
		name, _, _ := strings.Cut(model, "/")
		switch p := cfg.Providers[name]; {
		case model == "" || slices.Contains(models[:i], model):
		case p.Problem != "":
			e.addProblem("model", model, Fail, p.Problem, "correct providers."+name)
		case p.NeedsKey && p.APIKey == "":
			e.add("model", model, Fail, "its key is not set", "set "+p.KeySetting+` in the environment, or in the config's "envFile"`)
		default:
			e.add("model", model, OK, "set up for "+p.BaseURL+" (not called)", "")
		}
	}
}

func (e *exam) store(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cfg := e.Config
	kind, next := "SQLite in "+cfg.StateDir, "make that folder writable, or name another with --state-dir"
	if cfg.Store != "" {
		kind, next = "PostgreSQL", `start the database, or correct "store"`
	}
	if err := e.PingStore(ctx); err != nil {
		e.add("store", "", Fail, kind+": "+err.Error(), next)
	} else {
		e.add("store", "", OK, kind, "")
	}
}

func (e *exam) temporal(ctx context.Context) {
	if e.PingTemporal == nil {
		return
	}
	switch hasWorker, err := e.PingTemporal(ctx); {
	case err != nil:
		e.add("temporal", "", Fail, err.Error(), "until then, no run can start")
	case !hasWorker:
		e.add("temporal", "", Warn, e.Config.Temporal.Address+" answers, but no worker serves the queue "+e.Config.Temporal.TaskQueue,
			"start one with `mcp-agent-proxy worker`; runs wait until then")
	default:
		e.add("temporal", "", OK, e.Config.Temporal.Address+" answers", "")
	}
}

func (e *exam) workspace(ctx context.Context) {
	dir := e.Config.Workspace
	if dir == "" {
		e.add("workspace", "", Warn, "there is none here, in or above the home directory, so agents get no file tools", "run this in a project's folder, or pass --workspace")
	} else {
		e.add("workspace", "", OK, dir, "")
	}

	env := proc.Environ(e.Config.Environ, false, nil, map[string]string{"LC_ALL": "C"})
	program, err := proc.LookPath("git", "", env)
	if err != nil {
		e.add("git", "", Warn, "git is not on the PATH, so agents get no git tools or worktrees", "install git 2.38 or newer")
		return
	}
	git := func(args ...string) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Dir, cmd.Env, cmd.WaitDelay = dir, env, time.Second
		out, err := cmd.CombinedOutput()
		return strings.TrimSpace(string(out)), err
	}
	version, _ := git("version") // a failure gives no numbers
	var major, minor int
	if _, err := fmt.Sscanf(version, "git version %d.%d", &major, &minor); err != nil || major*1000+minor < 2038 {
		e.add("git", "", Warn, "this git cannot merge worktrees: "+version, "install git 2.38 or newer")
		return
	}
	if dir == "" {
		e.add("git", "", OK, version, "")
		return
	}
	switch out, err := git("rev-parse", "--show-toplevel"); {
	case err == nil:
		e.add("git", "", OK, version+", repository "+out, "")
	case strings.Contains(out, "not a git repository"):
		e.add("git", "", Warn, "the workspace is in no repository, so agents get no git tools or worktrees", "if you want those, run `git init` there")
	default:
		e.add("git", "", Warn, out, "make `git status` work in the workspace")
	}
}
