package editors

import (
	"cmp"
	"runtime"
	"strings"

	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/paths"
)

var zed = profile{
	name: Zed,
	userFiles: func(env paths.Env) []string {
		return []string{paths.Below(zedDir(env), "settings.json")}
	},
	projectFiles: []string{".zed/settings.json"},
	section:      func(configfile.Node) []string { return []string{"context_servers"} },
	translate:    fromPlainText,
	ruleFiles:    rulesInServerFile,
	rules:        zedRules,
	guardFiles: func(env paths.Env, project string) []string {
		if project != "" {
			return nil
		}
		return FilesIn(zedDir(env), "global_settings.json")
	},
	guards: func(q ruleQuery) []Rule { return asConditional(zedRules(q)) },
}

// zedDir follows config_dir in Zed's paths.rs, which on macOS heeds no variable.
func zedDir(env paths.Env) string {
	switch runtime.GOOS {
	case "windows":
		return paths.Below(env.ConfigDir(), "Zed")
	case "darwin":
		return paths.Below(env.Home(), ".config/zed")
	}
	return paths.Below(cmp.Or(env.Get("FLATPAK_XDG_CONFIG_HOME"), env.XDGConfigDir()), "zed")
}

// zedRules reads the settings, and those that replace them at times: in a settings profile, a release channel or a system.
func zedRules(q ruleQuery) []Rule {
	rules := zedAgentRules(q)
	if remote := q.root.Get("context_servers", q.server, "remote"); remote.Text() == "true" { // it runs on the host of a remote project
		rules = append(rules, Rule{Text: remote.Path(), Effect: Other, Tools: "*", DependsOnLaunch: true})
	}
	overrides := q.root.Members()
	for _, settingsProfile := range q.root.Get("profiles").Members() {
		overrides = append(overrides, settingsProfile, settingsProfile.Get("settings"))
	}
	for _, override := range overrides {
		if server := override.Get("context_servers", q.server); server.Exists() {
			rules = append(rules, Rule{Text: server.Path(), Effect: Other, Tools: "*", DependsOnLaunch: true})
		}
		q.root = override
		for _, rule := range asConditional(zedAgentRules(q)) {
			rule.Rank = agentRank
			rules = append(rules, rule)
		}
	}
	return rules
}

// asConditional marks rules as ones that hold only at times, so that they are neither rewritten nor turned into denies.
func asConditional(rules []Rule) []Rule {
	for i := range rules {
		rules[i].Effect = Other
		rules[i].Rewrite = nil
	}
	return rules
}

// zedAgentRules reads mcp:SERVER:TOOL, and the agent's profiles.
func zedAgentRules(q ruleQuery) []Rule {
	var rules []Rule
	permissions := []string{"agent", "tool_permissions", "tools"}
	for _, permission := range q.root.Get(permissions...).Members() {
		tool, ok := strings.CutPrefix(permission.Key, "mcp:"+q.server+":")
		if !ok {
			continue
		}
		effects := map[string]Effect{"allow": Allow, "confirm": Ask, "": Ask, "deny": Deny}
		effect, known := effects[permission.Get("default").Text()]
		if !known {
			rules = append(rules, Rule{Text: permission.Path() + `, whose "default" is not allow, confirm or deny`, Effect: Other, Tools: tool})
			continue
		}
		rules = append(rules, Rule{
			Text:    permission.Path(),
			Effect:  effect,
			Tools:   tool,
			Rewrite: q.copyMember(permission, "mcp:"+EntryName+":", permissions...),
		})
	}
	// Any of several profiles may be in use, so a tool that one turns off is not denied.
	for _, agentProfile := range q.root.Get("agent", "profiles").Members() {
		tools := agentProfile.Get("context_servers", q.server, "tools")
		for _, tool := range tools.Members() {
			rules = append(rules, Rule{Text: tools.Path(), Effect: Other, Tools: tool.Key})
		}
	}
	return rules
}
