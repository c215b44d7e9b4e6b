package e2e

import (
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/testenv"
)

func TestMainJob(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"stdio", "http"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			runMainJob(t, transport)
		})
	}
}

const mainJobScript = `
phase("Read");
const answers = await parallel(args.files.map((file) => () => task({ label: file, prompt: "together " + file })));
phase("Merge");
return await task({ prompt: "merge " + answers.join(" + ") });`

// mainJobModel knows nothing but what its prompt and its tools tell it. The three
// agents that are asked to work together get no reply until all of them have asked.
func mainJobModel() modeltest.Script {
	var asked atomic.Int32
	together := make(chan struct{})
	return func(r *modeltest.Request) modeltest.Reply {
		verb, rest, _ := strings.Cut(r.Prompt, " ")
		switch {
		case verb == "merge":
			return modeltest.Say("merged: " + rest)
		case r.Turn > 1:
			return modeltest.Say(strings.ToUpper(r.Result()))
		}
		reply := modeltest.Use("filesystem__read_text_file", harness.M{"path": rest})
		if verb == "together" {
			if reply.Hold = together; asked.Add(1) == 3 {
				close(together)
			}
		}
		return reply
	}
}

// runMainJob does what the product is for, with the official TypeScript client
// in front of it and the three reference servers behind it.
func runMainJob(t *testing.T, transport string) {
	model := modeltest.Start(t, mainJobModel())
	apis := []string{modeltest.Anthropic, modeltest.Chat}
	providers := harness.M{}
	for _, api := range apis {
		providers[api] = harness.M{"api": api, "baseUrl": model.Settings(api).BaseURL, "apiKey": modeltest.Key}
	}
	servers := harness.RealServers(t, "filesystem", "memory", "everything")
	servers["broken"] = harness.M{"command": "no-such-mcp-server"}
	s := harness.New(t, harness.M{"mcpServers": servers, "providers": providers, "model": modeltest.Chat + "/test-model"})
	for name, content := range map[string]string{"a.txt": "apples", "b.txt": "bread", "c.txt": "cheese"} {
		s.WriteFile(name, content)
	}
	var client *harness.TypeScript
	if transport == "http" {
		client = s.TypeScriptHTTP(s.HTTP())
	} else {
		client = s.TypeScriptStdio()
	}
	// expect calls a tool, follows the run if it starts one, and looks for want in the text.
	expect := func(tool string, args harness.M, want string) harness.Result {
		t.Helper()
		result := client.Call(tool, args)
		testenv.Eventually(t, "the run to end", func() bool {
			if result.Get("status").Str == "running" {
				result = client.Call("get_run", harness.M{"run_id": result.Get("run_id").Str})
			}
			return result.Get("status").Str != "running"
		})
		if result.IsError || !strings.Contains(result.Text, want) {
			t.Fatalf("%s: want %q, got %+v", tool, want, result)
		}
		return result
	}

	published := []string{
		"filesystem__read_text_file", "memory__create_entities", "everything__echo",
		"run_agent", "run_workflow", "get_run", "cancel_run", "fleet_status",
	}
	testenv.Eventually(t, "every server's tools", func() bool {
		var names []string
		for _, name := range client.Do("listTools", harness.M{}).Get("tools.#.name").Array() {
			names = append(names, name.Str)
		}
		return !slices.ContainsFunc(published, func(name string) bool { return !slices.Contains(names, name) })
	})
	expect("filesystem__read_text_file", harness.M{"path": "a.txt"}, "apples")
	expect("everything__get-sum", harness.M{"a": 19, "b": 23}, "42")
	expect("memory__create_entities", harness.M{"entities": []harness.M{{"name": "Ada", "entityType": "person", "observations": []string{"likes tea"}}}}, "Ada")
	expect("memory__read_graph", nil, "likes tea")

	for _, api := range apis {
		run := expect("run_agent", harness.M{"prompt": "read b.txt", "model": api + "/test-model"}, "BREAD")
		if run.Get("status").Str != "completed" || run.Get("usage.output_tokens").Int() == 0 {
			t.Errorf("the agent on %s: %s", api, run.Structured)
		}
		last := model.Requests()[model.Count()-1]
		if last.API != api {
			t.Errorf("the agent on %s spoke %s", api, last.API)
		}
		if last.Has("filesystem__write_file") || last.Has("memory__create_entities") {
			t.Errorf("by default an agent was offered tools that change things: %v", last.ToolNames())
		}
	}

	run := expect("run_workflow", harness.M{"script": mainJobScript, "args": harness.M{"files": []string{"a.txt", "b.txt", "c.txt"}}}, "merged: APPLES + BREAD + CHEESE")
	if run.Get("status").Str != "completed" || run.Get("tasks.completed").Int() != 4 {
		t.Errorf("the workflow: %s", run.Structured)
	}
	expect("get_run", harness.M{"run_id": run.Get("run_id").Str}, "merged: APPLES + BREAD + CHEESE")

	fleet := expect("fleet_status", nil, "memory")
	if cause := fleet.Get(`servers.#(name=="broken").last_error`).Str; !strings.Contains(cause, "no-such-mcp-server") {
		t.Errorf("the server that cannot start shows the error %q", cause)
	}
	pid := fleet.Get(`servers.#(name=="memory").pid`).Int()
	if pid <= 1 {
		t.Fatalf("the memory server has no pid: %s", fleet.Structured)
	}
	memory, err := os.FindProcess(int(pid))
	if err == nil {
		err = memory.Kill()
	}
	if err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the signal to take effect", func() bool { return memory.Signal(syscall.Signal(0)) != nil })
	expect("memory__read_graph", nil, "likes tea")
	after := expect("fleet_status", nil, "memory").Get(`servers.#(name=="memory")`)
	if after.Get("state").Str != "ready" || after.Get("restarts").Int() != 1 || after.Get("pid").Int() == pid {
		t.Errorf("after kill -9 of %d: %s", pid, after)
	}
}
