package config

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"mcp-agent-proxy/internal/config/doc"
	"mcp-agent-proxy/internal/task"
)

func (l *loader) resolveAgents(f *settings) {
	c := l.cfg
	c.Agents, c.Workflows, c.Commands = map[string]Profile{}, map[string]string{}, map[string]Command{}
	for _, key := range slices.Sorted(maps.Keys(f.Agents)) {
		n, name := f.Agents[key].Node, strings.ToLower(key)
		if _, taken := c.Agents[name]; taken {
			l.check(n.Errorf("another profile has this name, which is not case-sensitive; rename one"))
		}
		l.checkToolName(n, "agent_")
		c.Agents[name] = l.profile(n)
	}
	c.DefaultProfile = strings.ToLower(l.setting(f.DefaultProfile, (*scope).expand))
	if _, ok := c.Agents[c.DefaultProfile]; !ok && c.DefaultProfile != "" {
		l.check(f.DefaultProfile.Errorf(`"agents" has no profile %q; %s`, c.DefaultProfile, doc.Suggest(c.DefaultProfile, slices.Sorted(maps.Keys(c.Agents)))))
	}
	for _, name := range slices.Sorted(maps.Keys(f.Workflows)) {
		t := f.Workflows[name]
		l.checkToolName(t.Node, "workflow_")
		s := l.scope()
		switch file := s.path(t.Text()); {
		case file == "":
			l.check(t.Errorf("expected the path of a script"))
		case s.problem() != "":
			l.note("the workflow %q is left out: %s", name, s.problem())
		default:
			c.Workflows[name] = file
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.Commands)) {
		l.checkToolName(f.Commands[name].Node, "command_")
		c.Commands[name] = l.command(f.Commands[name].Node)
	}
	s := l.scope()
	for _, t := range f.WorktreeSetup {
		c.WorktreeSetup = append(c.WorktreeSetup, s.env.tilde(s.expand(t.Text())))
		if problem := s.problem(); problem != "" && c.Workspace != "" { // no workspace, no worktrees
			l.check(t.Errorf("%s", problem))
		}
	}
}

func (l *loader) profile(n doc.Node) Profile {
	members, err := strict().Members(n)
	var f fileProfile
	if !l.check(err) || !l.check(doc.Decoder{}.Decode(n, &f)) || !l.check(strict().Decode(n.Get("acp"), &f.ACP)) {
		return Profile{}
	}
	p := Profile{Description: f.Description, Instructions: f.Instructions, Memory: f.Memory, DeniedTools: names(f.DeniedTools)}

	// The remaining keys are task options. Adding them one by one finds the line of a bad one.
	own := doc.Keys[fileProfile]()
	options := map[string]json.RawMessage{}
	for _, m := range members {
		if slices.Contains(own, m.Key) {
			continue
		}
		options[m.Key] = m.JSON()
		if p.Options, err = task.Parse(task.Encode(options)); err != nil {
			if near := task.Nearest(m.Key, slices.Concat(own, doc.Keys[task.Options]())); slices.Contains(own, near) {
				l.check(m.Errorf("unknown key %q; did you mean %q?", m.Key, near))
			}
			l.check(m.Errorf("%v", err))
			return p
		}
	}
	model := text{n.Get("model")}
	if p.Options.Model = l.setting(model, (*scope).expand); f.ACP == nil {
		l.model(p.Options.Model, model.Errorf)
		return p
	}
	if strings.TrimSpace(f.ACP.Command) == "" {
		l.check(n.Get("acp").Errorf(`"command" is missing; name the agent's program`))
	}
	s := l.scope()
	env := s.environment(f.ACP.fileEnv)
	p.ACP = &Program{Command: s.program(f.ACP.Command), Args: s.arguments(f.ACP.Args), Env: env, Inherit: f.ACP.InheritEnv}
	p.ACP.Problem = s.problem()
	return p
}

func (l *loader) command(n doc.Node) Command {
	var f fileCommand
	if !l.check(strict().Decode(n, &f)) {
		return Command{}
	}
	if len(f.Run) == 0 || strings.TrimSpace(f.Run[0]) == "" {
		l.check(n.Errorf(`"run" must list a program and its arguments, such as ["go", "test"]`))
		return Command{}
	}
	s := l.scope()
	c := Command{Description: f.Description, Env: s.environment(f.fileEnv), Inherit: f.InheritEnv, Timeout: time.Duration(f.Timeout)}
	// A relative program such as ./gradlew is the task's own, so it stays relative.
	c.Run, c.Problem = s.arguments(f.Run), s.problem()

	c.Params = map[string]Param{}
	for i, arg := range f.Run {
		at := n.Get("run").Items()[i]
		name := strings.TrimSuffix(strings.TrimPrefix(arg, "{"), "}")
		_, declared := f.Params[name]
		if arg == "{"+name+"}" && (declared || isVariableName(name)) {
			if i == 0 {
				l.check(at.Errorf("the program itself cannot be a parameter; define one command for each program"))
			}
			c.Params[name] = Param(f.Params[name])
			continue
		}
		for name := range f.Params {
			if strings.Contains(strings.ReplaceAll(arg, "${", ""), "{"+name+"}") {
				l.check(at.Errorf(`a parameter fills one whole argument; write "{%s}" as an argument of its own`, name))
			}
		}
	}
	for _, at := range n.Get("params").Members() {
		if _, used := c.Params[at.Key]; !used {
			l.check(at.Errorf(`"run" does not use this parameter; add "{%s}" to it`, at.Key))
		}
		if _, err := regexp.Compile(f.Params[at.Key].Pattern); err != nil {
			l.check(at.Get("pattern").Errorf("%v", err))
		}
	}
	return c
}
