package spec

import (
	"cmp"
	"fmt"
	"strings"

	"mcp-agent-proxy/internal/assets"
	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/gateway"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/task"
)

// A subagent file is no profile of the config's, which may grant. A task that names one is
// resolved as if it had named nothing, and the file then instructs and narrows the result.

// A subagentChoice is what became of a name that is no profile of the config's.
type subagentChoice struct {
	name  string           // "" if the task named none
	file  *assets.Subagent // nil if no file has the name
	notes []string
}

// chooseSubagent finds the subagent file that o names, and takes the name out of o.
func chooseSubagent(cfg *config.Config, parent *Spec, o task.Options) (task.Options, subagentChoice, error) {
	_, isRole := task.CanonicalRole(o.Role)
	var name string
	switch {
	case o.Profile != "":
		name = o.Profile
	case o.Type != "":
		name = o.Type
	case !isRole:
		name = o.Role
	}
	_, isProfile := cfg.Agents[name]
	_, roleIsProfile := cfg.Agents[o.Role]
	if name == "" || isProfile || o.Profile == "" && roleIsProfile {
		return o, subagentChoice{}, nil
	}

	library, done := parent.OpenAssets(cfg)
	defer done()
	file, problem := library.Subagent(name)
	choice := subagentChoice{name: name, file: file}
	isType := o.Profile == "" && o.Type != ""
	switch {
	case file != nil:
		choice.notes = file.Notes
		for _, spelling := range []string{name, file.Name} {
			if err := gateway.CheckProfile(parent.Grant.DeniedTools, spelling); err != nil {
				return o, choice, err
			}
		}
	case problem != nil && isType:
		choice.notes = []string{fmt.Sprintf("the agent type %q ran without its file: %v", name, problem)}
	case problem != nil:
		return o, choice, problem
	case isType && isRole:
	case isType:
		advice := task.Suggest(name, append(task.Roles(), profileNames(cfg, library)...)) + library.SubagentAdvice()
		choice.notes = []string{fmt.Sprintf("the agent type %q is no role, profile or file in .claude/agents, so the general agent ran%s", name, advice)}
	default: // a misspelt role or profile may have been a read-only one
		what, known := "profile", profileNames(cfg, library)
		if o.Profile == "" {
			what, known = "role or profile", append(task.Roles(), known...)
		}
		advice := assets.Suggest(name, known) + library.SubagentAdvice()
		return o, choice, fmt.Errorf(`there is no %s %q under "agents" in the config, or in .claude/agents%s`, what, name, advice)
	}
	o.Profile = ""
	if !isRole {
		o.Role = ""
	}
	return o, choice, nil
}

// instruct gives s, whose model has not been chosen yet, the file's instructions and preferences.
func (c subagentChoice) instruct(cfg *config.Config, s *Spec) {
	s.Subagent = c.name
	s.Notes = append(s.Notes, c.notes...)
	if c.file == nil {
		return
	}
	o := &s.Options
	s.Instructions = paragraphs(s.Instructions, c.file.Instructions)
	o.Thinking = cmp.Or(o.Thinking, c.file.Thinking)
	o.MaxSteps = min(o.MaxSteps, cmp.Or(c.file.MaxSteps, o.MaxSteps))
	// Whoever chose a model for the run may have chosen where its files are sent.
	modelChosen := o.Model != "" || o.ModelStrength != "" || s.Model != cfg.Model
	if c.file.Faster && !modelChosen && !s.External {
		o.ModelStrength = "faster"
	}
}

// narrow takes from own what the file leaves out, and reports whether s is to work in a worktree for the file's sake.
func (c subagentChoice) narrow(cfg *config.Config, s *Spec, own *grant.Grant) (isolated bool, err error) {
	if c.file == nil {
		return false, nil
	}
	source := c.file.Tools.Source
	if c.file.Tools.Only != nil || c.file.Tools.Not != nil {
		own.Filters = []grant.Filter{c.file.Tools}
	}
	isolatedAnyway := s.needsWorktree(own.Write)
	if c.file.ReadOnly {
		own.Write = grant.Scope{}
		if s.Options.HasScope() {
			s.Notes = append(s.Notes, source+": it gives its agent no tool that writes, so the write scope was not used")
		}
	}
	isolated = c.file.Worktree && !own.Write.Empty() || s.needsWorktree(own.Write)
	if !isolated || isolatedAnyway || len(cfg.WorktreeSetup) == 0 {
		return isolated, nil
	}

	// worktreeSetup is a program, which the file must not be the one to start.
	if s.External {
		return false, fmt.Errorf("%s: it needs a worktree, and only a call can start the config's worktreeSetup; pass worktree: true", source)
	}
	own.Write = grant.Scope{}
	s.Notes = append(s.Notes, source+": it asks for a worktree, and only a call can start the config's worktreeSetup, so the agent could not write; pass worktree: true")
	return false, nil
}

func paragraphs(first, second string) string { return strings.TrimSpace(first + "\n\n" + second) }
