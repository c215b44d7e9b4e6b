package config

import (
	"cmp"
	"path/filepath"
	"runtime"
	"slices"
)

// The editors whose files are understood, by the names that install takes.
const (
	ClaudeCode    = "claude-code"
	ClaudeDesktop = "claude-desktop"
	Cursor        = "cursor"
	VSCode        = "vscode"
	Windsurf      = "windsurf"
	Zed           = "zed"
	Cline         = "cline"
	Gemini        = "gemini"
	Codex         = "codex"
	OpenCode      = "opencode"
)

// Clients lists the editors.
func Clients() []string {
	return []string{ClaudeCode, ClaudeDesktop, Cursor, VSCode, Windsurf, Zed, Cline, Gemini, Codex, OpenCode}
}

// UserFiles returns the files in which an editor lists the servers of all
// projects. They need not exist. Only Windsurf has two, one for each of its agents.
func (e Env) UserFiles(client string) []string {
	home, app, xdg := e.Home(), e.ConfigDir(), e.XDG("XDG_CONFIG_HOME", ".config")
	unixLike := xdg // even on macOS
	if runtime.GOOS == "windows" {
		unixLike = app
	}
	var file string
	switch client {
	case ClaudeCode:
		file = below(cmp.Or(e.Get("CLAUDE_CONFIG_DIR"), home), ".claude.json")
	case ClaudeDesktop:
		const name = "Claude/claude_desktop_config.json"
		packaged := below(e.Get("LOCALAPPDATA"), "Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/"+name)
		file = firstExisting(packaged, below(app, name))
	case Cursor:
		file = below(home, ".cursor/mcp.json")
	case VSCode:
		file = below(app, "Code/User/mcp.json")
	case Windsurf:
		cascade, devin := below(home, ".codeium/windsurf/mcp_config.json"), below(unixLike, "devin/mcp_config.json")
		if devin != "" && exists(filepath.Dir(devin)) {
			return slices.DeleteFunc([]string{cascade, devin}, func(p string) bool { return p == "" || !exists(filepath.Dir(p)) })
		}
		file = cascade
	case Zed:
		file = below(unixLike, "zed/settings.json")
	case Cline:
		const name = "settings/cline_mcp_settings.json"
		data := cmp.Or(e.Get("CLINE_DATA_DIR"), below(cmp.Or(e.Get("CLINE_DIR"), below(home, ".cline")), "data"))
		file = cmp.Or(e.Get("CLINE_MCP_SETTINGS_PATH"),
			firstExisting(below(data, name), below(app, "Code/User/globalStorage/saoudrizwan.claude-dev/"+name), below(data, name)))
	case Gemini:
		file = below(cmp.Or(e.Get("GEMINI_CLI_HOME"), home), ".gemini/settings.json")
	case Codex:
		file = below(cmp.Or(e.Get("CODEX_HOME"), below(home, ".codex")), "config.toml")
	case OpenCode:
		file = firstExisting(below(xdg, "opencode/opencode.jsonc"), below(xdg, "opencode/opencode.json"))
	}
	if file == "" {
		return nil
	}
	return []string{e.Abs(file)}
}

// ProjectFile returns the file in which an editor lists one project's servers,
// or "" if it has none.
func ProjectFile(client, project string) string {
	name := map[string]string{
		ClaudeCode: ".mcp.json", Cursor: ".cursor/mcp.json", VSCode: ".vscode/mcp.json", Windsurf: ".devin/mcp_config.json",
		Zed: ".zed/settings.json", Gemini: ".gemini/settings.json", Codex: ".codex/config.toml", OpenCode: "opencode.json",
	}[client]
	switch {
	case name == "":
		return ""
	case client == OpenCode:
		return firstExisting(below(project, "opencode.jsonc"), below(project, name))
	}
	return below(project, name)
}
