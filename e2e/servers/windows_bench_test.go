//go:build servers && linux

package servers

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"mcp-agent-proxy/bench/stats"
	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/testenv"
	"mcp-agent-proxy/internal/wire"
)

// serverPairs are ten of the public servers. Every window is set up with all of them, and uses one pair.
var serverPairs = [][]string{
	{"filesystem", "memory"},
	{"everything", "thinking"},
	{"github", "git"},
	{"playwright", "eslint"},
	{"notion", "context7"},
}

// settleTime lets Node.js give back the memory of its start. Without it, the
// ten servers behind the daemon would be younger, and so larger, than the fifty direct ones.
const settleTime = 30 * time.Second

var benchFleet = slices.Concat(serverPairs...)

// BenchmarkFiveWindows compares the memory (PSS) of five windows, each in a project of its own, behind the
// daemon and with their own connections. It also times a window's first list of tools, from its process's start.
func BenchmarkFiveWindows(b *testing.B) {
	b.Run("npx", func(b *testing.B) { benchmarkWindows(b, publicServer.npxCommand) })
	b.Run("node", func(b *testing.B) { benchmarkWindows(b, publicServer.command) })
}

// A launcher returns the command that starts a server in a workspace.
type launcher func(server publicServer, t testing.TB, workspace string) []string

// npxCommand starts a server as its README says. npm then stays in memory as the server's parent.
func (server publicServer) npxCommand(t testing.TB, workspace string) []string {
	command := server.command(t, workspace)
	at := slices.Index(command, testenv.Node22(t))
	node, script, args := command[at], command[at+1], command[at+2:]
	project := filepath.Dir(strings.TrimSuffix(script, "/"+server.script))
	parts := strings.Split(server.script, "/") // each of the ten has a scope
	path := "PATH=" + filepath.Dir(node) + ":" + filepath.Join(project, "node_modules", ".bin") + ":" + os.Getenv("PATH")
	npx := []string{"env", path, testenv.Need(t, "npx", "install npm"), "--offline", "--prefix", project, parts[0] + "/" + parts[1]}
	return slices.Concat(command[:at], npx, args)
}

func benchmarkWindows(b *testing.B, launch launcher) {
	entries := M{}
	for _, name := range benchFleet {
		command := launch(publicServers[name], b, "${workspaceFolder}")
		entries[name] = M{"command": command[0], "args": command[1:], "env": M{"MEMORY_FILE_PATH": "${workspaceFolder}/memory.jsonl"}, "startupTimeout": "2m"}
	}
	s := harness.New(b, M{"mcpServers": entries})
	s.StopDaemonAtEnd()
	var projects []string
	for i := range serverPairs {
		projects = append(projects, filepath.Dir(s.WriteFile(fmt.Sprint("project", i, "/README"), "")))
	}
	for _, project := range projects { // a project's first window ever fills the cache
		window := s.Raw("--shared", "--workspace", project)
		window.Initialize(wire.LatestLegacy, nil)
		testenv.Eventually(b, "every server's tools", func() bool { return listsAll(window) })
		window.Finish()
	}

	// The first pair is lighter than most. With a pair each, the servers in use are of average size.
	b.Run("the same pair", func(b *testing.B) {
		compareWindows(b, s, launch, projects, slices.Repeat(serverPairs[:1], len(projects)))
	})
	b.Run("a pair each", func(b *testing.B) { compareWindows(b, s, launch, projects, serverPairs) })
}

func compareWindows(b *testing.B, s *harness.Setup, launch launcher, projects []string, usedByWindow [][]string) {
	var proxied, own, direct, cold, warm []float64
	for b.Loop() {
		s.MustRun("stop")
		m := measureDaemon(b, s, projects, usedByWindow)
		alone := measureDirect(b, s, launch, projects, usedByWindow)
		proxied = append(proxied, m.totalMB)
		own = append(own, m.ownMB)
		direct = append(direct, alone)
		cold = append(cold, m.listMS[0])
		warm = append(warm, m.listMS[1:]...)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(stats.MedianRatio(proxied, direct), "PSS-ratio")
	b.ReportMetric(stats.Median(proxied), "proxied-MB")
	b.ReportMetric(stats.Median(own), "daemon-and-relays-MB")
	b.ReportMetric(stats.Median(direct), "direct-MB")
	b.ReportMetric(stats.Median(cold), "ms/list-starting-the-daemon")
	b.ReportMetric(stats.Median(warm), "ms/list")
}

func listsAll(window *harness.Raw) bool {
	tools := window.Request("tools/list", M{}).Get("result.tools.#.name").Raw
	return !slices.ContainsFunc(benchFleet, func(name string) bool { return !strings.Contains(tools, `"`+name+"__") })
}

type measurement struct {
	totalMB, ownMB float64
	listMS         []float64
}

func measureDaemon(b *testing.B, s *harness.Setup, projects []string, usedByWindow [][]string) (m measurement) {
	var windows []*harness.Raw
	var pids []int
	for i, project := range projects {
		began := time.Now()
		window := s.Raw("--shared", "--workspace", project)
		window.Initialize(wire.LatestLegacy, nil)
		if !listsAll(window) {
			b.Fatal("the first list lacks a server")
		}
		m.listMS = append(m.listMS, float64(time.Since(began).Microseconds())/1000)
		for _, name := range usedByWindow[i] {
			callFirstTool(window, name, name+"__", project)
		}
		windows = append(windows, window)
		pids = append(pids, window.Pid())
	}
	status := s.Status()
	if running := status.Get(`servers.#.instances.#(state=="ready")#|@flatten|#`).Int(); running != int64(2*len(projects)) {
		b.Fatalf("%d servers run: %s", running, status.Raw)
	}
	pids = append(pids, int(status.Get("processes.0.pid").Int()))
	time.Sleep(settleTime)
	for _, pid := range pids {
		m.ownMB += pss(pid)
		m.totalMB += treePSS(pid)
	}
	for _, window := range windows {
		window.Finish()
	}
	s.MustRun("stop")
	return m
}

func measureDirect(b *testing.B, s *harness.Setup, launch launcher, projects []string, usedByWindow [][]string) (megabytes float64) {
	var pids []int
	for i, project := range projects {
		for _, name := range benchFleet {
			command := launch(publicServers[name], b, project)
			cmd := exec.Command(command[0], command[1:]...)
			cmd.Dir = project
			cmd.Env = append(slices.Clip(s.Env), "MEMORY_FILE_PATH="+filepath.Join(project, "memory.jsonl"))
			server := harness.NewRaw(harness.Start(b, cmd))
			defer server.Kill()
			defer server.Stdin.Close() // or the child of npx outlives it
			server.Initialize(wire.LatestLegacy, nil)
			server.Request("tools/list", M{})
			if slices.Contains(usedByWindow[i], name) {
				callFirstTool(server, name, "", project)
			}
			pids = append(pids, server.Pid())
		}
	}
	time.Sleep(settleTime)
	for _, pid := range pids {
		megabytes += treePSS(pid)
	}
	return megabytes
}

// callFirstTool takes any answer, since some of the servers can only fail without a network.
func callFirstTool(client *harness.Raw, server, prefix, project string) {
	call := publicServers[server].calls[0]
	client.Request("tools/call", M{"name": prefix + call[0], "arguments": json.RawMessage(strings.ReplaceAll(call[1], "@", project))})
}

var pssLine = regexp.MustCompile(`\nPss:\s*(\d+) kB`)

// pss returns the proportional memory of a process, in MB.
func pss(pid int) float64 {
	rollup, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
	match := pssLine.FindSubmatch(rollup)
	if match == nil {
		return 0
	}
	kilobytes, _ := strconv.Atoi(string(match[1]))
	return float64(kilobytes) / 1024
}

// treePSS is pss with all of the process's descendants.
func treePSS(pid int) float64 {
	megabytes := pss(pid)
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(children)) {
			child, _ := strconv.Atoi(field)
			megabytes += treePSS(child)
		}
	}
	return megabytes
}
