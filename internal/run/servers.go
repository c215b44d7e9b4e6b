package run

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/upstream"
)

func outage(status upstream.Status) string {
	if status.State == upstream.Disabled && status.LastError == "" {
		return "disabled in the config"
	}
	return fmt.Sprintf("down (%s): %s", status.State, task.Clip(strings.Join(strings.Fields(status.LastError), " "), 400))
}

// maySee reports whether the run's tokens allow any tool with a server's prefix.
func (s *spec) maySee(prefix string) bool {
	return !slices.ContainsFunc(s.Grant.Tokens, func(patterns []string) bool {
		return !grant.Match(patterns, prefix+"__", true) &&
			!slices.ContainsFunc(patterns, func(p string) bool { return strings.HasPrefix(p, prefix+"__") })
	})
}

// checkUp fails if s names a tool of a server that is down, after a moment for a restart to finish.
func (e *Engine) checkUp(ctx context.Context, s *spec) error {
	var named []string
	cfg := e.config.Load()
	for _, t := range e.fleet.Current().Tools {
		if slices.ContainsFunc(s.Named, func(p string) bool { return p != "*" && grant.Match([]string{p}, upstreamOffer(cfg, t).Name, false) }) {
			named = append(named, t.Server)
		}
	}
	for tries := 30; ; tries-- {
		all := e.fleet.Status()
		i := slices.IndexFunc(all, func(status upstream.Status) bool {
			return status.State != upstream.Ready && slices.Contains(named, status.Name)
		})
		if i < 0 {
			return nil
		}
		if tries == 0 || all[i].State == upstream.NeedsLogin {
			return fmt.Errorf("allowed_tools names the server %q, which is %s", all[i].Name, outage(all[i]))
		}
		if !wait.Sleep(ctx, 100*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

// elsewhere reports whether a server here is tied to another workspace than the run's.
func elsewhere(cfg *config.Config, s *spec, name string) bool {
	if s.Workspace == "" || cfg.Workspace == "" || s.Workspace == cfg.Workspace {
		return false
	}
	server := cfg.Servers[name]
	settings := slices.Concat(server.Args, slices.Collect(maps.Values(server.Env)), slices.Collect(maps.Values(server.Headers)), []string{server.URL})
	return server.Command != "" && grant.Within(filepath.ToSlash(cfg.Workspace), filepath.ToSlash(server.Cwd)) ||
		slices.ContainsFunc(settings, func(value string) bool { return strings.Contains(value, cfg.Workspace) })
}

func errElsewhere(cfg *config.Config, s *spec, server string) error {
	return fmt.Errorf("the server %q is withheld, since it works in %s, not in the run's workspace; start the proxy or worker with --workspace %s", server, cfg.Workspace, s.Workspace)
}

// fleetNotes say which servers a run has to do without, and how to grant them.
func (e *Engine) fleetNotes(cfg *config.Config, s *spec, top bool) (notes []string) {
	for _, name := range s.Servers {
		if _, ok := cfg.Servers[name]; !ok && s.maySee(name) {
			notes = append(notes, fmt.Sprintf("a worker lacked the server %q; add it to the workers' config", name))
		}
	}
	withheld, how := map[string]int{}, s.toolsOption()
	if top { // tasks leave tools out on purpose
		for _, t := range e.fleet.Current().Tools {
			if t := upstreamOffer(cfg, t); s.Grant.Judge(t.Tool) == grant.Unlisted {
				withheld[t.server]++
				if !s.Terminal && !grant.Match(cfg.Runs.AllowedTools, t.Name, t.Read) {
					how = "allowed_tools, and in the config's runs.allowedTools"
				}
			}
		}
	}
	var partly []string
	for _, status := range e.fleet.Status() {
		switch server := cfg.Servers[status.Name]; {
		case server.Disabled || !s.maySee(server.Prefix):
		case status.State != upstream.Ready:
			notes = append(notes, fmt.Sprintf("the server %q was %s", status.Name, outage(status)))
		case elsewhere(cfg, s, status.Name):
			notes = append(notes, errElsewhere(cfg, s, status.Name).Error())
		case withheld[status.Name] > 0:
			partly = append(partly, fmt.Sprintf("%s (%d of %d)", status.Name, withheld[status.Name], status.Tools))
		}
	}
	if len(partly) > 0 {
		notes = append(notes, "tools withheld: "+task.Clip(strings.Join(partly, ", "), 400)+"; to grant some, name them in "+how)
	}
	return notes
}

// awaitFleet waits for the servers' first start, and says so if that takes long, as a download does.
func (d *driver) awaitFleet(ctx context.Context) error {
	brief, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if d.fleet.Wait(brief) == nil {
		return nil
	}
	for _, status := range d.fleet.Status() {
		if status.State == upstream.Starting && d.top() && d.spec.maySee(d.config.Load().Servers[status.Name].Prefix) {
			d.announce(task.Event{Kind: task.LogEvent, Message: fmt.Sprintf("waiting for the server %q to start", status.Name)})
		}
	}
	return d.fleet.Wait(ctx)
}
