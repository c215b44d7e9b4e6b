package acp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"mcp-agent-proxy/internal/agent"
	"mcp-agent-proxy/internal/agent/acp"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/testenv"
	"mcp-agent-proxy/internal/workspace"
)

func TestMain(m *testing.M) {
	acp.Init()
	goleak.VerifyTestMain(m)
}

// A host stands for the run around an external agent.
type host struct {
	agent.External
	entries    []task.Entry
	journalErr error
	called     chan string
}

func (h *host) Append(_ context.Context, e task.Entry) error {
	h.entries = append(h.entries, e)
	return h.journalErr
}

func (h *host) List() (tools []task.Tool) {
	for _, name := range []string{"read_file", "search_files", "edit_file", "docs__find", "docs__slow", "docs__save"} {
		tools = append(tools, task.Tool{Name: name, ReadOnly: name != "edit_file" && name != "docs__save",
			InputSchema: json.RawMessage(`{"type":"object","properties":{"n":{"type":"integer"}}}`)})
	}
	return tools
}

func (h *host) Call(ctx context.Context, _, name string, args json.RawMessage) (task.ToolResult, error) {
	if h.called <- name; name == "docs__slow" {
		<-ctx.Done()
		return task.ToolResult{}, ctx.Err()
	}
	return task.TextResult(name + " got " + string(args)), nil
}

func newHost(t *testing.T, orders ...string) *host {
	root := t.TempDir()
	h := &host{called: make(chan string, 100)}
	h.External = agent.External{
		Command: testenv.GoTool(t, "mcp-agent-proxy/internal/agent/acp/testdata/puppet"), Env: testenv.Env(t), Dir: root,
		Options: task.Options{Prompt: strings.Join(orders, "\n"), Profile: "coder"}, Tools: h, Journal: h,
		Allows: workspace.Folder{Root: root, Rights: grant.Grant{Write: grant.Scope{Roots: []string{"src"}}}}.Allows,
	}
	return h
}

func (h *host) run(t *testing.T) task.Completion { return acp.Run(t.Context(), h.External) }

func (h *host) steps() (steps []string) {
	for _, s := range agent.Steps(h.entries) {
		steps = append(steps, s.Thought+" | "+s.Action+" | "+s.Observation)
	}
	return steps
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func failsWith(t *testing.T, end task.Completion, words ...string) {
	t.Helper()
	for _, word := range words {
		if end.Status != task.Failed || !strings.Contains(end.Error, word) {
			t.Errorf("got %+v, want a failure that says %q", end, word)
		}
	}
}

func TestExampleAgent(t *testing.T) {
	t.Parallel()
	h := newHost(t, "Improve the project.")
	h.Command, h.Options.Model = testenv.GoTool(t, "github.com/coder/acp-go-sdk/example/agent"), "demo-deep"
	var progress []string
	h.Progress = func(e task.Event) { progress = append(progress, e.Message) }
	same(t, "end", h.run(t), task.Completion{Status: task.Completed, Text: "I understand you prefer not to make that change. I'll skip the configuration update."})
	steps := agent.Steps(h.entries)
	if len(steps) != 3 {
		t.Fatalf("steps: %q", h.steps())
	}
	same(t, "read", []string{steps[0].Action, steps[0].Observation}, []string{`read_file {"path":"/project/README.md"}`, "# My Project\n\nThis is a sample project..."})
	same(t, "edit", steps[1].Observation, "error: permission refused: the task may not write /project/config.json")
	same(t, "progress", slices.Contains(progress, "step 1: Reading project files"), true)
}

func TestToolsAreServedUnderTheGrant(t *testing.T) {
	t.Parallel()
	for _, revision := range []string{"", "2025-06-18"} {
		h := newHost(t, "!list", "!say Looking.", `!call docs__find {"n":9223372036854775807}`, `!call docs__find {"n":"x"}`, `!call docs__drop {}`, `!call docs__save {}`)
		h.Env = append(h.Env, "PUPPET_MCP="+revision)
		end := h.run(t)
		lines := strings.Split(end.Text, "\n")
		if end.Status != task.Completed || len(lines) != 6 {
			t.Fatalf("%+v", end)
		}
		for i, want := range []string{"read_file search_files edit_file docs__find docs__slow docs__save", `docs__find got {"n":9223372036854775807}`,
			"Invalid arguments for docs__find", "Its arguments are", `Unknown tool "docs__drop"`, "docs__save got {}"} {
			if !strings.HasPrefix(lines[i], want) {
				t.Errorf("outcome %d is %q, want %q", i, lines[i], want)
			}
		}
		same(t, "calls made", len(h.called), 2)
		same(t, "first step", h.steps()[0], "I need docs__find.\n\nLooking. | docs__find {\"n\":9223372036854775807} | docs__find got {\"n\":9223372036854775807}")
		same(t, "usage", h.entries[len(h.entries)-1].Usage, &task.Usage{InputTokens: 110, OutputTokens: 5, Cost: task.Cost{Unknown: true}})
	}
}

func TestToolsNeedTheToken(t *testing.T) {
	t.Parallel()
	h := newHost(t, `!call docs__find {}`)
	h.Env = append(h.Env, "PUPPET_SPOIL=x")
	failsWith(t, h.run(t), "the external agent failed")
	same(t, "calls made", len(h.called), 0)
}

func TestNoChangeWithoutTheJournal(t *testing.T) {
	t.Parallel()
	h := newHost(t, `!call docs__save {}`, `!ask {"kind":"edit","locations":[{"path":"src/a"}]}`, `!call docs__find {}`)
	h.journalErr = errors.New("disk full")
	same(t, "end", h.run(t), task.Completion{Status: task.Completed,
		Text: "docs__save was not called: it changes things, and the run's journal could not be written first: disk full\nrejected\ndocs__find got {}"})
}

func TestPermissionsFollowTheGrant(t *testing.T) {
	t.Parallel()
	h, outside := newHost(t), t.TempDir()
	if err := errors.Join(os.Mkdir(h.Dir+"/src", 0o755), os.WriteFile(h.Dir+"/.env", nil, 0o600), os.Symlink(outside, h.Dir+"/src/out"),
		os.Symlink("../.env", h.Dir+"/src/keys"), os.Symlink(outside+"/new", h.Dir+"/src/dangling")); err != nil {
		t.Fatal(err)
	}
	at := func(kind, path string) string {
		return fmt.Sprintf(`{"kind":%q,"locations":[{"path":%q}]}`, kind, h.Dir+"/"+path)
	}
	allowed := []string{
		at("read", "README.md"), at("edit", "src/new/a.go"), `{"kind":"search"}`, `{"kind":"think"}`,
		`{"kind":"edit","rawInput":{"file_path":"src/a.go","content":"/etc"}}`,
		`{"name":"mcp__fleet__docs__save","kind":"edit"}`, `{"title":"Tool: fleet/docs__find"}`, `{"title":"docs__find (fleet MCP Server): {\"n\":1}"}`,
		`{"kind":"other","title":"{}","_meta":{"gemini-cli":{"mcp":{"server_name":"fleet"}}}}`,
	}
	rejected := []string{
		at("read", ".env"), at("read", "src/keys"), at("read", "src/out/a"), at("edit", "README.md"), at("edit", "src/out/a"),
		at("edit", "src/dangling"), at("edit", "src/out/../a"), at("delete", "src/a.go"), fmt.Sprintf(`{"kind":"read","locations":[{"path":%q}]}`, outside),
		`{"kind":"edit"}`, `{"kind":"execute"}`, `{"kind":"fetch"}`, `{"kind":"switch_mode"}`, `{"kind":"other"}`,
		`{"kind":"edit","locations":[{"path":"src/a"}],"content":[{"type":"diff","path":"b","newText":""}]}`,
		`{"kind":"edit","locations":[{"path":"src/a"}],"rawInput":{"path":"~/b"}}`,
		`{"name":"mcp__fleet__docs__drop"}`, `{"name":"mcp__other__docs__find"}`, `{"kind":"edit","title":"fleet/read_file"}`, `{"name":"edit_file"}`,
		`{"title":"fleet/docs__find","_meta":{"gemini-cli":{"mcp":{"server_name":"proxy"}}}}`, `{"kind":"execute","rawInput":{"server":"fleet"}}`,
	}
	calls := slices.Concat(allowed, rejected)
	h.Options.Prompt = "!ask " + strings.Join(calls, "\n!ask ")
	end := h.run(t)
	answers := strings.Split(end.Text, "\n")
	if len(answers) != len(calls) {
		t.Fatalf("%+v", end)
	}
	for i, call := range calls {
		same(t, call, answers[i], map[bool]string{true: "allowed", false: "rejected"}[i < len(allowed)])
	}
}

func TestModelAndThinking(t *testing.T) {
	t.Parallel()
	h := newHost(t, "!about")
	h.Options.Model, h.Options.Thinking = "vendor/Large", "max"
	same(t, "choices", h.run(t).Text, h.Dir+" large xhigh")
	h.Options.Model = "huge"
	failsWith(t, h.run(t), `no model "huge"`, "small, large")
}

func TestResponseSchema(t *testing.T) {
	t.Parallel()
	h := newHost(t, "!say no", `!then "still no"`, "!then ```json 42```")
	h.Options.ResponseSchema = json.RawMessage(`{"type":"integer"}`)
	same(t, "repaired", h.run(t), task.Completion{Status: task.Completed, Text: "42", Value: json.RawMessage("42")})
	h.Options.Prompt = "!say no\n!then no\n!then no\n!then 42"
	end := h.run(t)
	failsWith(t, end, "after 2 repair turns")
	same(t, "bad answer", end.BadAnswer, true)
}

func TestEachTurnsTokensCount(t *testing.T) {
	t.Parallel()
	h := newHost(t, "!say no", "!then 42")
	h.Options.ResponseSchema = json.RawMessage(`{"type":"integer"}`)
	h.run(t)
	var total task.Usage
	for _, e := range h.entries {
		if e.Usage != nil {
			total.Add(*e.Usage)
		}
	}
	same(t, "usage", total, task.Usage{InputTokens: 2 * 110, OutputTokens: 2 * 5, Cost: task.Cost{Unknown: true}})
}

func TestSilenceIsNoAnswer(t *testing.T) {
	t.Parallel()
	const stopsShort = "!say I will run the tests.\n" + `!try {"kind":"execute"}`
	same(t, "asked again", newHost(t, stopsShort, "!then I could not.").run(t), task.Completion{Status: task.Completed, Text: "I could not."})
	end := newHost(t, stopsShort).run(t)
	failsWith(t, end, "gave no answer")
	same(t, "partial work", end.Text, "I will run the tests.")
	same(t, "an answer before a last call", newHost(t, "!say Done.", `!try {"kind":"think"}`).run(t), task.Completion{Status: task.Completed, Text: "Done."})
}

func TestBurstOfUpdates(t *testing.T) {
	t.Parallel()
	same(t, "end", newHost(t, "!flood 5000").run(t), task.Completion{Status: task.Completed, Text: strings.Repeat("x", 5000)})
}

func TestFailures(t *testing.T) {
	t.Parallel()
	for order, words := range map[string][]string{
		"!stop refusal":           {"refused"},
		"!stop max_turn_requests": {"cut off (max_turn_requests)"},
		"!stop cancelled":         {"cut off"},
		"!write no/such/file x":   {"the external agent failed", "no/such/file"},
		"!crash":                  {"stopped before its answer", "exit status 3", "out of string"},
	} {
		end := newHost(t, "!say So far.", order).run(t)
		failsWith(t, end, words...)
		same(t, "partial work", end.Text, "So far.")
	}
	h := newHost(t, "Go.")
	h.Args = []string{"login"}
	failsWith(t, h.run(t), "needs a login", "agents.coder.acp.env")
	h.Command = "no-such-agent"
	failsWith(t, h.run(t), "agents.coder.acp.command")
}

func (*host) Refused(string, json.RawMessage, string) {}
