package e2e

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tidwall/gjson"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/testenv"
)

// The Inspector lists over stdio and calls over HTTP, which shows both in two starts of it.
func TestInspectorListsAndCalls(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.M{"mcpServers": harness.RealServers(t, "everything")})
	server := s.HTTP()
	servers, err := json.Marshal(harness.M{"mcpServers": harness.M{
		"stdio": harness.M{"command": s.Binary, "args": s.Args("serve")},
		"http":  harness.M{"type": "http", "url": server.URL, "headers": harness.M{"Authorization": "Bearer " + server.Token}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	file := s.WriteFile("inspector.json", string(servers))
	inspect := func(transport string, args ...string) gjson.Result {
		t.Helper()
		script := filepath.Join(testenv.NodeModules(t), "@modelcontextprotocol", "inspector", "clients", "launcher", "build", "index.js")
		cmd := exec.Command(testenv.Node22(t), slices.Concat([]string{script, "--cli", "--config", file, "--server", transport, "--connect-timeout", "120000"}, args)...)
		cmd.Dir, cmd.Env = s.Workspace, s.Env
		out := harness.Start(t, cmd).Finish()
		if out.Code != 0 || !gjson.Valid(out.Stdout) {
			t.Fatalf("the Inspector's %q exited with %d:\n%s", args, out.Code, out.Stdout)
		}
		return gjson.Parse(out.Stdout)
	}

	// --strict fails on a schema that some clients cannot use. A list does not wait long for a slow server.
	var list gjson.Result
	testenv.Eventually(t, "the server's tools", func() bool {
		list = inspect("stdio", "--method", "tools/list", "--strict")
		return list.Get(`tools.#(name=="everything__echo")`).Exists()
	})
	if !list.Get(`tools.#(name=="run_workflow")`).Exists() {
		t.Errorf("the proxy's own tools are missing: %s", list.Get("tools.#.name"))
	}

	server.Connect().WaitTool("everything__echo")
	result := inspect("http", "--method", "tools/call", "--tool-name", "everything__echo", "--tool-arg", "message=hello")
	if got := result.Get("content.0.text").Str; got != "Echo: hello" {
		t.Errorf("the call gave %s", result)
	}
}
