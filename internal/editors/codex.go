package editors

import (
	"cmp"
	"path/filepath"
	"strings"

	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/entry"
	"mcp-agent-proxy/internal/paths"
)

var codex = profile{
	name: Codex,
	userFiles: func(env paths.Env) []string {
		return []string{paths.Below(codexHome(env), "config.toml")}
	},
	projectFiles:     []string{".codex/config.toml"},
	section:          func(configfile.Node) []string { return []string{"mcp_servers"} },
	translate:        fromPlainText,
	defaultTransport: entry.HTTP,
	ruleFiles: func(_ paths.Env, serverFile, _ string) []string {
		return append([]string{serverFile}, FilesIn(filepath.Dir(serverFile), "hooks.json", "*.config.toml", "agents/*.toml")...)
	},
	managedFiles: func(paths.Env) []string {
		return FilesIn(systemPath("/etc/codex", "/etc/codex", `C:\ProgramData\OpenAI\Codex`), "*.toml")
	},
	rules:    codexRules,
	projects: projectsInFile,
}

func codexHome(env paths.Env) string {
	return cmp.Or(env.Get("CODEX_HOME"), paths.Below(env.Home(), ".codex"))
}

// codexRules reads an entry's approvals, the hooks, and what a project's entry,
// which Codex merges into the user's, takes away.
func codexRules(q ruleQuery) []Rule {
	spelled := entry.ToolSpelling(q.server)
	rules := hookRules(q, "mcp__"+spelled+"__", "mcp__"+strings.ReplaceAll(spelled, "-", "_")+"__")
	server := q.root.Get("mcp_servers", q.server)
	// A profile or an agent's role is merged in too, and may replace the entry's arguments.
	if server.Exists() && !q.ownFile && filepath.Base(q.file) != "config.toml" {
		return append(rules, Rule{Text: server.Path(), Effect: Other, Tools: "*", DependsOnLaunch: true})
	}

	// It has no pattern for some tools of a server, so a default cannot be rewritten.
	if mode := server.Get("default_tools_approval_mode"); mode.Exists() && mode.Text() != "auto" {
		rules = append(rules, opaque(mode.Path()))
	}
	for _, tool := range server.Get("tools").Members() {
		rule := Rule{Text: tool.Path(), Effect: Ask, Tools: tool.Key}
		if tool.Get("approval_mode").Text() == "approve" {
			rule.Effect = Allow
		}
		if q.project == "" { // the proxy's entry is the user's, and holds in every project
			rule.Rewrite = q.copyMember(tool, "", "mcp_servers", EntryName, "tools")
		}
		rules = append(rules, rule)
	}
	if q.project == "" || q.ownFile {
		return rules
	}
	if server.Get("enabled").Text() == "false" {
		rules = append(rules, Rule{Text: "disable " + q.server, Effect: Deny, Tools: "*"})
	}
	for _, tool := range server.Get("disabled_tools").Strings() {
		rules = append(rules, Rule{Text: "disable " + tool, Effect: Deny, Tools: tool})
	}
	return rules
}
