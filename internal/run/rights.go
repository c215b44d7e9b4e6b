package run

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/upstream"
)

var errNoWorkspace = errors.New("there is no workspace; start the proxy in a project's folder, or with --workspace")

// denials are the part of a config that binds every run, wherever it was admitted.
func denials(cfg *config.Config) grant.Grant {
	return grant.Grant{DeniedTools: cfg.DeniedTools, DeniedPaths: [][]string{cfg.DeniedPaths}, Write: grant.Everywhere()}
}

// rights are the run's grant, less what cfg denies to all runs or to its profile.
func (s *spec) rights(cfg *config.Config) grant.Grant {
	g := denials(cfg)
	g.DeniedTools = slices.Concat(g.DeniedTools, cfg.Agents[s.Options.Profile].DeniedTools)
	return s.Grant.Narrow(g)
}

// ceiling is the most that a run of who's may be granted.
func ceiling(cfg *config.Config, who grant.Caller) grant.Grant {
	g := denials(cfg)
	if !who.Terminal {
		g.Tools, g.Write = [][]string{cfg.Runs.AllowedTools}, grant.Scope{Roots: cfg.Runs.WriteRoots}
	}
	if who.AllowedTools != nil {
		g.Tokens = [][]string{who.AllowedTools}
	}
	return g
}

// writeScope returns the paths that o asks to write, if above may give them.
func writeScope(above *spec, top bool, o task.Options) (grant.Scope, error) {
	asked := grant.Scope{Roots: o.WriteRoots, Files: o.ExactFiles}
	switch {
	case task.ReadOnlyRole(o.Role) || o.WriteAuthority == task.ReadOnly:
		return grant.Scope{}, nil
	case asked.Empty() && (o.InheritScope && !o.HasScope() || o.Worktree && o.HasScope()):
		if above.Grant.Write.Empty() && (o.Role == task.Builder || o.WriteAuthority != "") {
			return asked, fmt.Errorf("the task is meant to write, but %s", writeAdvice(above, top))
		}
		return above.Grant.Write, nil
	case asked.Empty():
		return asked, nil
	case above.Workspace == "":
		return asked, fmt.Errorf("a write scope was asked for, but %w", errNoWorkspace)
	}
	if outside := above.Grant.Write.Outside(asked); len(outside) > 0 {
		return asked, fmt.Errorf("cannot grant writes to %q: %s", outside[0], writeAdvice(above, top))
	}
	return asked, nil
}

func writeAdvice(above *spec, top bool) string {
	has := cmp.Or(above.Grant.Write.String(), "none")
	switch {
	case top:
		return fmt.Sprintf(`the config's runs.writeRoots allows %s; add the folder there, as in "runs": {"writeRoots": ["."]}`, has)
	case above.Script == nil:
		return "the delegating agent's own write scope is " + has
	case above.Terminal:
		return fmt.Sprintf("the workflow's write_roots are %s; start it with --write-roots", has)
	}
	return fmt.Sprintf("the workflow's write_roots are %s; widen them in the call, within the config's runs.writeRoots", has)
}

// checkNamed finds a pattern of s that matches no tool and, once, a tool that it
// matches and that cannot be granted. The fleet must have started.
func (e *Engine) checkNamed(cfg *config.Config, s *spec, top bool) error {
	if len(s.Named) == 0 {
		return nil
	}
	offers := e.offers(cfg)
	for _, pattern := range s.Named {
		found := false
		for _, t := range offers {
			if !grant.Match([]string{pattern}, t.Name, t.Read) {
				continue
			}
			verdict := s.Grant.Judge(t.Tool)
			if elsewhere(cfg, s, t.server) && verdict == grant.Allowed {
				return errElsewhere(cfg, s, t.server)
			}
			found = true
			// A glob passes over what a deny or a role takes away, but asking past a ceiling is never silent.
			pastCeiling := t.Kind != grant.Writer && (verdict == grant.Unlisted || verdict == grant.NoToken)
			if s.Unchecked && verdict != grant.Allowed && (pattern == t.Name || pastCeiling) {
				return fmt.Errorf("allowed_tools: %w", whyWithheld(cfg, s, t.Tool, top))
			}
		}
		if !found {
			return fmt.Errorf("allowed_tools: %w", e.whyUnknown(cfg, s, offers, pattern))
		}
	}
	s.Unchecked = false
	return nil
}

// whyWithheld names the setting that keeps t from s.
func whyWithheld(cfg *config.Config, s *spec, t grant.Tool, top bool) error {
	switch verdict := s.Grant.Judge(t); {
	case verdict == grant.Denied:
		return fmt.Errorf("%s is denied by deniedTools in the config", t.Name)
	case verdict == grant.Posture:
		return fmt.Errorf("%s can change things, which this task's role, writeAuthority or worktree rules out", t.Name)
	case verdict == grant.NoToken:
		return fmt.Errorf("%s is not in the allowedTools of this token, under auth.tokens in the config", t.Name)
	case t.Kind == grant.Writer && top && s.Terminal:
		return fmt.Errorf("%s needs a write scope; start a run with --write-roots", t.Name)
	case t.Kind == grant.Writer:
		return fmt.Errorf("%s needs a write scope; give write_roots, within the config's runs.writeRoots", t.Name)
	case !s.Terminal && !grant.Match(cfg.Runs.AllowedTools, t.Name, t.Read):
		return fmt.Errorf("%s is beyond the config's runs.allowedTools; add it there, and name it in the call's allowed_tools", t.Name)
	case top:
		return fmt.Errorf("%s is not granted to this run; start one that names it in %s", t.Name, s.toolsOption())
	}
	return fmt.Errorf("%s is not granted to the run above this task; name it in that call's %s", t.Name, s.toolsOption())
}

// toolsOption is where the caller of s names tools.
func (s *spec) toolsOption() string {
	if s.Terminal {
		return "--allowed-tools"
	}
	return "allowed_tools"
}

// whyUnknown explains a pattern that matches no tool.
func (e *Engine) whyUnknown(cfg *config.Config, s *spec, offers []offer, pattern string) error {
	if grant.Match(cfg.DeniedTools, pattern, false) { // the catalog leaves such tools out
		return fmt.Errorf("%s is denied by deniedTools in the config", pattern)
	}
	for _, status := range e.fleet.Status() {
		if prefix := cfg.Servers[status.Name].Prefix; status.State != upstream.Ready && strings.HasPrefix(pattern, prefix+"__") && s.maySee(prefix) {
			return fmt.Errorf("%q needs the server %q, which is %s", pattern, status.Name, outage(status))
		}
	}
	var names []string
	for _, t := range offers {
		if verdict := s.Grant.Judge(t.Tool); verdict != grant.NoToken && verdict != grant.Denied {
			names = append(names, t.Name)
		}
	}
	where := ""
	if server, _, _ := strings.Cut(pattern, "__"); slices.Contains(s.Servers, server) && cfg.Servers[server].Prefix == "" {
		where = fmt.Sprintf(" on this worker, which lacks the server %q", server)
	}
	return fmt.Errorf("%q matches no tool%s%s", pattern, where, cmp.Or(task.Suggest(pattern, names), "; a server's tools are named SERVER__TOOL"))
}
