//go:build unix

package e2e

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/testenv"
)

func healFixture(t *testing.T) harness.M {
	return harness.M{"command": testenv.GoTool(t, testenv.EverythingServer), "startupTimeout": testenv.Patience.String()}
}

// readyPid waits for a server to be ready, and returns its process id.
func readyPid(t *testing.T, session *harness.Session, name string) int {
	t.Helper()
	var status gjson.Result
	testenv.Eventually(t, "server "+name+" to be ready", func() bool {
		status = session.ServerStatus(name)
		return status.Get("state").Str == "ready" && status.Get("pid").Int() > 1
	})
	return int(status.Get("pid").Int())
}

func awaitEnd(t *testing.T, pids ...int) {
	t.Helper()
	testenv.Eventually(t, "the processes to end", func() bool { return !slices.ContainsFunc(pids, testenv.Alive) })
}

func TestHealAfterKill(t *testing.T) {
	t.Parallel()
	client := harness.New(t, harness.M{"mcpServers": harness.RealServers(t, "memory")}).Raw()
	client.Initialize("2025-11-25", nil)
	call := func(name string, args harness.M) gjson.Result {
		t.Helper()
		result := client.Request("tools/call", harness.M{"name": name, "arguments": args}).Get("result")
		if !result.Exists() || result.Get("isError").Bool() {
			t.Fatalf("call %s: %s", name, result.Raw)
		}
		return result
	}
	call("memory__read_graph", harness.M{})
	list := client.Request("tools/list", harness.M{}).Get("result").Raw
	client.Skipped = nil

	for round := range 3 {
		status := call("fleet_status", harness.M{}).Get("structuredContent.servers.0")
		if status.Get("restarts").Int() != int64(round) || status.Get("pid").Int() <= 1 {
			t.Fatalf("status = %s", status.Raw)
		}
		syscall.Kill(int(status.Get("pid").Int()), syscall.SIGKILL)
		if got := client.Request("tools/list", harness.M{}).Get("result").Raw; got != list {
			t.Errorf("the list changed during a restart:\n%s", got)
		}
		// This tool is neither read-only nor idempotent.
		call("memory__create_entities", harness.M{"entities": []harness.M{{"name": strconv.Itoa(round), "entityType": "round", "observations": []string{}}}})
	}
	if got := call("memory__read_graph", harness.M{}).Get("structuredContent.entities.#.name").Raw; got != `["0","1","2"]` {
		t.Errorf("entities = %s", got)
	}
	for _, message := range client.Skipped {
		if message.Get("method").Str == "notifications/tools/list_changed" {
			t.Error("a restart was announced as a change of the tools")
		}
	}
}

func TestHealLeavesNoOrphans(t *testing.T) {
	t.Parallel()
	// The launcher and its worker ignore SIGTERM, and outlive their stdin.
	launcher, workers := `trap '' TERM HUP; sleep 300 & echo $! > "$1"; "$0"; wait`, 1
	if runtime.GOOS == "linux" { // and so does a daemon, which has left the launcher's session and has no parent
		launcher, workers = strings.Replace(launcher, `"$0"`, `(setsid sleep 300 & echo $! >> "$1"); "$0"`, 1), 2
	}
	type scene struct {
		*harness.Setup
		proxy    *harness.Process
		launcher int
	}
	for name, end := range map[string]func(scene){
		"the client leaves":      func(s scene) { s.proxy.Stdin.Close() },
		"SIGTERM to the proxy":   func(s scene) { s.proxy.Signal(syscall.SIGTERM) },
		"SIGKILL to the proxy":   func(s scene) { s.proxy.Kill() },
		"SIGKILL to the server":  func(s scene) { syscall.Kill(s.launcher, syscall.SIGKILL) },
		"the server is unlisted": func(s scene) { s.WriteConfig(harness.M{}) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pidFile, server := filepath.Join(t.TempDir(), "pid"), healFixture(t)
			server["command"], server["args"] = "sh", []any{"-c", launcher, server["command"], pidFile}
			setup := harness.New(t, harness.M{"mcpServers": harness.M{"s": server}})
			session := setup.Connect()
			pid := readyPid(t, session, "s")
			text, _ := os.ReadFile(pidFile)
			tree := []int{pid}
			for field := range strings.FieldsSeq(string(text)) {
				if worker, _ := strconv.Atoi(field); testenv.Alive(worker) {
					tree = append(tree, worker)
				}
			}
			if len(tree) != 1+workers {
				t.Fatalf("the workers %q are not all running", text)
			}
			end(scene{setup, session.Process, pid})
			awaitEnd(t, tree...)
		})
	}
}

func TestHealLeavesNoOrphansBeneathAnotherProxy(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells whose a daemon is")
	}
	pidFile := filepath.Join(t.TempDir(), "pid")
	entry := healFixture(t)
	entry["args"] = []string{"-c", `trap '' TERM HUP; (setsid sleep 300 & echo $! > "$1"); exec "$0"`, entry["command"].(string), pidFile}
	entry["command"] = "sh"
	inner := harness.New(t, harness.M{"mcpServers": harness.M{"s": entry}})
	session := harness.New(t, harness.M{"mcpServers": harness.M{"p": harness.M{"command": inner.Binary, "args": inner.Args("serve")}}}).Connect()
	session.WaitTool("p__s__test_simple_text")
	text, _ := os.ReadFile(pidFile)
	daemon, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	if !testenv.Alive(daemon) {
		t.Fatalf("the daemon %q is not running", text)
	}
	session.Process.Kill()
	awaitEnd(t, daemon)
}

func TestHealAppliesConfigEdits(t *testing.T) {
	t.Parallel()
	servers := harness.M{"kept": healFixture(t), "edited": healFixture(t), "removed": healFixture(t)}
	setup := harness.New(t, harness.M{"mcpServers": servers})
	session := setup.Connect()
	kept, edited, removed := readyPid(t, session, "kept"), readyPid(t, session, "edited"), readyPid(t, session, "removed")

	setup.WriteConfig(`{"mcpServers": {"kept": `)
	session.Process.WaitLog("config edit not applied")
	if why := session.MustCall("fleet_status", nil).Get("broken_edit").Str; !strings.Contains(why, "config.json:1") {
		t.Errorf("fleet_status says %q of the edit", why)
	}
	session.MustCall("removed__test_simple_text", nil)

	delete(servers, "removed")
	servers["added"] = healFixture(t)
	servers["edited"].(harness.M)["env"] = harness.M{"MODE": "new"}
	setup.WriteConfig(harness.M{"mcpServers": servers})
	session.WaitTool("added__test_simple_text")
	awaitEnd(t, edited, removed)
	if why := session.MustCall("fleet_status", nil).Get("broken_edit"); why.Exists() {
		t.Errorf("after a good edit, fleet_status says %s", why)
	}
	session.MustCall("edited__test_simple_text", nil)
	if slices.Contains(session.ToolNames(), "removed__test_simple_text") {
		t.Error("the removed server's tools are still listed")
	}
	if pid := readyPid(t, session, "kept"); pid != kept {
		t.Errorf("the unchanged server went from pid %d to %d", kept, pid)
	}
}

func TestHealStopsLoops(t *testing.T) {
	t.Parallel()
	setup := harness.New(t, nil)
	inner := harness.New(t, harness.M{"mcpServers": harness.M{"s": healFixture(t)}})
	server := setup.HTTP("--no-auth")
	session := server.Connect()
	// Through a shell, so that the config cannot tell what these entries run.
	through := func(s *harness.Setup) harness.M {
		return harness.M{"command": "sh", "args": append([]string{"-c", `exec "$0" "$@"`, s.Binary}, s.Args("serve")...)}
	}
	setup.WriteConfig(harness.M{"mcpServers": harness.M{"child": through(setup), "url": harness.M{"url": server.URL}, "other": through(inner)}})
	for name, why := range map[string]string{"child": "would start itself", "url": "the proxy's own endpoint"} {
		testenv.Eventually(t, "the loop through "+name+" to be named", func() bool {
			return strings.Contains(session.ServerStatus(name).Get("last_error").Str, why)
		})
	}
	session.WaitTool("other__s__test_simple_text") // a proxy with another config is just a server
	session.MustCall("other__s__test_simple_text", nil)
}

// onLoopback keeps the reference server, which has no setting for it, from listening on every interface.
const onLoopback = `data:text/javascript,import { Server } from "node:net"; const { listen } = Server.prototype;` +
	`Server.prototype.listen = function (port, ...rest) { return listen.call(this, port, "127.0.0.1", ...rest) }`

func TestHealReconnectsToTypeScriptServers(t *testing.T) {
	t.Parallel()
	for transport, path := range map[string]string{"streamableHttp": "/mcp", "sse": "/sse"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			free, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			free.Close()
			_, port, _ := net.SplitHostPort(free.Addr().String())
			start := func() *harness.Process {
				cmd := exec.Command("node", "--import", onLoopback, testenv.NodeServer(t, "everything"), transport)
				cmd.Env = append(testenv.Env(t), "PORT="+port)
				server := harness.Start(t, cmd)
				server.WaitLog("port " + port)
				return server
			}
			server := start()
			session := harness.New(t, harness.M{"mcpServers": harness.M{"s": harness.M{"url": "http://127.0.0.1:" + port + path}}}).Connect()
			for _, message := range []string{"before", "after"} {
				if message == "after" {
					server.Kill()
					start()
				}
				if got := session.MustCall("s__echo", harness.M{"message": message}).Text; got != "Echo: "+message {
					t.Errorf("echo = %q", got)
				}
			}
		})
	}
}
