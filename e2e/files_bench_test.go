//go:build linux

package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"mcp-agent-proxy/bench/stats"
	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/testenv"
)

// against alternates a call of a tool, whose result must hold want, and a shell's line that does the like in dir.
func against(b *testing.B, dir, line, want string, call func() timedCall) {
	var ours, theirs []time.Duration
	for b.Loop() {
		timed := call()
		if !strings.Contains(timed.result, want) {
			b.Fatalf("want %q in %.300q", want, timed.result)
		}
		cmd := exec.Command("sh", "-c", line)
		cmd.Dir = dir
		began := time.Now()
		if _, err := cmd.Output(); err != nil {
			b.Fatalf("%s: %v", line, err)
		}
		ours, theirs = append(ours, timed.took), append(theirs, time.Since(began))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(inMS(stats.Median(ours), 1), "ms")
	b.ReportMetric(inMS(stats.Median(theirs), 1), "other-ms")
	b.ReportMetric(stats.MedianRatio(ours, theirs), "ratio")
}

// BenchmarkListFiles sets list_files against ripgrep's sorted list, on the tree that BenchmarkSearchFiles searches.
func BenchmarkListFiles(b *testing.B) {
	list := testenv.Need(b, "rg", "install ripgrep") + " --no-config --hidden --files --sort path"
	timer := newToolTimer(b, nil)
	timer.proxy = timer.Connect("--workspace", searchTree())
	timer.time("list_files", harness.M{"glob": "warm"})
	for _, c := range []struct{ name, glob, line string }{
		{"first page", "", list + " | head -1000"},
		{"glob", "**/{README,LICENSE}*", list + " --glob '**/{README,LICENSE}*'"},
	} {
		b.Run(c.name, func(b *testing.B) {
			against(b, searchTree(), c.line, "/", func() timedCall { return timer.time("list_files", harness.M{"glob": c.glob}) })
		})
	}
}

// BenchmarkLargeFile sets the tools that read and edit against sed, on a file of 20 MB.
// An edit also keeps both versions of the file in the store, for undo.
func BenchmarkLargeFile(b *testing.B) {
	const lines = 400_000
	var content strings.Builder
	for i := 1; i <= lines; i++ {
		fmt.Fprintf(&content, "\titems = append(items, item{%06d, \"some text\"})\n", i)
	}
	timer := newToolTimer(b, harness.M{"runs": harness.M{"writeRoots": []string{"."}}})
	timer.WriteFile("ours.go", content.String())
	timer.WriteFile("theirs.go", content.String())
	timer.proxy, timer.writes = timer.Connect(), true
	timer.time("list_files", harness.M{})
	measure := func(name, line, want string, call func() timedCall) {
		b.Run(name, func(b *testing.B) { against(b, timer.Workspace, line, want, call) })
	}
	read := func(offset int) func() timedCall {
		return func() timedCall { return timer.time("read_file", harness.M{"path": "ours.go", "offset": offset}) }
	}
	edit := func(old, replacement string) func() timedCall {
		return func() timedCall {
			return timer.time("edit_file", harness.M{"path": "ours.go", "old_string": old, "new_string": replacement})
		}
	}
	measure("read the start", "sed 600q theirs.go", "000001", read(1))
	measure("read the end", "sed -n '399500,$p' theirs.go", "400000", read(399_500))
	measure("edit", "sed -i 's/{399000,/{399000, 0,/' theirs.go && sync theirs.go", "Edited", edit("{399000,", "{399000, 0,"))
	measure("edit without a match", "sed -n '/{399001, other/p' theirs.go", "nearest text", edit(`item{399001, "other text"})`, ""))
}
