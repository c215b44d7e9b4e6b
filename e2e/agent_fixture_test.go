package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/testenv"
)

// An agentLab is the product with a scripted model, and a client connected to it.
type agentLab struct {
	*harness.Setup
	*harness.Session
	t     *testing.T
	model *modeltest.Server
}

// newAgentLab is for behaviour that is the same on a cluster.
func newAgentLab(t *testing.T, script modeltest.Script, config harness.M) *agentLab {
	t.Helper()
	model := modeltest.Start(t, script)
	s := harness.Scenario(t, model.Config(modeltest.Anthropic, config))
	return &agentLab{s, s.Connect(), t, model}
}

// newLocalAgentLab is for what becomes of a run that lives in the proxy's own process.
func newLocalAgentLab(t *testing.T, script modeltest.Script, config harness.M) *agentLab {
	t.Helper()
	model := modeltest.Start(t, script)
	s := harness.New(t, model.Config(modeltest.Anthropic, config))
	return &agentLab{s, s.Connect(), t, model}
}

// another is the same lab as a second process sees it.
func (l *agentLab) another() *agentLab { return &agentLab{l.Setup, l.Connect(), l.t, l.model} }

// agent runs an agent to its end, and checks that as expect does.
func (l *agentLab) agent(args harness.M, status string, parts ...string) harness.Result {
	l.t.Helper()
	return l.expect(l.Finish("run_agent", args), status, parts...)
}

// expect checks a run's status, and that its text holds each of parts.
func (l *agentLab) expect(r harness.Result, status string, parts ...string) harness.Result {
	l.t.Helper()
	if r.Get("status").Str != status || r.IsError != (status != "completed" && status != "running") {
		l.t.Fatalf("want the status %q, got isError %v: %s\n%s", status, r.IsError, r.Text, r.Structured)
	}
	wantParts(l.t, r.Text, parts...)
	return r
}

// refused checks that an agent is refused before any model call, at admission or at its start.
func (l *agentLab) refused(args harness.M, parts ...string) {
	l.t.Helper()
	before := l.model.Count()
	r := l.Finish("run_agent", args)
	if !r.IsError || l.model.Count() != before {
		l.t.Errorf("%v was not refused: %s", args, r.Text)
	}
	wantParts(l.t, r.Text, parts...)
}

// begin starts an agent, waits until the model has been asked n more times, and returns the run's id.
func (l *agentLab) begin(args harness.M, n int) string {
	l.t.Helper()
	n += l.model.Count()
	args["wait_secs"] = 0
	id := l.expect(l.Call("run_agent", args), "running").Get("run_id").Str
	l.asked(n)
	return id
}

func (l *agentLab) asked(n int) {
	l.t.Helper()
	testenv.Eventually(l.t, fmt.Sprint("model call ", n), func() bool { return l.model.Count() >= n })
}

func (l *agentLab) await(id, status string, parts ...string) harness.Result {
	l.t.Helper()
	return l.expect(l.Finish("get_run", harness.M{"run_id": id}), status, parts...)
}

func (l *agentLab) last() *modeltest.Request { return l.model.Requests()[l.model.Count()-1] }

func (l *agentLab) wantMetrics(want map[string]int64) {
	l.t.Helper()
	metrics := l.MustCall("fleet_status", nil).Get("metrics")
	for path, n := range want {
		if got := metrics.Get(path); !got.Exists() || got.Int() != n {
			l.t.Errorf("want %s = %d in %s", path, n, metrics.Raw)
		}
	}
}

func (l *agentLab) file(name string) string {
	data, err := os.ReadFile(filepath.Join(l.Workspace, name))
	if err != nil {
		return "(missing)"
	}
	return string(data)
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

// obedientModel takes its orders from the user's last message, after "do:". Each line is a turn,
// of calls written as "name args" and joined by " & ". It then answers with all
// their results, a line each, which start with "error: " where the call failed.
func obedientModel(r *modeltest.Request) modeltest.Reply {
	var orders, results []string
	for _, m := range r.Messages {
		if _, after, ok := strings.Cut(m.Text, "do:"); ok && m.Role == "user" {
			orders, results = strings.FieldsFunc(after, func(r rune) bool { return r == '\n' }), nil
			continue
		}
		if len(m.Calls) > 0 {
			orders = orders[1:]
		}
		for _, result := range m.Results {
			if result.IsError {
				result.Text = "error: " + result.Text
			}
			results = append(results, strings.Join(strings.Fields(result.Text), " "))
		}
	}
	if len(orders) == 0 {
		return modeltest.Say(strings.Join(append(results, "end"), "\n"))
	}
	var reply modeltest.Reply
	for call := range strings.SplitSeq(orders[0], " & ") {
		name, args, _ := strings.Cut(call, " ")
		reply.Calls = append(reply.Calls, modeltest.Call{Name: name, Args: args})
	}
	return reply
}

// orders is a prompt for obedientModel.
func orders(turns ...string) string { return "do:" + strings.Join(turns, "\n") }

// wantAnswers checks each line of obedientModel's answer against a part. One that starts
// with "!" must be an error, and any other must not.
func wantAnswers(t *testing.T, r harness.Result, parts ...string) {
	t.Helper()
	lines := strings.Split(r.Get("result").Str, "\n")
	if len(lines) != len(parts)+1 {
		t.Fatalf("want %d results, got:\n%s", len(parts), r.Text)
	}
	for i, part := range parts {
		part, failed := strings.CutPrefix(part, "!")
		if !strings.Contains(lines[i], part) || strings.HasPrefix(lines[i], "error: ") != failed {
			t.Errorf("result %d: want %q (an error: %v), got %q", i+1, part, failed, lines[i])
		}
	}
}

// A ledger is an MCP server in the test's process, which notes every change that it is asked for.
// Its tool add changes things; peek only reads; browse reads the open world.
type ledger struct {
	*mcp.Server
	config harness.M // its entry in mcpServers

	mu      sync.Mutex
	entries []string
}

func newLedger(t *testing.T) *ledger {
	l := &ledger{Server: mcp.NewServer(&mcp.Implementation{Name: "ledger", Version: "1"}, nil)}
	l.offer("add", nil, func(_ context.Context, args gjson.Result) string { return l.add(args) })
	l.offer("peek", &mcp.ToolAnnotations{ReadOnlyHint: true}, func(_ context.Context, args gjson.Result) string { return "peeked " + args.Raw })
	l.offer("browse", &mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(true)}, func(context.Context, gjson.Result) string { return "a page" })
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return l.Server }, nil))
	t.Cleanup(web.Close)
	l.config = harness.M{"url": web.URL, "startupTimeout": testenv.Patience.String()}
	return l
}

func (l *ledger) offer(name string, hints *mcp.ToolAnnotations, answer func(context.Context, gjson.Result) string) {
	l.AddTool(&mcp.Tool{Name: name, Annotations: hints, InputSchema: harness.M{"type": "object"}},
		func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: answer(ctx, gjson.ParseBytes(r.Params.Arguments))}}}, nil
		})
}

func (l *ledger) add(args gjson.Result) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = append(l.entries, args.Get("n").String())
	return "added " + args.Get("n").String()
}

func (l *ledger) added() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.entries)
}

// permissive is a config that lets runs ask for everything, with the ledger as the server "l".
func (l *ledger) permissive() harness.M {
	return harness.M{"mcpServers": harness.M{"l": l.config}, "runs": harness.M{"allowedTools": []string{"*"}, "writeRoots": []string{"."}}}
}
