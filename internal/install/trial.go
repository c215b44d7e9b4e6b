package install

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sync/errgroup"

	"mcp-agent-proxy/internal/proc"
)

// trials starts each server once, however often a command is planned.
type trials struct {
	// scratch stands in for a workspace where there is none.
	scratch string

	mu   sync.Mutex
	done map[string]Trial
}

func (t *trials) run(ctx context.Context, j *job, candidates []*candidate) {
	_, noState := os.Stat(j.places.StateDir)
	var group errgroup.Group
	group.SetLimit(8)
	for _, c := range candidates {
		if c.stays != "" || c.Entry.Disabled {
			continue
		}
		cfg := *c.cfg
		if j.DryRun && (noState != nil || c.Entry.URL == "") { // only a remote server's login needs the real one
			cfg.StateDir = filepath.Join(t.scratch, ".state")
		}
		group.Go(func() error {
			key, _ := json.Marshal(cfg.Servers) // plain data always encodes
			t.mu.Lock()
			trial, known := t.done[string(key)]
			t.mu.Unlock()
			if !known {
				trial = j.Adopt(ctx, &cfg)
				t.mu.Lock()
				t.done[string(key)] = trial
				t.mu.Unlock()
			}
			if c.trial, c.stays = trial, trial.Fault; trial.NeedsLogin {
				c.stays = fmt.Sprintf("it needs a login, and the editor keeps its own; to move it, run `%s` and adopt again",
					proc.ShellLine("mcp-agent-proxy", "login", c.Name, "--import", c.from.path))
			} else if trial.Exited {
				c.stays += "\nIf it needs a variable of your shell, name that under its \"env\" in the editor, and adopt again."
			}
			return nil
		})
	}
	_ = group.Wait() // no trial returns an error
}
