// Package terminal times the commands of the built binary, from start to exit.
package terminal

import (
	"strings"
	"testing"
	"time"
)

var sizes = []size{
	{name: "small", servers: 3, projects: 5, adopted: 2, assets: 3, runs: 10, logLines: 100},
	{name: "large", servers: 200, projects: 500, adopted: 20, assets: 300, runs: 1000, logLines: 10_000},
}

// A command is timed on its own. Those before and after it set it up and undo it.
// URL stands for a server's address, and RUN for the longest run.
type command struct{ name, before, line, after string }

const (
	adopt     = "install claude-code --adopt"
	uninstall = "uninstall claude-code"
)

var commands = []command{
	{name: "help", line: "--help"},
	{name: "status", line: "status"},
	{name: "tools", line: "tools"},
	{name: "call", line: "call s0__tool0"},
	{name: "doctor", line: "doctor"},
	{name: "logs", line: "logs"},
	{name: "calls", line: "calls"},
	{name: "runs-list", line: "runs list"},
	{name: "runs-show", line: "runs show RUN"},
	{name: "runs-diff", line: "runs diff RUN"},
	{name: "runs-questions", line: "runs questions"},
	{name: "runs-prune", line: "runs prune"},
	{name: "memory-list", line: "memory list"},
	{name: "agent", line: "agent hello"},
	{name: "workflow", line: "workflow tasks.js"},
	{name: "import", line: "runs list --import ~/.claude.json"},
	{name: "add", line: "add new URL", after: "remove new"},
	{name: "disable", line: "disable s1", after: "enable s1"},
	{name: "install", line: "install claude-code", after: uninstall},
	{name: "adopt", line: adopt, after: uninstall},
	{name: "doctor-adopted", before: adopt, line: "doctor", after: uninstall},
	{name: "uninstall", before: adopt, line: uninstall},
}

func BenchmarkCommands(b *testing.B) {
	for _, n := range sizes {
		b.Run(n.name, func(b *testing.B) {
			u := newUser(b, n)
			for _, c := range commands {
				b.Run(c.name, func(b *testing.B) { u.measure(b, c) })
			}
		})
	}
}

func (u *user) measure(b *testing.B, c command) {
	var wall, cpu time.Duration
	for b.Loop() {
		u.run(b, c.before)
		took, used := u.run(b, c.line)
		wall += took
		cpu += used
		u.run(b, c.after)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(wall.Seconds()*1000/float64(b.N), "ms")
	b.ReportMetric(cpu.Seconds()*1000/float64(b.N), "cpu-ms")
}

// run runs a command line, unless it is empty, and returns its wall and processor times.
func (u *user) run(b *testing.B, line string) (wall, cpu time.Duration) {
	if line == "" {
		return 0, 0
	}
	cmd := u.Command(strings.Fields(strings.NewReplacer("URL", u.url, "RUN", u.runID).Replace(line))...)
	start := time.Now()
	out, err := cmd.CombinedOutput()
	if err != nil {
		b.Fatalf("%s: %v\n%s", line, err, out)
	}
	return time.Since(start), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}
