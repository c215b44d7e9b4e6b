package e2e

import (
	"slices"
	"testing"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
)

// BenchmarkAgentStep times runs of 20 steps, with the journal on. The figure is an upper
// bound on our own cost: it includes the scripted model, the tool and the start of each run.
func BenchmarkAgentStep(b *testing.B) {
	const steps = 20
	for name, call := range map[string]modeltest.Reply{
		"read":  modeltest.Use("read_file", `{"path":"a"}`),
		"write": modeltest.Use("write_file", `{"path":"a","content":"apples"}`), // the journal and the file are synced
	} {
		b.Run(name, func(b *testing.B) {
			script := modeltest.Turns(append(slices.Repeat([]modeltest.Reply{call}, steps-1), modeltest.Say("done"))...)
			model := modeltest.StartWith(b, modeltest.Options{Forget: true}, script)
			s := harness.New(b, model.Config(modeltest.Anthropic, harness.M{"runs": harness.M{"writeRoots": []string{"."}}}))
			s.WriteFile("a", "apples")
			session := s.Connect()
			for b.Loop() {
				session.MustCall("run_agent", harness.M{"prompt": "go", "write_roots": []string{"."}})
			}
			if metrics := session.MustCall("fleet_status", nil).Get("metrics"); metrics.Get("steps").Int() != int64(b.N*steps) || metrics.Get("tool_failures").Int() > 0 {
				b.Fatal(metrics.Raw)
			}
			b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N*steps), "ms/step")
		})
	}
}
