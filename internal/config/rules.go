package config

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/config/doc"
)

// A Rule is a restriction that an editor puts on one server's tools, outside
// the server's entry. It knows them by the editor's names, so it stops matching
// once the server is behind the proxy.
type Rule struct {
	File, Text string
	// Denies is a glob over the server's own tool names. It is "" for a rule that
	// no deny list can express, such as one that asks or looks at arguments.
	Denies string
}

// Rules returns the rules that a project has for a server, or the user's own if project is "".
func (f *EditorFile) Rules(server, project string) ([]Rule, error) {
	var rules []Rule
	for _, file := range f.ruleFiles(project) {
		root, err := f.beside(file)
		if err != nil {
			return nil, err
		}
		add := func(text, denies string) {
			if !isGlob(denies) {
				denies = ""
			}
			rules = append(rules, Rule{file, text, denies})
		}
		switch f.dialect {
		case ClaudeCode, Windsurf:
			claudeRules(root, server, add)
		case Cursor:
			cursorRules(root, server, add)
		case Zed:
			zedRules(root, server, add)
		case Gemini:
			geminiRules(root, server, add)
		case Codex:
			codexRules(root, server, project != "" && file != f.Doc.Path, add)
		case OpenCode:
			openCodeRules(root, server, file == f.Doc.Path, add)
		}
	}
	return rules, nil
}

func (f *EditorFile) ruleFiles(project string) []string {
	settings := []string{f.Doc.Path}
	switch {
	case project == "" && f.Root != "":
		settings = f.env.UserFiles(f.dialect)
	case project != "" && !SamePath(project, f.Root):
		settings = []string{ProjectFile(f.dialect, project)}
	}
	var files []string
	for _, file := range slices.DeleteFunc(settings, func(p string) bool { return p == "" }) {
		switch dir := filepath.Dir(file); f.dialect {
		case ClaudeCode:
			return claudeSettings(f.env, project)
		case Windsurf:
			files = append(files, filepath.Join(dir, "config.json"), filepath.Join(dir, "config.local.json"))
		case Cursor:
			files = append(files, filepath.Join(dir, "cli-config.json"), filepath.Join(dir, "cli.json"))
		case Gemini:
			files = append(files, file)
			policies, _ := os.ReadDir(filepath.Join(dir, "policies")) // most users have none
			for _, policy := range policies {
				if strings.HasSuffix(policy.Name(), ".toml") {
					files = append(files, filepath.Join(dir, "policies", policy.Name()))
				}
			}
		case Zed, Codex, OpenCode:
			files = append(files, file)
		}
	}
	return files
}

func matches(pattern, name string) bool {
	ok, _ := path.Match(pattern, name) // a malformed pattern matches nothing
	return ok || pattern == name
}

// claudeRules reads mcp__SERVER and mcp__SERVER__TOOL.
func claudeRules(root doc.Node, server string, add func(text, denies string)) {
	spelled := ToolSpelling(server)
	for _, list := range []string{"deny", "ask"} {
		for _, rule := range root.Get("permissions", list).Strings() {
			name, _, conditional := strings.Cut(rule, "(")
			rest, isMCP := strings.CutPrefix(name, "mcp__")
			pattern, tool, _ := strings.Cut(rest, "__")
			switch {
			case !isMCP || !matches(pattern, spelled) && pattern != server:
			case list == "ask" || conditional:
				add(list+" "+rule, "")
			default:
				add(list+" "+rule, cmp.Or(tool, "*"))
			}
		}
	}
	for _, event := range root.Get("hooks").Members() {
		for _, hook := range event.Items() {
			if matcher := hook.Get("matcher").Text(); strings.Contains(matcher, "mcp__"+spelled) {
				add("the "+event.Key+" hook for "+matcher, "")
			}
		}
	}
}

// cursorRules reads Mcp(SERVER:TOOL).
func cursorRules(root doc.Node, server string, add func(text, denies string)) {
	for _, rule := range root.Get("permissions", "deny").Strings() {
		inner, isMCP := strings.CutPrefix(strings.TrimSuffix(rule, ")"), "Mcp(")
		if pattern, tool, _ := strings.Cut(inner, ":"); isMCP && matches(pattern, server) {
			add("deny "+rule, cmp.Or(strings.TrimSpace(tool), "*"))
		}
	}
}

// codexRules also reads what a project's entry, which Codex merges into the user's, takes away.
func codexRules(root doc.Node, server string, merged bool, add func(text, denies string)) {
	entry := root.Get("mcp_servers", server)
	for _, tool := range entry.Get("tools").Members() {
		if tool.Get("approval_mode").Text() == "prompt" {
			add(tool.Path()+".approval_mode", "")
		}
	}
	if !merged {
		return
	}
	if entry.Get("enabled").Text() == "false" {
		add("disable "+server, "*")
	}
	for _, tool := range entry.Get("disabled_tools").Strings() {
		add("disable "+tool, tool)
	}
}

func zedRules(root doc.Node, server string, add func(text, denies string)) {
	for _, rule := range root.Get("agent", "tool_permissions", "tools").Members() {
		switch tool, ok := strings.CutPrefix(rule.Key, "mcp:"+server+":"); {
		case ok && rule.Get("default").Text() == "deny":
			add(rule.Path(), tool)
		case ok && rule.Get("default").Text() != "allow":
			add(rule.Path(), "")
		}
	}
	// Any of several profiles may be in use, so what one turns off is no deny.
	for _, profile := range root.Get("agent", "profiles").Members() {
		if tools := profile.Get("context_servers", server, "tools"); len(tools.Members()) > 0 {
			add(tools.Path(), "")
		}
	}
}

// geminiRules reads the excluded tools of its settings, or the rules of a policy file.
func geminiRules(root doc.Node, server string, add func(text, denies string)) {
	own := func(name string) string {
		for _, prefix := range []string{"mcp_" + server + "_", server + "__"} {
			if tool, ok := strings.CutPrefix(name, prefix); ok {
				return tool
			}
		}
		return ""
	}
	for _, name := range append(root.Get("tools", "exclude").Strings(), root.Get("excludeTools").Strings()...) {
		if tool := own(name); tool != "" {
			add("exclude "+name, tool)
		}
	}
	for _, rule := range root.Get("rule").Items() {
		decision, of := rule.Get("decision").Text(), rule.Get("mcpName").Text()
		conditional := slices.ContainsFunc([]string{"argsPattern", "toolAnnotations", "modes", "subagent", "interactive"},
			func(key string) bool { return rule.Get(key).Exists() })
		names := rule.Get("toolName").Strings()
		if names == nil {
			names = []string{cmp.Or(rule.Get("toolName").Text(), "*")}
		}
		for _, name := range names {
			tool := own(name)
			if of == server || of == "*" {
				tool = cmp.Or(tool, name)
			}
			switch {
			case tool == "" || decision == "allow":
			case decision == "deny" && !conditional:
				add(decision+" "+name, tool)
			default:
				add(decision+" "+name, "")
			}
		}
	}
}

// openCodeRules leaves out a deny with exceptions if it is in the server's own
// file, since the entry then holds both. From another file it counts whole.
func openCodeRules(root doc.Node, server string, ownFile bool, add func(text, denies string)) {
	switches := openCodeSwitches(root)
	for i, s := range switches {
		for _, tool := range s.tools(server) {
			lifted := slices.ContainsFunc(switches[i+1:], func(later toolSwitch) bool {
				return later.effect != "deny" && slices.ContainsFunc(later.tools(server), func(t string) bool { return t == "*" || matches(tool, t) })
			})
			if s.effect == "deny" && !(lifted && ownFile) {
				add("deny "+s.pattern, tool)
			} else if s.effect == "ask" && s.pattern != "*" {
				add("ask "+s.pattern, "")
			}
		}
	}
	for _, agent := range append(root.Get("agent").Members(), root.Get("agents").Members()...) {
		for _, s := range openCodeSwitches(agent) {
			if s.pattern != "*" && s.tools(server) != nil {
				add(agent.Path()+": "+s.effect+" "+s.pattern, "")
			}
		}
	}
}

// ExcludeDenied adds to an entry what the user's rules and the workspace's deny.
func (f *EditorFile) ExcludeDenied(e *Entry, server, workspace string) error {
	for _, project := range slices.Compact([]string{"", workspace}) {
		rules, err := f.Rules(server, project)
		if err != nil {
			return err
		}
		for _, rule := range rules {
			if tool := glob(rule.Denies); tool != "" && !slices.Contains(e.ExcludeTools, tool) {
				e.ExcludeTools = append(slices.Clip(e.ExcludeTools), tool)
			}
		}
	}
	return nil
}
