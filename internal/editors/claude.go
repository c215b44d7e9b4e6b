package editors

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/entry"
	"mcp-agent-proxy/internal/paths"
)

var claudeCode = profile{
	name: ClaudeCode,
	userFiles: func(env paths.Env) []string {
		return []string{claudeUserFile(env)}
	},
	projectFiles: []string{".mcp.json"},
	translate:    escapeBare,
	finish:       finishClaudeCode,
	ruleFiles: func(env paths.Env, _, project string) []string {
		if project != "" {
			return claudeSettings(env, project)
		}
		return append(claudeSettings(env, ""), FilesIn(claudeHome(env), "plugins/cache/*/*/*/hooks/hooks.json")...)
	},
	managedFiles: func(paths.Env) []string {
		dir := systemPath("/etc/claude-code", "/Library/Application Support/ClaudeCode", `C:\Program Files\ClaudeCode`)
		return FilesIn(dir, "managed-settings.json", "managed-settings.d/*.json")
	},
	rules: claudeRules,
	documents: func(env paths.Env, project string) []string {
		return FilesIn(folderFor(project, ".claude", claudeHome(env)),
			"agents/*.md", "agents/*/*.md", "commands/*.md", "commands/*/*.md", "skills/*/SKILL.md", "plugins/cache/*/*/*/agents/*.md")
	},
	mention: func(server string) string { // in a list of tools, or by its name under "mcpServers"
		return `mcp__` + entry.ToolSpelling(server) + `(?:__` + toolGroup + `|\b)|(?s:mcpServers:.*\b` + regexp.QuoteMeta(server) + `\b)`
	},
	projects: projectsInFile,
}

var claudeDesktop = profile{
	name: ClaudeDesktop,
	userFiles: func(env paths.Env) []string {
		return []string{claudeDesktopFile(env)}
	},
	translate: fromPlainText,
}

func claudeDesktopFile(env paths.Env) string {
	const name = "Claude/claude_desktop_config.json"
	packaged := paths.Below(env.Get("LOCALAPPDATA"), "Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/"+name)
	return firstExisting(packaged, paths.Below(env.ConfigDir(), name))
}

func claudeHome(env paths.Env) string {
	return cmp.Or(env.Get("CLAUDE_CONFIG_DIR"), paths.Below(env.Home(), ".claude"))
}

func claudeUserFile(env paths.Env) string {
	return paths.Below(cmp.Or(env.Get("CLAUDE_CONFIG_DIR"), env.Home()), ".claude.json")
}

// claudeSettings lists the files that hold Claude Code's rules for a project,
// or for the user if project is "".
func claudeSettings(env paths.Env, project string) []string {
	if project != "" {
		dir := filepath.Join(project, ".claude")
		return []string{filepath.Join(dir, "settings.json"), filepath.Join(dir, "settings.local.json")}
	}
	return []string{paths.Below(claudeHome(env), "settings.json")}
}

// finishClaudeCode adds the servers that the user's file keeps for single
// projects, and marks those that the user turned off.
func finishClaudeCode(f *File) error {
	for _, project := range f.Doc.Root().Get("projects").Members() {
		if !project.Get("mcpServers").Exists() {
			continue
		}
		if err := f.readServers([]string{"projects", project.Key, "mcpServers"}, project.Key); err != nil {
			return err
		}
	}

	userFile := f.Doc.Root()
	var settings []configfile.Node
	if f.Root != "" {
		var err error
		userFile, err = f.readRelated(claudeUserFile(f.env))
		if err != nil {
			return err
		}
		for _, file := range append(claudeSettings(f.env, ""), claudeSettings(f.env, f.Root)...) {
			root, err := f.readRelated(file)
			if err != nil {
				return err
			}
			settings = append(settings, root)
		}
	}
	for _, n := range settings {
		for _, s := range claudeTurnedOff(f, n) {
			s.Entry.Disabled = true
		}
	}
	for _, project := range userFile.Get("projects").Members() {
		for _, s := range claudeTurnedOff(f, project) {
			if s.Project == "" {
				s.OffIn = append(s.OffIn, project.Key)
			} else if paths.Same(s.Project, project.Key) {
				s.Entry.Disabled = true
			}
		}
	}
	return nil
}

// claudeTurnedOff returns the servers of f that a file of settings, or a project in the user's file, lists as disabled.
func claudeTurnedOff(f *File, settings configfile.Node) (off []*Server) {
	names := settings.Get("disabledMcpServers").Strings()
	if f.Root != "" {
		names = append(names, settings.Get("disabledMcpjsonServers").Strings()...)
	}
	for i := range f.Servers {
		if slices.Contains(names, f.Servers[i].Name) {
			off = append(off, &f.Servers[i])
		}
	}
	return off
}

// claudeRules reads its permissions, its hooks, and the lists of servers that it may start.
func claudeRules(q ruleQuery) []Rule {
	return slices.Concat(claudePermissions(q), serverLists(q, "allowedMcpServers", "deniedMcpServers"), claudeHooks(q))
}

func claudeHooks(q ruleQuery) []Rule { return hookRules(q, claudePrefix(q.server)) }

func claudePrefix(server string) string { return "mcp__" + entry.ToolSpelling(server) + "__" }

// claudePermissions reads mcp__SERVER and mcp__SERVER__TOOL.
func claudePermissions(q ruleQuery) []Rule {
	var rules []Rule
	for _, effect := range []Effect{Deny, Ask, Allow} {
		list := []string{"permissions", string(effect)}
		for _, text := range q.root.Get(list...).Strings() {
			name, _, conditional := strings.Cut(text, "(")
			for _, tools := range claudeTools(q, name, effect) {
				rule := Rule{Text: string(effect) + " " + text, Effect: Other, Tools: tools}
				if !conditional {
					rule.Effect = effect
					rule.Rewrite = q.addToList("mcp__"+EntryName+"__", "", list...)
					rule.TakesGlob = true
				}
				rules = append(rules, rule)
			}
		}
	}
	return rules
}

// claudeTools returns the name in a rule as globs over the server's own tool names.
func claudeTools(q ruleQuery, name string, effect Effect) []string {
	server := entry.ToolSpelling(q.server)
	rest, isMCP := strings.CutPrefix(name, "mcp__")
	if !isMCP {
		return nil
	}
	for _, spelling := range []string{server, q.server} {
		if tool, ok := strings.CutPrefix(rest+"__", spelling+"__"); ok {
			return []string{cmp.Or(strings.TrimSuffix(tool, "__"), "*")}
		}
	}
	if effect == Allow {
		return nil // it ignores an allow rule that has a wildcard for the server
	}
	var globs []string
	if pattern, tool, _ := strings.Cut(rest, "__"); matches(pattern, server) {
		globs = []string{cmp.Or(tool, "*")}
	}
	return q.withOtherMatches(globs, rest, server+"__")
}
