//go:build linux

package e2e

import (
	"cmp"
	"go/build"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"mcp-agent-proxy/bench/stats"
	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/testenv"
)

// A toolTimer times one call of an agent's tool: from the model's reply that asks for it,
// to the request that brings its result. So the time includes the journal, and an agent's step.
type toolTimer struct {
	*harness.Setup
	b     *testing.B
	proxy *harness.Session
	calls chan modeltest.Reply
	timed chan timedCall

	writes bool // its agents may change the workspace
}

type timedCall struct {
	took   time.Duration
	result string
}

// newToolTimer starts no proxy yet.
func newToolTimer(b *testing.B, config harness.M) *toolTimer {
	t := &toolTimer{b: b, calls: make(chan modeltest.Reply, 1), timed: make(chan timedCall, 1)}
	asked := make(chan time.Time, 1)
	model := modeltest.StartWith(b, modeltest.Options{Forget: true}, func(r *modeltest.Request) modeltest.Reply {
		if r.Turn == 1 {
			asked <- time.Now()
			return <-t.calls
		}
		t.timed <- timedCall{time.Since(<-asked), r.Result()}
		return modeltest.Say("done")
	})
	t.Setup = harness.New(b, model.Config(modeltest.Anthropic, config))
	return t
}

func (t *toolTimer) time(tool string, args harness.M) timedCall {
	t.calls <- modeltest.Use(tool, args)
	options := harness.M{"prompt": "go", "allowed_tools": []string{tool}}
	if t.writes {
		options["write_roots"] = []string{"."}
	}
	mustComplete(t.b, t.proxy.Finish("run_agent", options))
	return <-t.timed
}

// searchTree is Go's source tree, or the folder in SEARCH_TREE.
func searchTree() string {
	return cmp.Or(os.Getenv("SEARCH_TREE"), filepath.Join(build.Default.GOROOT, "src"))
}

// BenchmarkSearchFiles alternates search_files and ripgrep.
func BenchmarkSearchFiles(b *testing.B) {
	ripgrep := testenv.Need(b, "rg", "install ripgrep")
	tree := searchTree()
	timer := newToolTimer(b, nil)
	timer.proxy = timer.Connect("--workspace", tree)
	timer.time("search_files", harness.M{"pattern": "warm"}) // reads the tree into the cache, and the first run looks for secrets in it
	for _, c := range []struct{ name, pattern string }{
		{"literal", `ErrUnexpectedEOF`},
		{"ignoring case", `(?i)deadline exceeded`},
		{"expression with a word", `func \(\w+ \*\w+\) Close\(`},
		{"expression without one", `\b[A-Z]{6,}[0-9]{3}\b`},
		{"common word", `return`},
		{"several words", `(?i)todo|fixme|hack`},
	} {
		b.Run(c.name, func(b *testing.B) {
			var ours, theirs []time.Duration
			var theirCPU time.Duration
			before := stats.CPUTime(timer.proxy.Process.Pid())
			for b.Loop() {
				call := timer.time("search_files", harness.M{"pattern": c.pattern})
				cmd := exec.Command(ripgrep, "--no-config", "--hidden", "--glob", "!.git", "--line-number", c.pattern, tree)
				began := time.Now()
				found, _ := cmd.Output() // it exits with 1 if nothing matches
				took := time.Since(began)
				if cmd.ProcessState.ExitCode() > 1 || strings.HasPrefix(call.result, "[no matches") != (len(found) == 0) {
					b.Fatalf("ripgrep (%v) found %d bytes, and search_files %.200q", cmd.ProcessState, len(found), call.result)
				}
				ours, theirs = append(ours, call.took), append(theirs, took)
				theirCPU += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(inMS(stats.Median(ours), 1), "ms")
			b.ReportMetric(inMS(stats.Median(theirs), 1), "rg-ms")
			b.ReportMetric(stats.MedianRatio(ours, theirs), "wall-ratio")
			b.ReportMetric(float64(stats.CPUTime(timer.proxy.Process.Pid())-before)/float64(theirCPU), "cpu-ratio")
		})
	}
}
