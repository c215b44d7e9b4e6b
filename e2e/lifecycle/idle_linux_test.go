package lifecycle

import (
	"fmt"
	"os/exec"
	"testing"
	"time"

	"mcp-agent-proxy/bench/stats"
	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/testenv"
)

// BenchmarkIdle reports the CPU time of a proxy that gets no request for 30 s, on a machine with 2,000 other processes.
func BenchmarkIdle(b *testing.B) {
	for range 2000 {
		bystander := exec.CommandContext(b.Context(), "sleep", "3600")
		if err := bystander.Start(); err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { bystander.Wait() })
	}
	for _, count := range []int{1, 50} {
		b.Run(fmt.Sprint(count, "servers"), func(b *testing.B) {
			servers := harness.M{}
			for i := range count {
				servers[fmt.Sprint("s", i)] = harness.M{"command": echoServer(b), "args": []string{"upstream"}}
			}
			proxy := harness.New(b, harness.M{"mcpServers": servers}).Connect()
			for name := range servers {
				testenv.Eventually(b, "the servers to start", func() bool { return proxy.ServerStatus(name).Get("state").Str == "ready" })
			}
			time.Sleep(5 * time.Second) // for what follows a start, such as the first scan of its processes
			before := stats.CPUTime(proxy.Process.Pid())
			for b.Loop() {
				time.Sleep(30 * time.Second)
			}
			b.ReportMetric((stats.CPUTime(proxy.Process.Pid())-before).Seconds()*1000/float64(b.N), "cpu-ms")
		})
	}
}
