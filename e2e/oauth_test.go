package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/testenv"
)

// oauthOnLoopback keeps the example, which listens on every interface, on
// loopback, and sends its log to stderr.
const oauthOnLoopback = `data:text/javascript,import { Server } from "node:net";
console.log = console.error;
const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) { return listen.call(this, Number(port), "127.0.0.1", ...rest); };`

// oauthExample starts the TypeScript SDK's example server and its authorization
// server, which approves every login at once, and returns the MCP endpoint.
func oauthExample(t *testing.T) string {
	script := filepath.Join(testenv.NodeModules(t), "@modelcontextprotocol/sdk/dist/esm/examples/server/simpleStreamableHttp.js")
	port := testenv.FreePort(t)
	cmd := exec.Command("node", "--dns-result-order=ipv4first", "--import", oauthOnLoopback, script, "--oauth", "--oauth-strict")
	cmd.Env = append(testenv.Env(t), fmt.Sprint("MCP_PORT=", port), fmt.Sprint("MCP_AUTH_PORT=", testenv.FreePort(t)))
	p := harness.Start(t, cmd)
	p.WaitLog("MCP Streamable HTTP Server listening")
	return fmt.Sprintf("http://localhost:%d/mcp", port)
}

func TestOAuthLogin(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.M{"mcpServers": harness.M{"demo": harness.M{"url": oauthExample(t)}}})
	editor := s.Connect()
	inState := func(state string) func() bool {
		return func() bool { return editor.ServerStatus("demo").Get("state").Str == state }
	}
	testenv.Eventually(t, "needs_login", inState("needs_login"))
	if status := editor.ServerStatus("demo"); !strings.Contains(status.Get("last_error").Str, "mcp-agent-proxy login demo") || status.Get("restarts").Int() != 0 {
		t.Errorf("before a login, the status is %s", status.Raw)
	}

	login := s.Start("login", "demo", "--no-browser")
	resp, err := http.Get(login.WaitLog(`(http://\S+/authorize\S+)\n`)[1])
	if err != nil {
		t.Fatal(err)
	}
	resp.Body.Close()
	if out := login.Finish(); out.Code != 0 || out.Stdout != "Logged in to demo.\n" {
		t.Fatalf("login: %+v", out)
	}

	// The proxy that was waiting picks the login up, and so does a new one.
	for _, session := range []*harness.Session{editor, s.Connect()} {
		session.WaitTool("demo__greet")
		if got := session.MustCall("demo__greet", harness.M{"name": "Zoë"}).Text; got != "Hello, Zoë!" {
			t.Errorf("greet gave %q", got)
		}
	}

	s.MustRun("login", "demo", "--logout")
	if result := editor.Call("demo__greet", harness.M{"name": "x"}); !result.IsError || !strings.Contains(result.Text, "mcp-agent-proxy login demo") {
		t.Errorf("after a logout, a call gave %+v", result)
	}
	testenv.Eventually(t, "needs_login again", inState("needs_login"))

	if out := s.Run("login", "dmeo"); out.Code != 2 || !strings.Contains(out.Stderr, `"demo"`) {
		t.Errorf("a misspelt name gave %+v", out)
	}
}
