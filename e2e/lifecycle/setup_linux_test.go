package lifecycle

import (
	"os"
	"testing"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/testenv"
)

const echoServerVariable = "LIFECYCLE_ECHO_SERVER"

// echoServer returns a small program whose "upstream" command serves the tool echo.
func echoServer(t testing.TB) string {
	if path := os.Getenv(echoServerVariable); path != "" {
		return path
	}
	return testenv.GoTool(t, "mcp-agent-proxy/bench/mcpload")
}

// server returns the config entry of a shell script, in which "$0" is echoServer.
func server(t *testing.T, script string) harness.M {
	return harness.M{"command": "sh", "args": []string{"-c", script, echoServer(t)}, "startupTimeout": testenv.Patience.String()}
}

const serve = `exec "$0" upstream`

func serverPID(session *harness.Session, name string) int {
	session.WaitTool(name + "__echo")
	return int(session.ServerStatus(name).Get("pid").Int())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func kill(t *testing.T, pid int, sig os.Signal) {
	t.Helper()
	if pid <= 1 {
		t.Fatalf("%d is not the id of a process that the test started", pid)
	}
	process, err := os.FindProcess(pid)
	must(t, err)
	defer process.Release()
	must(t, process.Signal(sig))
}
