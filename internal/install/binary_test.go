//go:build linux

package install

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mcp-agent-proxy/internal/editors"
	"mcp-agent-proxy/internal/testenv"
)

func TestWhichBinariesWillVanish(t *testing.T) {
	temporary := filepath.Join(os.TempDir(), "unpacked", "mcp-agent-proxy")
	for _, c := range []struct {
		binary, home string
		want         bool
	}{
		{"/home/me/.npm/_npx/1a2b/node_modules/mcp-agent-proxy-linux-x64/mcp-agent-proxy", "/home/me", true},
		{"/home/me/.nvm/versions/node/v22.1.0/lib/node_modules/x/mcp-agent-proxy", "/home/me", true},
		{"/scratch/go-build123/b001/exe/mcp-agent-proxy", "/home/me", true},
		{"/gocache/ab/" + strings.Repeat("ab", 32) + "-d/mcp-agent-proxy", "/home/me", true},
		{temporary, "/home/me", true},
		{temporary, filepath.Join(os.TempDir(), "home"), false}, // a copy would last no longer
		{"/home/me/go/bin/mcp-agent-proxy", "/home/me", false},
		{"/home/me/go-build-tools/mcp-agent-proxy", "/home/me", false},
	} {
		if got := willVanish(c.binary, []string{"HOME=" + c.home}); got != c.want {
			t.Errorf("%s, with the home %s: %t", c.binary, c.home, got)
		}
	}
}

func TestTmpIsTemporaryWhateverTMPDIRSays(t *testing.T) {
	t.Setenv("TMPDIR", "/var/folders/ab/T") // as on macOS
	if !willVanish("/tmp/unpacked/mcp-agent-proxy", []string{"HOME=/Users/me"}) {
		t.Error("the editor would start a binary in /tmp")
	}
}

func TestTheCopyStaysForAnEntryThatTheUserWrote(t *testing.T) {
	const cached = "cache/node_modules/mcp-agent-proxy"
	m := newMachine(t, editors.Cursor, cached, "version 1",
		cursor, `{"mcpServers": {"work": {"command": "@HOME@/.local/share/mcp-agent-proxy/mcp-agent-proxy", "args": ["serve", "--config", "work.json"]}}}`)
	m.Binary = m.path(cached)
	_, err := Install(t.Context(), m.Options)
	m.must(err)
	_, err = Uninstall(t.Context(), Options{Client: m.Client, Environ: m.Environ})
	m.must(err)
	testenv.Mentions(t, m.files()[cursor], "work.json")
	testenv.WantFiles(t, "", map[string]string{copyPath(m.Environ): "version 1"})
}

func TestEditorsShareACopyUntilTheLastHasGone(t *testing.T) {
	const cached = "cache/node_modules/mcp-agent-proxy"
	m := newMachine(t, editors.Cursor, cached, "version 1")
	m.Binary = m.path(cached)
	kept := copyPath(m.Environ)
	wantCopy := func(content string) {
		t.Helper()
		testenv.WantFiles(t, "", map[string]string{kept: content})
	}
	install := func(client string) Report {
		t.Helper()
		o := m.Options
		o.Client = client
		report, err := Install(t.Context(), o)
		m.must(err)
		return report
	}
	uninstall := func(client string) {
		t.Helper()
		_, err := Uninstall(t.Context(), Options{Client: client, Environ: m.Environ, DryRun: m.DryRun})
		m.must(err)
	}

	m.DryRun = true
	if changed := install(editors.Cursor).Changed; changed[0] != (Change{Path: kept, Action: "create"}) {
		t.Errorf("a dry run would change %v", changed)
	}
	wantCopy(testenv.Absent)
	m.DryRun = false
	install(editors.Cursor)
	install(editors.Gemini)
	wantCopy("version 1")
	testenv.Mentions(t, m.files()[cursor], "!node_modules")
	if changed := install(editors.Cursor).Changed; len(changed) > 0 {
		t.Errorf("the same version again changed %v", changed)
	}

	m.write(cached, "version 2")
	if changed := install(editors.Cursor).Changed; len(changed) != 1 {
		t.Errorf("an upgrade changed %v", changed)
	}
	wantCopy("version 2")

	uninstall(editors.Cursor)
	wantCopy("version 2")
	m.DryRun = true
	uninstall(editors.Gemini)
	wantCopy("version 2")
	m.DryRun = false
	uninstall(editors.Gemini)
	wantCopy(testenv.Absent)

	install(editors.Cursor)
	m.Binary = "/opt/mcp-agent-proxy"
	install(editors.Cursor)
	wantCopy(testenv.Absent)
}

func TestAnOlderBinaryLeavesTheCopyAlone(t *testing.T) {
	const cached = "cache/node_modules/mcp-agent-proxy"
	program := func(version string) string { return `#!/bin/sh` + "\n" + `echo '{"version": "` + version + `"}'` }
	m := newMachine(t, editors.Cursor)
	m.Binary = m.path(cached)
	for _, step := range []struct{ installed, kept string }{
		{"0.10.0", "0.10.0"},
		{"0.9.0", "0.10.0"},
		{"v0.10.0-rc.1", "0.10.0"},
		{"v0.11.0", "v0.11.0"},
		{"dev", "dev"},
		{"0.9.0", "0.9.0"},
	} {
		m.write(cached, program(step.installed))
		m.Version = step.installed
		report, err := Install(t.Context(), m.Options)
		m.must(err)
		testenv.WantFiles(t, "", map[string]string{copyPath(m.Environ): program(step.kept)})
		testenv.Mentions(t, m.files()[cursor], "!node_modules")
		if step.kept != step.installed {
			testenv.Mentions(t, strings.Join(report.Notes, "\n"), step.kept+" is newer")
		}
	}
}

func TestAnEntryThatUsesNpxIsTheProxy(t *testing.T) {
	m := newMachine(t, editors.Cursor, cursor, `{"mcpServers": {
		"proxy":  {"command": "npx", "args": ["-y", "mcp-agent-proxy@latest", "serve", "--log-level", "debug"]},
		"second": {"command": "cmd", "args": ["/c", "npx.cmd", "mcp-agent-proxy"]},
		"files":  {"command": "npx", "args": ["-y", "file-server", "mcp-agent-proxy"]}}}`)
	report, err := Install(t.Context(), m.Options)
	m.must(err)
	if len(report.Moved) != 1 || report.Moved[0].Name != "files" {
		t.Errorf("moved %v", report.Moved)
	}
	testenv.Mentions(t, m.files()[cursor], "--log-level", "!@latest", `!"-y"`)
}
