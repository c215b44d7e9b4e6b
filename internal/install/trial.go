package install

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"sync"

	"golang.org/x/sync/errgroup"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/paths"
	"mcp-agent-proxy/internal/proc"
)

const parallelTrials = 8

// trials starts each server once, however often a command is planned.
type trials struct {
	// scratch stands in for a workspace where there is none.
	scratch string

	mu   sync.Mutex
	done map[string]Trial
}

// run tries the candidates that may still move, and says of each that fails why it is left.
func (t *trials) run(ctx context.Context, opts Options, stateDir string, candidates []*candidate) {
	var group errgroup.Group
	group.SetLimit(parallelTrials)
	for _, c := range candidates {
		if c.whyLeft != "" || c.isDisabled() {
			continue
		}
		group.Go(func() error {
			c.trial = t.try(ctx, opts, stateDir, *c.cfg)
			c.whyLeft = c.trialFailure()
			return nil
		})
	}
	_ = group.Wait() // no trial returns an error
}

// try starts the only server of cfg. A dry run leaves the state directory alone if it can.
func (t *trials) try(ctx context.Context, opts Options, stateDir string, cfg config.Config) Trial {
	for _, server := range cfg.Servers {
		if opts.DryRun && (!paths.Exists(stateDir) || server.URL == "") { // only a remote server's login needs the real one
			cfg.StateDir = filepath.Join(t.scratch, ".state")
		}
	}
	return t.once(&cfg, func() Trial { return opts.Try(ctx, &cfg) })
}

// once returns the result of an earlier trial of the same server, or else of try.
func (t *trials) once(cfg *config.Config, try func() Trial) Trial {
	key, _ := json.Marshal(cfg.Servers) // plain data always encodes
	t.mu.Lock()
	trial, known := t.done[string(key)]
	t.mu.Unlock()
	if known {
		return trial
	}
	trial = try()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.done[string(key)] = trial
	return trial
}

// trialFailure says why the trial keeps c in its editor, with the next step, or returns "".
func (c *candidate) trialFailure() string {
	switch {
	case c.trial.NeedsLogin && !c.cfg.Servers[c.server.Name].HasAuthorization():
		login := proc.ShellLine("mcp-agent-proxy", "login", c.server.Name, "--import", c.from.path)
		return fmt.Sprintf("it needs a login, and the editor keeps its own; to move it, run `%s` and adopt again", login)
	case c.trial.Exited:
		return c.trial.Fault + "\nIf it needs a variable of your shell, name that under its \"env\" in the editor, and adopt again."
	}
	return c.trial.Fault
}
