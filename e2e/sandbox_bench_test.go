//go:build linux

package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"mcp-agent-proxy/bench/stats"
	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/testenv"
)

// BenchmarkSandbox alternates one command of an agent's with the sandbox and without it, on each back end.
func BenchmarkSandbox(b *testing.B) {
	bwrap := testenv.Need(b, "bwrap", "install bubblewrap")
	unshare := testenv.Need(b, "unshare", "install util-linux")
	for _, backend := range []struct {
		name    string
		wrapper []string
	}{
		{"bubblewrap", nil},
		// The proxy falls back to Landlock where it cannot run bwrap.
		{"Landlock", []string{unshare, "--map-root-user", "--mount", "sh", "-ec", `mount --bind /dev/null "$0"; exec "$@"`, bwrap}},
	} {
		b.Run(backend.name, func(b *testing.B) {
			command := []string{"echo", "it ran"}
			timer := newToolTimer(b, harness.M{
				"commands": harness.M{"bare": harness.M{"run": command}, "confined": harness.M{"run": command, "sandbox": true}},
				"runs":     harness.M{"allowedTools": []string{"command_*"}},
			})
			timer.WriteFile("a.txt", smallFile)
			product := func(args ...string) *harness.Process {
				line := slices.Concat(backend.wrapper, []string{timer.Binary}, timer.Args(args...))
				cmd := exec.Command(line[0], line[1:]...)
				cmd.Dir, cmd.Env = timer.Workspace, timer.Env
				return harness.Start(b, cmd)
			}
			if report := product("doctor").Finish().Stdout; !strings.Contains(report, backend.name+" passed its probe") {
				b.Fatalf("want the sandbox to be %s:\n%s", backend.name, report)
			}
			timer.proxy = harness.Client{}.Stdio(product("serve"))
			run := func(tool string) time.Duration {
				call := timer.time(tool, harness.M{})
				if !strings.Contains(call.result, "it ran") {
					b.Fatal(call.result)
				}
				return call.took
			}

			run("command_confined") // the first one probes the sandbox
			var bare, added []time.Duration
			for b.Loop() {
				without := run("command_bare")
				bare, added = append(bare, without), append(added, run("command_confined")-without)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(inMS(stats.Median(bare), 1), "bare-ms")
			b.ReportMetric(inMS(stats.Median(added), 1), "added-ms")
		})
	}
}
