package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/testenv"
)

// wantFindings holds doctor's report to patterns for "check name: status: detail => next".
func wantFindings(t *testing.T, report string, patterns ...string) {
	t.Helper()
	var text string
	for _, f := range gjson.Get(report, "findings").Array() {
		line := fmt.Sprintf("%s: %s: %s => %s", strings.TrimSpace(f.Get("check").Str+" "+f.Get("name").Str), f.Get("status"), f.Get("detail"), f.Get("next"))
		if text += strings.ReplaceAll(line, "\n", " ") + "\n"; f.Get("status").Str != "ok" && (f.Get("detail").Str == "" || f.Get("next").Str == "") {
			t.Errorf("a cause or the next step is missing: %s", line)
		}
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)^" + pattern).MatchString(text) {
			t.Errorf("nothing matches %q in:\n%s", pattern, text)
		}
	}
}

func TestDoctorPassesAHealthySetup(t *testing.T) {
	t.Parallel()
	git := testenv.Need(t, "git", "install git 2.38 or newer")
	s := harness.New(t, harness.M{"model": "anthropic/m", "mcpServers": harness.M{
		"notes": harness.M{"command": testenv.GoTool(t, testenv.EverythingServer)},
		"off":   harness.M{"command": "no-such-program", "disabled": true},
	}})
	s.Env = append(s.Env, "ANTHROPIC_API_KEY=not-a-real-key")
	if err := exec.Command(git, "init", s.Workspace).Run(); err != nil {
		t.Fatal(err)
	}
	out := s.MustRun("doctor")
	if !regexp.MustCompile(`^(ok +.*\n)+$`).MatchString(out) {
		t.Errorf("not all is ok:\n%s", out)
	}
	wantFindings(t, s.MustRun("doctor", "--json"), "config: ok", `server notes: ok: ready, with [1-9]`, "server off: ok: disabled",
		"tools: ok", "model anthropic/m: ok", "store: ok: SQLite", "workspace: ok", "git: ok")
}

func TestDoctorGivesCauseAndNextStep(t *testing.T) {
	testenv.Need(t, "git", "install git")
	t.Parallel()
	var many []string
	for i := range 103 {
		many = append(many, fmt.Sprint("tool", i))
	}
	url := startWiki(t, many...)
	broken := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	defer broken.Close()
	s := harness.New(t, `{"model": "anthropic/m", "fastModel": "own/m",
		"providers": {"own": {"api": "openai-chat", "baseUrl": "`+broken.URL+`", "apiKey": "${OWN_KEY}"}},
		"store": "postgres://u:`+wikiKey+`@`+broken.Listener.Addr().String()+`/runs?connect_timeout=1",
		"workflows": {"gone": "gone.js"}, "commands": {"lint": {"run": ["no-such-linter"]}},
		"deniedTools": ["large__tool2", "large_tool3", "down__tool3", "run_agent"], "askTools": ["large__tol4", "shell"], "projects": {"no-such-project": {}},
		"agents": {"coder": {"acp": {"command": "./no-such-agent"}}},
		"mcpServers": {
			"large":   {"url": "`+url+`", "excludeTools": ["tool0", "toool1", "x*"], "headers": {"Authorization": "Bearer `+wikiKey+`"}},
			"private": {"url": "`+url+`"},
			"expired": {"url": "`+url+`", "headers": {"Authorization": "Bearer old-token"}},
			"down":    {"url": "`+broken.URL+`"},
			"missing": {"command": "no-such-program"},
			"lost":    {"command": "sh", "cwd": "no-such-folder"},
			"unset":   {"command": "sh", "env": {"T": "${NOT_SET}"}},
			"crashes": {"command": "sh", "args": ["-c", "printf '\\033[2Jbad key %s\\n' $API_KEY >&2; exit 3"], "env": {"API_KEY": "`+wikiKey+`"}}}}`)
	out := s.Run("doctor", "--json")
	if out.Code != 1 || gjson.Get(out.Stdout, "ok").Raw != "false" {
		t.Errorf("exit code %d: %s", out.Code, out.Stdout)
	}
	wantFindings(t, out.Stdout,
		"server large: ok: ready, with 101 tools",
		`server large: warn: "toool1" in excludeTools .* => did you mean "tool1"`,
		`config: warn: "large_tool3" in deniedTools .* => did you mean "large__tool3"`,
		`config: warn: "large__tol4" in askTools .* => did you mean "large__tool4"`,
		"config: warn: the project .*no-such-project",
		"server private: fail: .*needs a login => .*mcp-agent-proxy login private",
		"server expired: fail: .*credentials.* => renew",
		"server down: fail: .*502",
		"server missing: fail: .*no-such-program.* not on the PATH => install",
		`server lost: fail: .*no-such-folder.* => .*"cwd"`,
		"server unset: fail: .*NOT_SET is not set => .*envFile",
		`server crashes: fail: .*bad key \[redacted\]`,
		`tools: warn: .*Windsurf takes only 100 => .*"catalog": "search"`,
		"model anthropic/m: fail: .* => set ANTHROPIC_API_KEY",
		"model own/m: fail: .*OWN_KEY",
		"workflow gone: fail: .*gone.js",
		"command lint: fail: .*not on the PATH",
		"agent coder: fail: .*no-such-agent",
		`store: fail: PostgreSQL: .* => .*"store"`,
		"git: warn: .* => .*git init")
	if n := strings.Count(out.Stdout, "no server's tool"); n != 3 {
		t.Errorf("%d names are called misspelt: %s", n, out.Stdout)
	}
	text := s.Run("doctor")
	if all := text.Stdout + text.Stderr + out.Stdout; strings.Contains(all, wikiKey) || strings.Contains(all, "\x1b") || !strings.Contains(text.Stdout, "Next: ") {
		t.Errorf("the report is:\n%s", all)
	}
}

func TestDoctorWithNothingToWorkWith(t *testing.T) {
	t.Parallel()
	s := harness.New(t, nil)
	s.Env = append(s.Env, "HOME="+s.Workspace, "PATH="+s.Workspace)
	wantFindings(t, s.MustRun("doctor", "--json"), "server: warn: none", `model: warn: .*"model"`, "workspace: warn: .*--workspace", "git: warn: .* => install git")

	s.StateDir = s.WriteFile("a-file", "")
	wantFindings(t, s.Run("doctor", "--json").Stdout, "store: fail: .*not a directory => .*--state-dir")

	s.WriteConfig("{\n\"moddel\": 1}")
	out := s.Run("doctor", "--json")
	if wantFindings(t, out.Stdout, `config: fail: .*config.json:2: .*did you mean "model"`); out.Code != 2 {
		t.Errorf("exit code %d", out.Code)
	}
}

func TestDoctorChecksTheEditorsEntry(t *testing.T) {
	t.Parallel()
	u := newEditorUser(t)
	u.run(0, "install", "codex")
	wantFindings(t, u.run(0, "doctor", "--json"), "editor codex: ok")

	u.save(".config/mcp-agent-proxy/config.json", `{"commands": {"c": {"run": ["sh", "${KEY}"]}}}`)
	wantFindings(t, u.run(0, "doctor", "--json"), "editor codex: warn: .*variable.* => .*install codex")

	u.save(".codex/config.toml", strings.ReplaceAll(u.settings()[".codex/config.toml"], u.Binary, u.Dir+string(os.PathSeparator)+"mcp-agent-proxy"))
	wantFindings(t, u.run(1, "doctor", "--json"), "editor codex: fail: .*not there => .*install codex")

	u.save("other.json", "{}")
	wantFindings(t, u.run(0, "doctor", "--json", "--config", "~/other.json"), "editor codex: warn: .*another config.* => .*--config .*config.json")

	u.save(".codex/config.toml", "[")
	wantFindings(t, u.run(1, "doctor", "--json"), "editor codex: fail: .*config.toml:1: invalid TOML.* => .*backups")
}
