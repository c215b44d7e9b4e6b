package config

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/config/doc"
)

// Some editors turn servers and tools off by name, away from their entries and
// even in other files. The functions of this file carry that into the entries.

// beside reads another of the editor's files. A missing one is empty.
func (f *EditorFile) beside(elem ...string) (doc.Node, error) {
	path := filepath.Join(elem...)
	if elem[0] == "" {
		return doc.Node{}, nil
	}
	if path == f.Doc.Path {
		return f.Doc.Root(), nil
	}
	if root, ok := f.others[path]; ok {
		return root, nil
	}
	if info := stampOf(path); info != nil && !info.Mode().IsRegular() { // a cloned link to a device would block
		return doc.Node{}, nil
	}
	data, err := f.read(path)
	if errors.Is(err, fs.ErrNotExist) {
		f.others[path] = doc.Node{}
		return doc.Node{}, nil
	}
	if err != nil {
		return doc.Node{}, err
	}
	d, err := doc.Parse(path, data)
	if err != nil {
		return doc.Node{}, err
	}
	f.others[path] = d.Root()
	return d.Root(), nil
}

// claudeSettings lists the files that hold Claude Code's rules for a project,
// or for the user if project is "".
func claudeSettings(env Env, project string) []string {
	if project != "" {
		return []string{filepath.Join(project, ".claude", "settings.json"), filepath.Join(project, ".claude", "settings.local.json")}
	}
	return []string{below(cmp.Or(env.Get("CLAUDE_CONFIG_DIR"), below(env.Home(), ".claude")), "settings.json")}
}

func (f *EditorFile) applyClaudeSwitches() error {
	state := f.Doc.Root()
	var settings []doc.Node
	var err error
	if f.Root != "" {
		state, err = f.beside(cmp.Or(f.env.Get("CLAUDE_CONFIG_DIR"), f.env.Home()), ".claude.json")
		for _, file := range append(claudeSettings(f.env, ""), claudeSettings(f.env, f.Root)...) {
			n, readErr := f.beside(file)
			settings, err = append(settings, n), cmp.Or(err, readErr)
		}
	}
	projects := state.Get("projects").Members()
	for i := range f.Servers {
		s := &f.Servers[i]
		names := func(n doc.Node) bool {
			return slices.Contains(n.Get("disabledMcpServers").Strings(), s.Name) ||
				f.Root != "" && slices.Contains(n.Get("disabledMcpjsonServers").Strings(), s.Name)
		}
		s.Entry.Disabled = s.Entry.Disabled || slices.ContainsFunc(settings, names)
		for _, project := range projects {
			switch {
			case !names(project):
			case s.Project == "":
				s.OffIn = append(s.OffIn, project.Key)
			case SamePath(s.Project, project.Key):
				s.Entry.Disabled = true
			}
		}
	}
	return err
}

func (f *EditorFile) applyGeminiSwitches() error {
	home := below(cmp.Or(f.env.Get("GEMINI_CLI_HOME"), f.env.Home()), ".gemini")
	layers := []doc.Node{f.Doc.Root()}
	if f.Root == "" {
		home = filepath.Dir(f.Doc.Path)
	} else {
		user, err := f.beside(home, "settings.json")
		if err != nil {
			return err
		}
		layers = append(layers, user)
	}
	enablement, err := f.beside(home, "mcp-server-enablement.json")
	for i := range f.Servers {
		s := &f.Servers[i]
		off := enablement.Get(strings.ToLower(s.Name), "enabled").Text() == "false"
		for _, n := range layers {
			allowed := n.Get("mcp", "allowed").Strings()
			off = off || slices.Contains(n.Get("mcp", "excluded").Strings(), s.Name) || len(allowed) > 0 && !slices.Contains(allowed, s.Name)
		}
		s.Entry.Disabled = s.Entry.Disabled || off
		for j, tool := range s.Entry.IncludeTools { // it also accepts "name(arguments)"
			name, _, _ := strings.Cut(string(tool), "(")
			s.Entry.IncludeTools[j] = glob(name)
		}
	}
	return err
}

// A toolSwitch is one of OpenCode's rules for the tools that pattern matches,
// which it names SERVER_TOOL.
type toolSwitch struct {
	pattern string
	effect  string // "allow", "ask" or "deny"
}

// openCodeSwitches returns the rules under n in all three spellings. The last that matches wins.
func openCodeSwitches(n doc.Node) []toolSwitch {
	var rules []toolSwitch
	for _, m := range n.Get("tools").Members() {
		effect := "allow"
		if m.Text() == "false" {
			effect = "deny"
		}
		rules = append(rules, toolSwitch{m.Key, effect})
	}
	for _, m := range n.Get("permission").Members() {
		rules = append(rules, toolSwitch{m.Key, cmp.Or(m.Text(), m.Get("*").Text())})
	}
	for _, item := range n.Get("permissions").Items() {
		if cmp.Or(item.Get("resource").Text(), "*") == "*" {
			rules = append(rules, toolSwitch{item.Get("action").Text(), item.Get("effect").Text()})
		}
	}
	return rules
}

// tools returns the rule as globs over one server's own tool names.
func (r toolSwitch) tools(server string) []string {
	if tool, ok := strings.CutPrefix(r.pattern, server+"_"); ok {
		return []string{tool}
	}
	switch all, _ := path.Match(r.pattern, server+"_"); {
	case all && strings.HasSuffix(r.pattern, "*"):
		return []string{"*"}
	case strings.HasPrefix(r.pattern, "*_"):
		return []string{r.pattern[2:], r.pattern}
	case strings.HasPrefix(r.pattern, "*"):
		return []string{r.pattern}
	}
	return nil
}

func (f *EditorFile) applyOpenCodeSwitches() {
	for _, rule := range openCodeSwitches(f.Doc.Root()) {
		for i := range f.Servers {
			for _, tool := range globs(rule.tools(f.Servers[i].Name)) {
				f.Servers[i].Entry.switchTool(tool, rule.effect != "deny")
			}
		}
	}
}

// switchTool applies one rule on top of the earlier ones. An exception to a
// narrower glob than "*" cannot be written, and stays denied.
func (e *Entry) switchTool(tool glob, on bool) {
	switch {
	case tool == "*" && on:
		e.IncludeTools, e.ExcludeTools = nil, nil
	case tool == "*":
		e.IncludeTools, e.ExcludeTools = []glob{}, nil
	case on:
		e.ExcludeTools = slices.DeleteFunc(e.ExcludeTools, func(g glob) bool { return g == tool })
		if e.IncludeTools != nil {
			e.IncludeTools = append(e.IncludeTools, tool)
		}
	default:
		e.ExcludeTools = append(e.ExcludeTools, tool)
	}
}
