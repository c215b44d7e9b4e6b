package editors

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/paths"
)

func newHome(t *testing.T) (string, paths.Env) {
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return home, paths.Env{"HOME=" + home, "USERPROFILE=" + home}
}

func writeFile(t *testing.T, path, text string) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestEachEditorIsToldFromItsFile(t *testing.T) {
	fixtures, err := txtar.ParseFile("testdata/editors.txtar")
	if err != nil {
		t.Fatal(err)
	}
	for _, fixture := range fixtures.Files {
		t.Run(fixture.Name, func(t *testing.T) {
			editor, name, _ := strings.Cut(fixture.Name, "/")
			home, env := newHome(t)
			f, err := Parse(filepath.Join(home, name), "", fixture.Data, env)
			if err != nil {
				t.Fatal(err)
			}
			if f.editor.name != editor || f.Root != "" {
				t.Errorf("taken for a file of %q, in the project %q", f.editor.name, f.Root)
			}
			for _, want := range []string{"notes", "wiki"} {
				usable := func(s Server) bool { return s.Name == want && s.Problem == "" && s.Skip == "" && !s.Entry.Disabled }
				if !slices.ContainsFunc(f.Servers, usable) {
					t.Errorf("%s is not usable: %+v", want, f.Servers)
				}
			}
		})
	}
}

func TestPlaceholdersKeepTheirMeaning(t *testing.T) {
	tests := []struct {
		editor string
		at     place
		text   string
		want   string
	}{
		{editor: ClaudeCode, at: inEnv, text: "${KEY}", want: "${KEY}"},
		{editor: ClaudeCode, at: inEnv, text: "$KEY", want: "$$KEY"},
		{editor: ClaudeDesktop, at: inArgument, text: "${KEY}", want: "$${KEY}"},
		{editor: Cursor, at: inArgument, text: "${KEY} ${env:KEY} ${workspaceFolder}", want: "$${KEY} ${env:KEY} ${workspaceFolder}"},
		{editor: Gemini, at: inHeader, text: "Bearer $KEY", want: "Bearer ${KEY}"},
		{editor: Gemini, at: inEnv, text: "pa$word", want: "pa${word:-$word}"},
		{editor: OpenCode, at: inEnv, text: "{env:KEY} ${KEY}", want: "${env:KEY} $${KEY}"},
	}
	for _, test := range tests {
		if got := profileOf(test.editor).translate(test.text, test.at); got != test.want {
			t.Errorf("%s: %q became %q, want %q", test.editor, test.text, got, test.want)
		}
	}
}

func TestRulesOfTheUser(t *testing.T) {
	tests := []struct {
		editor   string
		file     string // holds the rules
		contents string
		want     []string // for the server "s", as EFFECT TOOLS
	}{
		{
			editor:   ClaudeCode,
			file:     ".claude/settings.json",
			contents: `{"permissions": {"deny": ["mcp__s__a", "mcp__s__b(x)", "mcp__t"], "ask": ["mcp__s"]}}`,
			want:     []string{"deny a", "other b", "ask *"},
		},
		{
			editor:   Cursor,
			file:     ".cursor/cli-config.json",
			contents: `{"permissions": {"deny": ["Mcp(s)", "Mcp(t:b)"]}}`,
			want:     []string{"deny *"},
		},
		{
			editor:   Gemini,
			file:     ".gemini/policies/p.toml",
			contents: "[[rule]]\ntoolName='mcp_s_a'\ndecision='deny'\n[[rule]]\nmcpName='s'\ndecision='ask_user'",
			want:     []string{"deny a", "ask *"},
		},
		{
			editor:   Codex,
			file:     ".codex/config.toml",
			contents: "[mcp_servers.s.tools.a]\napproval_mode='prompt'",
			want:     []string{"ask a"},
		},
		{
			editor:   OpenCode,
			file:     ".config/opencode/opencode.json",
			contents: `{"permission": {"s_a": "ask", "s_b": "deny", "t_c": "deny"}}`,
			want:     []string{"ask a", "deny b"},
		},
	}
	for _, test := range tests {
		t.Run(test.editor, func(t *testing.T) {
			home, env := newHome(t)
			ruleFile := filepath.Join(home, test.file)
			serverFile := UserFiles(test.editor, env)[0]
			writeFile(t, serverFile, "")
			writeFile(t, ruleFile, test.contents)
			doc, err := configfile.Read(serverFile)
			if err != nil {
				t.Fatal(err)
			}
			f, err := Read(doc, test.editor, env, configfile.Read)
			if err != nil {
				t.Fatal(err)
			}
			rules, err := f.Rules("s", "", nil)
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, rule := range rules {
				got = append(got, string(rule.Effect)+" "+rule.Tools)
				if rule.File != ruleFile {
					t.Errorf("%s is said to be in %s", rule.Text, rule.File)
				}
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

// FuzzRead checks that no text makes an editor's reader panic.
func FuzzRead(f *testing.F) {
	f.Add(`{"mcp":{"servers":{"a":{"type":"local","command":["x","{env:A}"]}}},"tools":{"a_*":false},"mcpServers":{"g":{"command":"$a %B%"}}}`)
	f.Add(`{"mcpServers":{"a":{"command":"npx -y 'b'","args":["${A:-${B}}"],"env":{"K":"$A"},"oauth":false}},"projects":{"x":{"mcpServers":{}}}}`)
	path := filepath.Join(f.TempDir(), "a.json")
	f.Fuzz(func(t *testing.T, text string) {
		doc, err := configfile.Parse(path, []byte(text))
		if err != nil {
			return
		}
		noOther := func(string) (*configfile.Doc, error) { return nil, fs.ErrNotExist }
		for _, editor := range append(Names(), "") {
			if file, err := Read(doc, editor, nil, noOther); err == nil {
				file.Rules("a", "", []string{"b"})
			}
		}
	})
}
