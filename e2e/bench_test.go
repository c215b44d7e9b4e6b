//go:build linux

package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"mcp-agent-proxy/bench/stats"
	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/testenv"
)

// These measure the built binary over stdio, with its journal on. Wall times
// include the scripted model, which runs on the same processors.

func benchProxy(b *testing.B, script modeltest.Script, config harness.M) (*harness.Session, *modeltest.Server) {
	return benchBinary(b, harness.Binary(b), script, config)
}

func benchBinary(b *testing.B, binary string, script modeltest.Script, config harness.M) (*harness.Session, *modeltest.Server) {
	model := modeltest.StartWith(b, modeltest.Options{Forget: true}, script)
	s := harness.New(b, model.Config(modeltest.Anthropic, config))
	s.Binary = binary
	s.WriteFile("a.txt", smallFile)
	proxy := s.Connect()
	proxy.MustCall("get_run", nil) // opens the store
	return proxy, model
}

// reportPeak reports the most memory that a process has had resident, and that less the pages of
// its binary. The system keeps those once for all processes, and how many it maps varies from run to run.
func reportPeak(b *testing.B, pid int) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		b.Fatal(err)
	}
	inMB := func(field string) float64 {
		kB, _ := strconv.ParseFloat(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]), 64)
		return kB * 1024 / 1e6
	}
	b.ReportMetric(inMB("VmHWM"), "peak-MB")
	b.ReportMetric(inMB("VmHWM")-inMB("RssFile"), "private-MB")
}

func inMS(d time.Duration, count int) float64 { return d.Seconds() * 1000 / float64(count) }

var smallFile = strings.Repeat("a line of a small file\n", 20)

// repeating has each agent take a step of one kind, until its last.
func repeating(step modeltest.Script, steps int) modeltest.Script {
	return func(r *modeltest.Request) modeltest.Reply {
		if r.Turn < steps {
			return step(r)
		}
		return modeltest.Say("done")
	}
}

// readFile and writeFile differ in each turn, or the run would be stopped for repeating itself.
func readFile(r *modeltest.Request) modeltest.Reply {
	return modeltest.Use("read_file", harness.M{"path": "a.txt", "limit": 100 + r.Turn})
}

// writeFile names its file after the prompt, since a run cannot replace a file that it has not read.
func writeFile(r *modeltest.Request) modeltest.Reply {
	return modeltest.Use("write_file", harness.M{"path": r.Prompt + ".txt", "content": fmt.Sprint(r.Turn, " apples")})
}

func fanOut(tasks int) harness.M {
	return harness.M{"script": fmt.Sprintf(`return (await parallel(Array.from({length: %d}, (_, n) => () => task({prompt: "task " + n})))).length`, tasks)}
}

func mustComplete(b *testing.B, r harness.Result) {
	if r.Get("status").Str != "completed" {
		b.Fatal(r.Text)
	}
}

func BenchmarkRunAgentStep(b *testing.B) {
	for _, c := range []struct {
		tool  string
		step  modeltest.Script
		steps int
	}{{"read_file", readFile, 20}, {"read_file", readFile, 200}, {"write_file", writeFile, 20}} {
		b.Run(fmt.Sprint(c.tool, "/", c.steps), func(b *testing.B) {
			runs := 0
			proxy, _ := benchProxy(b, repeating(c.step, c.steps), harness.M{"runs": harness.M{"writeRoots": []string{"."}}})
			before := stats.CPUTime(proxy.Process.Pid())
			for b.Loop() {
				runs++
				mustComplete(b, proxy.Finish("run_agent", harness.M{"prompt": fmt.Sprint("run", runs), "max_steps": c.steps, "write_roots": []string{"."}}))
			}
			b.ReportMetric(inMS(b.Elapsed(), b.N*c.steps), "ms/step")
			b.ReportMetric(inMS(stats.CPUTime(proxy.Process.Pid())-before, b.N*c.steps), "cpu-ms/step")
			if metrics := proxy.MustCall("fleet_status", nil).Get("metrics"); metrics.Get("steps").Int() != int64(b.N*c.steps) || metrics.Get("tool_failures").Int() > 0 {
				b.Fatal(metrics.Raw)
			}
		})
	}
}

func BenchmarkRunEmptyWorkflow(b *testing.B) {
	proxy, _ := benchProxy(b, repeating(readFile, 1), nil)
	for b.Loop() {
		mustComplete(b, proxy.Finish("run_workflow", harness.M{"script": "return 1"}))
	}
}

func BenchmarkRunTasks(b *testing.B) {
	for _, tasks := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(tasks), func(b *testing.B) {
			proxy, _ := benchProxy(b, repeating(readFile, 1), harness.M{"limits": harness.M{"maxTasks": tasks, "maxFanOut": tasks, "tokenBudget": 100_000_000}})
			for b.Loop() {
				mustComplete(b, proxy.Finish("run_workflow", fanOut(tasks)))
			}
			reportPeak(b, proxy.Process.Pid())
		})
	}
}

func BenchmarkRunWaitingAgents(b *testing.B) {
	const agents = 1000
	for b.Loop() {
		release := make(chan struct{})
		proxy, model := benchProxy(b, doneAfter(release), harness.M{"limits": harness.M{"maxLiveTasks": agents, "tokenBudget": 100_000_000}})
		measureWaiting(b, proxy, proxy.Process.Pid(), model, agents, release)
	}
}

func doneAfter(release chan struct{}) modeltest.Script {
	return func(*modeltest.Request) modeltest.Reply { return modeltest.Reply{Text: "done", Hold: release} }
}

// measureWaiting starts agents, and reports on the process that drives them while they all wait.
func measureWaiting(b *testing.B, proxy *harness.Session, pid int, model *modeltest.Server, agents int, release chan struct{}) {
	args := fanOut(agents)
	args["wait_secs"] = 0
	id := proxy.MustCall("run_workflow", args).Get("run_id").Str
	testenv.Eventually(b, "all agents to wait", func() bool { return model.Active() == agents })
	const idle = 5 * time.Second
	before := stats.CPUTime(pid)
	time.Sleep(idle)
	b.ReportMetric(100*float64(stats.CPUTime(pid)-before)/float64(idle), "cpu-%")
	reportPeak(b, pid)
	close(release)
	mustComplete(b, proxy.Finish("get_run", harness.M{"run_id": id}))
}
