//go:build linux

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcp-agent-proxy/bench/stats"
	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/testenv"
	"mcp-agent-proxy/internal/wire"
)

// interfaces are the ways in which a client reaches the proxy. The others are set against the first.
var interfaces = []struct {
	name    string
	connect func(*harness.Setup) *harness.Session
}{
	{"stdio", func(s *harness.Setup) *harness.Session {
		return agreeable(wire.LatestLegacy).Stdio(s.Start("serve"))
	}},
	{"daemon", func(s *harness.Setup) *harness.Session {
		s.StopDaemonAtEnd()
		return agreeable(wire.LatestLegacy).Stdio(s.Start("serve", "--shared"))
	}},
	{"http-legacy", overHTTP(wire.LatestLegacy)},
	{"http-modern", overHTTP(wire.Latest)},
}

func overHTTP(revision string) func(*harness.Setup) *harness.Session {
	return func(s *harness.Setup) *harness.Session {
		server := s.HTTP()
		return agreeable(revision).HTTP(server, server.Token)
	}
}

// agreeable is a client that answers every request at once.
func agreeable(revision string) harness.Client {
	return harness.Client{Protocol: revision, Options: &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return fillsIn("answer", "yes"), nil
		},
		CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
			return &mcp.CreateMessageResult{Role: "assistant", Model: "m", Content: &mcp.TextContent{Text: "sampled"}}, nil
		},
	}}
}

// A feature is something that a client asks for.
type feature struct {
	name    string
	model   modeltest.Script // may be nil
	servers int              // copies of the conformance fixture, named s0 and on
	catalog string
	// prepare is not timed, and returns the request that is.
	prepare func(*testing.B, *harness.Session) (request func())
}

func runFeatures() []feature {
	document := strings.Repeat("A sentence, with a \"quote\" and a café.\n", 5000)
	saysDocument := func(*modeltest.Request) modeltest.Reply { return modeltest.Say(document) }
	return []feature{
		{name: "agent of 1 step", model: repeating(readFile, 1), prepare: finishing("run_agent", harness.M{"prompt": "go"})},
		{name: "agent of 200 steps", model: repeating(readFile, 200), prepare: finishing("run_agent", harness.M{"prompt": "go", "max_steps": 200})},
		{name: "agent with 200 kB in and out", model: saysDocument, prepare: finishing("run_agent", harness.M{"prompt": document})},
		{name: "agent with memory", model: repeating(readFile, 1), prepare: finishing("run_agent", harness.M{"prompt": "How is it deployed?", "agent_id": "a"})},
		{name: "agent that delegates", model: delegatesOnce, prepare: finishing("run_agent", harness.M{"prompt": "go", "max_depth": 1})},
		{name: "resume after 50 steps", model: repeating(readFile, 50), prepare: resuming},
		{name: "empty workflow", prepare: finishing("run_workflow", harness.M{"script": "return 1"})},
		{name: "workflow of 200 tasks", model: repeating(readFile, 2), prepare: finishing("run_workflow", fanOut(200))},
		{name: "workflow of 20 writers in line", model: repeating(readFile, 1), prepare: finishing("run_workflow", harness.M{"write_roots": []string{"."},
			"script": `await parallel(Array.from({length: 20}, (_, n) => () => task({prompt: "task " + n, write_roots: ["src"]})))`})},
		{name: "workflow of 100 calls", servers: 1, prepare: finishing("run_workflow", harness.M{"allowed_tools": []string{"s0__*"},
			"script": `for (let n = 0; n < 100; n++) await tools.s0__test_simple_text({})`})},
		{name: "workflow with a question", prepare: finishing("run_workflow", harness.M{"script": `if (await ask("Go on?") !== "yes") throw "no answer"`})},
		{name: "get_run with 50 steps", model: repeating(readFile, 50), prepare: readingSteps},
		{name: "cancel_run", model: doneAfter(make(chan struct{})), prepare: cancelling},
	}
}

func fleetFeatures(servers int) []feature {
	all := []feature{
		{name: "list of tools", prepare: listingTools},
		{name: "fleet_status", prepare: calling("fleet_status", nil, "ready")},
		{name: "find_tools", catalog: "search", prepare: calling("find_tools", harness.M{"query": "simple text"}, "test_simple_text")},
		{name: "prompt", prepare: gettingPrompt},
		{name: "resource", prepare: readingResource},
		{name: "sampling", prepare: calling("s0__test_input_required_result_sampling", nil, "sampled")},
	}
	for i := range all {
		all[i].name = fmt.Sprint(all[i].name, " with ", servers, " servers")
		all[i].servers = servers
	}
	return all
}

func finishing(tool string, args harness.M) func(*testing.B, *harness.Session) func() {
	return func(b *testing.B, proxy *harness.Session) func() {
		return func() { mustComplete(b, proxy.Finish(tool, args)) }
	}
}

func calling(tool string, args harness.M, want string) func(*testing.B, *harness.Session) func() {
	return func(b *testing.B, proxy *harness.Session) func() {
		return func() {
			if got := proxy.MustCall(tool, args); !strings.Contains(got.Text, want) {
				b.Fatalf("want %q in %q", want, got.Text)
			}
		}
	}
}

func delegatesOnce(r *modeltest.Request) modeltest.Reply {
	if r.Prompt == "go" && r.Turn == 1 {
		return modeltest.Use("delegate", harness.M{"prompt": "read", "role": "scout"})
	}
	return modeltest.Say("done")
}

func resuming(b *testing.B, proxy *harness.Session) func() {
	id := proxy.Finish("run_agent", harness.M{"prompt": "go", "max_steps": 50}).Get("run_id").Str
	return finishing("run_agent", harness.M{"resume": id, "prompt": "go on"})(b, proxy)
}

func readingSteps(b *testing.B, proxy *harness.Session) func() {
	id := proxy.Finish("run_agent", harness.M{"prompt": "go", "max_steps": 50}).Get("run_id").Str
	return calling("get_run", harness.M{"run_id": id, "steps": true}, "read_file")(b, proxy)
}

func cancelling(b *testing.B, proxy *harness.Session) func() {
	id := proxy.MustCall("run_agent", harness.M{"prompt": "go", "wait_secs": 0}).Get("run_id").Str
	return func() {
		if got := proxy.Call("cancel_run", harness.M{"run_id": id}); got.Get("status").Str != "cancelled" {
			b.Fatal(got.Text)
		}
	}
}

func listingTools(_ *testing.B, proxy *harness.Session) func() {
	return func() { proxy.ToolNames() }
}

func gettingPrompt(b *testing.B, proxy *harness.Session) func() {
	return func() {
		if _, err := proxy.GetPrompt(b.Context(), &mcp.GetPromptParams{Name: "s0__test_simple_prompt"}); err != nil {
			b.Fatal(err)
		}
	}
}

func readingResource(b *testing.B, proxy *harness.Session) func() {
	return func() {
		if _, err := proxy.ReadResource(b.Context(), &mcp.ReadResourceParams{URI: "test://static-text"}); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkInterfaces makes the same request of four proxies in turn, each through another interface.
func BenchmarkInterfaces(b *testing.B) {
	for _, f := range slices.Concat(runFeatures(), fleetFeatures(2), fleetFeatures(20)) {
		b.Run(f.name, f.measure)
	}
}

func (f feature) measure(b *testing.B) {
	config := f.config(b)
	var proxies []*harness.Session
	for _, via := range interfaces {
		s := harness.New(b, config)
		s.WriteFile("a.txt", smallFile)
		proxy := via.connect(s)
		testenv.Eventually(b, "the servers", func() bool {
			return len(proxy.MustCall("fleet_status", nil).Get(`servers.#(state=="ready")#`).Array()) == f.servers
		})
		f.prepare(b, proxy)() // opens the store and the connections
		proxies = append(proxies, proxy)
	}
	took := make([][]time.Duration, len(proxies))
	for round := 0; b.Loop(); round++ {
		for turn := range proxies {
			i := (round + turn) % len(proxies)
			request := f.prepare(b, proxies[i])
			began := time.Now()
			request()
			took[i] = append(took[i], time.Since(began))
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(inMS(stats.Median(took[0]), 1), interfaces[0].name+"-ms")
	for i := 1; i < len(interfaces); i++ {
		b.ReportMetric(stats.MedianRatio(took[i], took[0]), interfaces[i].name+"-ratio")
	}
}

func (f feature) config(b *testing.B) harness.M {
	servers := harness.M{}
	for i := range f.servers {
		servers[fmt.Sprint("s", i)] = fixtureAt(b, wire.Latest)
	}
	config := harness.M{
		"mcpServers": servers,
		"catalog":    cmp.Or(f.catalog, "full"),
		"runs":       harness.M{"allowedTools": []string{"*"}, "writeRoots": []string{"."}},
		"limits":     harness.M{"tokenBudget": 100_000_000},
	}
	return modeltest.StartWith(b, modeltest.Options{Forget: true}, f.model).Config(modeltest.Anthropic, config)
}
