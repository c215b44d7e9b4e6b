//go:build linux

package e2e

import (
	"fmt"
	"os"
	"testing"
	"time"

	"mcp-agent-proxy/bench/stats"
	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
)

// BenchmarkAgainstBaseline sets runs against those of another build, which $BASELINE names.
// The two take turns, so that the machine's drift falls on both alike.
func BenchmarkAgainstBaseline(b *testing.B) {
	baseline := os.Getenv("BASELINE")
	if baseline == "" {
		b.Skip("set BASELINE to the path of another build of the proxy")
	}
	agent := func(steps int) func(int) harness.M {
		return func(round int) harness.M {
			return harness.M{"prompt": fmt.Sprint("run", round), "max_steps": steps, "write_roots": []string{"."}}
		}
	}
	for _, c := range []struct {
		name, tool string
		model      modeltest.Script
		args       func(round int) harness.M
	}{
		{"20 reads", "run_agent", repeating(readFile, 20), agent(20)},
		{"200 reads", "run_agent", repeating(readFile, 200), agent(200)},
		{"20 writes", "run_agent", repeating(writeFile, 20), agent(20)},
		{"empty workflow", "run_workflow", repeating(readFile, 1), func(int) harness.M { return harness.M{"script": "return 1"} }},
		{"1000 tasks", "run_workflow", repeating(readFile, 1), func(int) harness.M { return fanOut(1000) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			builds := []*timedBuild{startBuild(b, harness.Binary(b), c.model), startBuild(b, baseline, c.model)}
			for round := 0; b.Loop(); round++ {
				for i := range builds {
					builds[(i+round)%len(builds)].run(b, c.tool, c.args(round))
				}
			}
			ours, theirs := builds[0], builds[1]
			b.ReportMetric(stats.MedianRatio(ours.times, theirs.times), "time-ratio")
			b.ReportMetric(float64(ours.cpu())/float64(theirs.cpu()), "cpu-ratio")
		})
	}
}

// A timedBuild is a running proxy, and what its runs have taken.
type timedBuild struct {
	proxy     *harness.Session
	cpuBefore time.Duration
	times     []time.Duration
}

func startBuild(b *testing.B, binary string, script modeltest.Script) *timedBuild {
	proxy, _ := benchBinary(b, binary, script, harness.M{
		"runs":   harness.M{"writeRoots": []string{"."}},
		"limits": harness.M{"maxTasks": 1000, "maxFanOut": 1000, "tokenBudget": 100_000_000},
	})
	return &timedBuild{proxy: proxy, cpuBefore: stats.CPUTime(proxy.Process.Pid())}
}

func (t *timedBuild) run(b *testing.B, tool string, args harness.M) {
	began := time.Now()
	mustComplete(b, t.proxy.Finish(tool, args))
	t.times = append(t.times, time.Since(began))
}

// cpu includes what the proxy does between runs, such as writing its call log.
func (t *timedBuild) cpu() time.Duration { return stats.CPUTime(t.proxy.Process.Pid()) - t.cpuBefore }
