package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"mcp-agent-proxy/e2e/harness"
)

func TestServeHTTPAsksForItsToken(t *testing.T) {
	t.Parallel()
	s := harness.New(t, nil)
	server := s.HTTP()
	info, err := os.Stat(filepath.Join(s.StateDir, "token"))
	if err != nil {
		t.Fatal(err)
	}
	if runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the token file has the mode %v", info.Mode())
	}
	for _, token := range []string{"", "wrong"} {
		response, err := harness.HTTPClient(token).Post(server.URL, "application/json", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != http.StatusUnauthorized {
			t.Errorf("with the token %q: %s", token, response.Status)
		}
	}
	server.Connect().MustCall("fleet_status", nil)
	if len(server.Token) < 32 || strings.Contains(server.Log(), server.Token) {
		t.Errorf("the token %q is short, or is in the log", server.Token)
	}
	if second := s.HTTP(); second.Token != server.Token {
		t.Error("a second proxy replaced the token")
	}
}

func TestServeHTTPWithoutAuthOnLoopback(t *testing.T) {
	t.Parallel()
	server := harness.New(t, nil).HTTP("--no-auth")
	harness.Client{}.HTTP(server, "").MustCall("fleet_status", nil)
}

func TestServeNamesEachMistakeAndGoesOn(t *testing.T) {
	t.Parallel()
	s := harness.New(t, nil)
	session := s.Connect()
	if !slices.Contains(session.ToolNames(), "run_agent") {
		t.Error("with no model, run_agent is not listed")
	}
	for _, c := range []struct {
		tool string
		args harness.M
		want []string
	}{
		{"run_agent", harness.M{"prompt": "hi"}, []string{`"model"`, "--model"}},
		{"run_agent", harness.M{}, []string{"prompt"}},
		{"run_agent", harness.M{"prompt": "hi", "max_stepz": 3}, []string{"max_stepz", "did you mean"}},
		{"run_agent", harness.M{"prompt": "hi", "max_steps": "many"}, []string{"max_steps", "number"}},
		{"run_workflow", harness.M{"script": "const a = 1;\nconst b = ;"}, []string{":2:11", "Unexpected token"}},
		{"run_workflow", harness.M{"script": "\n\nnowhere();"}, []string{":3:", "nowhere is not defined"}},
		{"run_workflow", harness.M{"name": "absent"}, []string{"absent"}},
		{"get_run", harness.M{"run_id": "no-such-run"}, []string{"no-such-run"}},
	} {
		result := session.Finish(c.tool, c.args)
		for _, want := range c.want {
			if !result.IsError || !strings.Contains(result.Text, want) {
				t.Errorf("%s %v: want an error that holds %q, got %+v", c.tool, c.args, want, result)
			}
		}
	}

	s.WriteConfig("{\n  \"mcpServer\": {}\n}")
	session.Process.WaitLog(`config edit not applied.*config\.json:2.*mcpServers`)
	if result := session.Finish("run_workflow", harness.M{"script": "return 6 * 7"}); result.Get("result").String() != "42" {
		t.Errorf("a script that needs no model gave %+v", result)
	}
}
