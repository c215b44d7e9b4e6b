package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/config/doc"
	"mcp-agent-proxy/internal/proc"
)

// detect tells the editor from the file's layout, then from its name, then from
// keys that only one editor writes. If nothing tells, entries are read as ours.
func detect(d *doc.Doc) dialect {
	root := d.Root()
	anyEntry := func(servers doc.Node, keys ...string) bool {
		return slices.ContainsFunc(servers.Members(), func(entry doc.Node) bool {
			return slices.ContainsFunc(keys, func(key string) bool { return entry.Get(key).Exists() })
		})
	}
	servers, mcp := root.Get("mcpServers"), root.Get("mcp")
	switch {
	case d.TOML:
		return Codex
	case root.Get("context_servers").Exists():
		return Zed
	case servers.Exists():
	case strings.HasPrefix(filepath.Base(d.Path), "opencode."), slices.ContainsFunc(append(mcp.Members(), mcp.Get("servers").Members()...), isOpenCodeEntry):
		return OpenCode
	case root.Get("servers").Exists(), mcp.Get("servers").Exists():
		return VSCode
	}
	switch named := dialectByName(d.Path); {
	case named != dialectOurs:
		return named
	case root.Get("numStartups").Exists(), root.Get("projects").Exists():
		return ClaudeCode
	case root.Get("globalShortcut").Exists(), root.Get("preferences").Exists():
		return ClaudeDesktop
	case mcp.Exists(), anyEntry(servers, "httpUrl", "trust"):
		return Gemini
	}
	return dialectOurs
}

func dialectByName(path string) dialect {
	switch name, dir := filepath.Base(path), filepath.Base(filepath.Dir(path)); {
	case name == ".claude.json", name == ".mcp.json", name == "mcp-config.json":
		return ClaudeCode
	case name == "claude_desktop_config.json":
		return ClaudeDesktop
	case name == "cline_mcp_settings.json":
		return Cline
	case name == "mcp_config.json":
		return Windsurf
	case dir == ".cursor":
		return Cursor
	case dir == ".gemini":
		return Gemini
	}
	return dialectOurs
}

func isOpenCodeEntry(n doc.Node) bool {
	return n.Get("type").Text() == "local" || n.Get("type").Text() == "remote"
}

// looksLikeEditorFile reports whether a file that is not a valid config is likely to be an editor's.
func looksLikeEditorFile(d *doc.Doc) bool {
	known := doc.Keys[file]()
	foreign := slices.ContainsFunc(d.Root().Members(), func(m doc.Node) bool {
		return !slices.Contains(known, m.Key) && !strings.HasPrefix(doc.Suggest(m.Key, known), "did you mean")
	})
	switch from := detect(d); {
	case dialectByName(d.Path) != dialectOurs, from == Codex, from == Zed, from == VSCode, from == OpenCode:
		return true
	case from == ClaudeCode && !foreign:
		return slices.ContainsFunc(d.Root().Get("projects").Members(), func(p doc.Node) bool {
			return p.Get("hasTrustDialogAccepted").Exists() || p.Get("disabledMcpServers").Exists()
		})
	default:
		return foreign && d.Root().Get("mcpServers").Exists() || from == Gemini && d.Root().Get("mcp").Exists()
	}
}

func section(root doc.Node, from dialect) []string {
	nested := root.Get("mcp", "servers")
	switch {
	case from == Codex:
		return []string{"mcp_servers"}
	case from == Zed:
		return []string{"context_servers"}
	case from == OpenCode && (!nested.Exists() || isOpenCodeEntry(nested)):
		return []string{"mcp"}
	case from == OpenCode, from == VSCode && nested.Exists():
		return []string{"mcp", "servers"}
	case from == VSCode && !root.Get("mcpServers").Exists():
		return []string{"servers"}
	}
	return []string{"mcpServers"}
}

// projectRoot returns the project that a file in one of the editors' project places belongs to.
func projectRoot(path string, env Env) string {
	root := filepath.Dir(path)
	switch name := filepath.Base(path); {
	case SamePath(root, env.Get("CODEX_HOME")), SamePath(filepath.Dir(root), env.Get("GEMINI_CLI_HOME")):
		return ""
	case slices.Contains([]string{".cursor", ".vscode", ".zed", ".gemini", ".codex", ".devin", ".opencode"}, filepath.Base(root)):
		root = filepath.Dir(root)
	case name != ".mcp.json" && !strings.HasPrefix(name, "opencode.json"), SamePath(root, filepath.Join(env.XDG("XDG_CONFIG_HOME", ".config"), "opencode")):
		return ""
	}
	if real, err := filepath.EvalSymlinks(root); err == nil {
		root = real
	}
	if holdsHome(root, env.Home()) {
		return ""
	}
	return root
}

// pointToImport adds the likely cure to an error about an editor's file.
func pointToImport(d *doc.Doc, err error) error {
	e, ok := errors.AsType[*Error](err)
	if !ok || e.File != d.Path || !looksLikeEditorFile(d) {
		return err
	}
	e.Message += fmt.Sprintf("\nThis looks like an editor's file. To use its servers, pass it with --import %s instead of --config.", proc.ShellLine(d.Path))
	return e
}
