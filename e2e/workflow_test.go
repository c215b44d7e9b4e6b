package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/testenv"
)

// heldUntil answers as sayDid does, once release is closed.
func heldUntil(release <-chan struct{}) modeltest.Script {
	return func(r *modeltest.Request) modeltest.Reply {
		reply := sayDid(r)
		reply.Hold = release
		return reply
	}
}

func (l *workflowLab) awaitLive(n int) {
	l.t.Helper()
	testenv.Eventually(l.t, fmt.Sprint(n, " agents at once"), func() bool { return l.model.Active() >= n })
}

func TestWorkflowTaskLimits(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	l := newWorkflowLab(t, harness.M{"limits": harness.M{"maxLiveTasks": 4, "maxTasks": 20}}, heldUntil(release))
	finish := l.begin("run_workflow", harness.M{"script": `
		return (await pipeline(Array(500).keys(), (i) => agent("job " + i))).filter(Boolean).length`})
	l.awaitLive(4)
	close(release)
	l.check(finish(), `status = "degraded"`, `result = 20`, `tasks = {"completed": 20}`, `notes ~ limit of 20 tasks.*limits.maxTasks`, `text ~ limits.maxTasks`)
	if l.model.Peak() != 4 || l.model.Count() != 20 {
		t.Errorf("%d agents ran, up to %d at once", l.model.Count(), l.model.Peak())
	}
}

// Each reply spends all that was reserved for its output.
func TestWorkflowBudgetHoldsWithSixteenAgents(t *testing.T) {
	t.Parallel()
	const budget = 1_000_000
	var billed atomic.Int64
	release := make(chan struct{})
	l := newWorkflowLab(t, nil, func(r *modeltest.Request) modeltest.Reply {
		reply := modeltest.Use("book__look", harness.M{"text": fmt.Sprint(r.Turn)})
		if r.Model != "" {
			reply.Hold, reply.Usage = release, &modeltest.Usage{Input: 100, Output: r.MaxOutput}
			billed.Add(100 + r.MaxOutput)
		}
		return reply
	})
	finish := l.begin("run_workflow", harness.M{"token_budget": budget, "script": `
		await pipeline(Array(16).keys(), (i) => agent("job " + i));
		return [await task({ prompt: "more" }).catch((error) => error.status), budget.spent()]`})
	l.awaitLive(16)
	close(release)
	result := finish()
	l.check(result, `status = "budget_exhausted"`, `tasks = {"budget_exhausted": 16}`, fmt.Sprintf(`result = ["budget_exhausted", %d]`, billed.Load()))
	if spent := billed.Load(); spent > budget || spent < budget*0.99 {
		t.Errorf("the model billed %d tokens of a budget of %d", spent, budget)
	}
}

func TestWorkflowBudgetCountsReservations(t *testing.T) {
	t.Parallel()
	asked := make(chan struct{})
	l := newWorkflowLab(t, nil, func(r *modeltest.Request) modeltest.Reply {
		if r.Prompt != "look wait" {
			close(asked)
			return modeltest.Reply{Hold: t.Context().Done()}
		}
		<-asked
		return sayDid(r)
	})
	result := l.Finish("run_workflow", harness.M{"script": `agent("held"); await tools.book__look({ text: "wait" }); return budget.spent()`})
	if reserved := l.model.Requests()[0].MaxOutput; result.Get("result").Int() <= reserved {
		t.Errorf("with %d output tokens reserved, the result is %s", reserved, result.Structured)
	}
}

func TestWorkflowClaimsAcrossRunsAndProcesses(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	l := newWorkflowLab(t, nil, func(r *modeltest.Request) modeltest.Reply {
		if promptLine(r) == "first" {
			return heldUntil(release)(r)
		}
		return sayDid(r)
	})
	// The task "apart" is admitted after the other, so its end shows that the other has its place in line.
	claim := func(name, root string) func() harness.Result {
		finish := l.begin("run_workflow", harness.M{"write_roots": []string{"."}, "script": fmt.Sprintf(`
			await Promise.all([task({ prompt: %q, writeRoots: [%q] }), task({ prompt: "apart from %[1]s", writeRoots: ["%[1]s"] })])`, name, root)})
		l.awaitQuestions("apart from " + name)
		return finish
	}
	finishes := []func() harness.Result{claim("first", "src"), claim("second", "src/deep")}
	l.connect()
	finishes = append(finishes, claim("third", "src"))

	l.Workspace = t.TempDir()
	l.connect()
	l.check(claim("elsewhere", "src")(), `status = "completed"`)

	close(release)
	for _, finish := range finishes {
		l.check(finish(), `status = "completed"`)
	}
	order := slices.DeleteFunc(l.questions(), func(name string) bool { return strings.HasPrefix(name, "apart") })
	if want := []string{"first", "elsewhere", "second", "third"}; !slices.Equal(slices.Compact(order), want) {
		t.Errorf("the tasks ran in the order %q, want %q", order, want)
	}
}

func TestWorkflowClaimsOfADeadOwnerAreFreed(t *testing.T) {
	t.Parallel()
	l := newWorkflowLab(t, nil, func(r *modeltest.Request) modeltest.Reply {
		if r.Number == 1 {
			<-r.Context.Done()
		}
		return sayDid(r)
	})
	args := harness.M{"write_roots": []string{"."}, "script": `agent("apart"); return await task({ prompt: "waiter", writeRoots: ["src"] })`}
	l.begin("run_workflow", harness.M{"write_roots": []string{"."}, "script": `await task({ prompt: "owner", writeRoots: ["src"] })`})
	l.awaitQuestions("owner")
	owner := l.Process

	l.connect()
	finish := l.begin("run_workflow", args)
	l.awaitQuestions("apart")
	owner.Kill()
	l.connect() // on a cluster, this brings a worker back
	l.check(finish(), `result = "did waiter"`)
}

func TestWorkflowSixteenWorktrees(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	l := newWorkflowLab(t, nil, func(r *modeltest.Request) modeltest.Reply {
		if r.Turn > 1 {
			return modeltest.Say(r.Result())
		}
		reply := modeltest.Use("edit_file", harness.M{"path": "shared", "old_string": promptLine(r), "new_string": "fixed"})
		reply.Hold = release
		return reply
	})
	l.commit()
	var bugs string
	for i := range 16 {
		bugs += fmt.Sprintf("bug %d.\n-\n-\n", i)
	}
	l.WriteFile("shared", bugs) // not committed
	const checkout = "git status --porcelain -b; git rev-parse HEAD; git ls-files --stage; git worktree list; cat shared"
	before := l.shell(checkout)

	finish := l.begin("run_workflow", harness.M{"write_roots": []string{"."}, "script": "" +
		"await pipeline(Array(16).keys(), (i) => task({ prompt: `bug ${i}.`, worktree: true, exactFiles: ['shared'] }));" +
		"return (await merge()).conflicts"})
	l.awaitLive(16)
	close(release)
	result := finish()
	l.check(result, `status = "completed"`, `result = []`, `branches.# = 17`, `branches.0.diffstat ~ 16 insertions`)
	if after := l.shell(checkout); after != before {
		t.Errorf("the checkout was\n%s\nand is\n%s", before, after)
	}
	l.shell(result.Get("branches.0.apply").Str)
	l.wantFile("shared", strings.Repeat("fixed\n-\n-\n", 16))
}

func TestWorkflowKeepsTheWorkOfATaskThatAResumeDrops(t *testing.T) {
	t.Parallel()
	l := newWorkflowLab(t, nil, func(r *modeltest.Request) modeltest.Reply {
		if r.Turn > 1 {
			<-r.Context.Done()
		}
		return modeltest.Use("write_file", harness.M{"path": "draft", "content": "begun"})
	})
	l.commit()
	l.begin("run_workflow", harness.M{"write_roots": []string{"."}, "script": `await agent("dropped", { worktree: true })`})
	l.awaitQuestions("dropped#2")
	id := l.newestRun()
	l.Process.Kill()
	l.connect()
	stopped := l.Finish("cancel_run", harness.M{"run_id": id}) // a cluster would carry it on
	if !harness.OnCluster() {                                  // there a worker commits it
		l.check(stopped, `notes.# = 1`, `notes.0 ~ "dropped" is not committed; resume the run`)
		_, checkout, _ := strings.Cut(stopped.Get("notes.0").Str, "from the worktree ")
		if draft, err := os.ReadFile(filepath.Join(checkout, "draft")); string(draft) != "begun" {
			t.Errorf("the worktree has %q, %v", draft, err)
		}
	}
	for range 2 {
		result := l.Finish("run_workflow", harness.M{"resume": id, "script": "return 1"})
		l.check(result, `result = 1`, `branches.#.label = ["dropped (from before the resume, and not used since)"]`, `notes.#(%"*committed*")# = []`)
		l.shell("rm -f draft; " + result.Get("branches.0.apply").Str)
		l.wantFile("draft", "begun")
	}
}

func TestWorkflowBreachesLeaveOtherCallsAlone(t *testing.T) {
	t.Parallel()
	for _, group := range []struct {
		limits   harness.M
		breaches map[string]string // script → the limit that its error names
	}{
		{harness.M{"scriptCpuSecs": 1}, map[string]string{
			`for (;;) {}`: "limits.scriptCpuSecs",
			`/^(?=a)(a+)+\1$/.test("a".repeat(99) + "!")`: "limits.scriptCpuSecs",
		}},
		{harness.M{"scriptMemoryMB": 32}, map[string]string{
			`"x".repeat(2 ** 28)`:           "limits.scriptMemoryMB",
			`new Array(1e9).fill(0)`:        "limits.scriptMemoryMB",
			`a=[];a[0]=a;a.flat(Infinity)`:  "stack limit",
			`JSON.parse("[".repeat(5e6))`:   "stack limit",
			`for (;;) log("x".repeat(1e4))`: "log limit",
		}},
	} {
		release := make(chan struct{})
		l := newWorkflowLab(t, harness.M{"limits": group.limits}, heldUntil(release))
		bystander := l.begin("run_workflow", harness.M{"script": `return await agent("bystander")`})
		l.awaitQuestions("bystander")
		for script, limit := range group.breaches {
			finish := l.begin("run_workflow", harness.M{"script": script})
			if got := l.MustCall("book__look", harness.M{"text": "x"}).Text; got != "did look x" {
				t.Errorf("beside %s, a call gave %q", script, got)
			}
			l.check(finish(), `status = "failed"`, `error ~ `+limit)
		}
		close(release)
		l.check(bystander(), `result = "did bystander"`)
	}
}

func TestWorkflowDefinitions(t *testing.T) {
	t.Parallel()
	const schema = `{"type":"object","required":["n"],"properties":{"n":{"type":"integer"}}}`
	s := harness.Scenario(t, harness.M{"workflows": harness.M{"double": "workspace/double.js"}})
	s.WriteFile("double.js", `export const meta = { description: "Doubles n.", inputSchema: `+schema+` }; return args.n * 2`)
	raw := s.Raw()
	raw.Initialize("2025-11-25", nil)
	tools := raw.Request("tools/list", harness.M{}).Get("result.tools")
	tool := func(name string) gjson.Result { return tools.Get(`#(name=="` + name + `")`) }

	// It has the script's schema, and the two arguments for the rights that the user can be asked for.
	const published = `["Doubles n.","object",["n"],{"type":"integer"},["write_roots","allowed_tools","n"]]`
	saved := tool("workflow_double")
	if saved.Get("[description,inputSchema.type,inputSchema.required,inputSchema.properties.n,inputSchema.properties.@keys]").Raw != published {
		t.Errorf("the saved workflow is published as %s", saved)
	}
	if got := tool("run_workflow").Get("inputSchema.properties.args.anyOf.#.type").Raw; got != `["object","string"]` {
		t.Errorf("the type of args is %q", got)
	}
	if n := len(tool("run_workflow").Get("description").Str); n == 0 || n > 2000 {
		t.Errorf("the description of run_workflow has %d bytes", n)
	}
	if size := len(tools.Raw) - len(tool("workflow_double").Raw); len(tools.Array()) != 6 || size >= 8000 {
		t.Errorf("%d built-in tools take %d bytes", len(tools.Array())-1, size)
	}

	s.WriteConfig(harness.M{"workflows": harness.M{"double": "workspace/double.js"}, "runs": harness.M{"writeRoots": []string{"."}}})
	testenv.Eventually(t, "the saved workflow to offer rights", func() bool {
		tools = raw.Request("tools/list", harness.M{}).Get("result.tools")
		return tool("workflow_double").Get("inputSchema.properties.[n,allowed_tools,write_roots].#.type").Raw == `["integer","array","array"]`
	})
}

// SIGTERM is what an editor's exit, or Ctrl-C, comes to.
func TestWorkflowResumesAfterAShutdown(t *testing.T) {
	t.Parallel()
	l := newWorkflowLab(t, harness.M{"limits": harness.M{"maxLiveTasks": 1}}, func(r *modeltest.Request) modeltest.Reply {
		if r.Number == 2 {
			<-r.Context.Done()
		}
		return sayDid(r)
	})
	l.begin("run_workflow", harness.M{"script": `return await pipeline(["a", "b", "c"], (name) => agent(name))`})
	l.awaitQuestions("b")
	id := l.newestRun()
	l.Process.Signal(os.Interrupt)
	l.Process.Wait()
	l.check(l.crash(id)(), `status = "completed"`, `result = ["did a", "did b", "did c"]`)
	if got := l.questions(); !slices.Equal(got, []string{"a", "b", "b", "c"}) {
		t.Errorf("the model was asked %q", got)
	}
}

// Whatever does not fit in one result is on the pages that follow.
func TestWorkflowResultInPages(t *testing.T) {
	t.Parallel()
	l := newWorkflowLab(t, nil, sayDid)
	result := l.Finish("run_workflow", harness.M{"script": `
		for (let i = 0; i < 300; i++) log("line " + i + " " + "é".repeat(50));
		await pipeline(Array(300).keys(), (i) => { throw new Error("fault " + i + " " + "ü".repeat(50)) });
		return "€\"\n".repeat(12000)`})
	var whole string
	for {
		if len(result.Text) > 30_000 || len(result.Structured) > 40_000 || !strings.HasPrefix(result.Text, result.Get("result").Str) {
			t.Fatalf("a page has %d bytes of text and %d of data: %.300s", len(result.Text), len(result.Structured), result.Text)
		}
		whole += result.Get("result").Str
		if !result.Get("next_offset").Exists() {
			break
		}
		result = l.MustCall("get_run", harness.M{"run_id": result.Get("run_id").Str, "offset": result.Get("next_offset").Int()})
	}
	lists, ok := strings.CutPrefix(whole, strings.Repeat("€\"\n", 12000))
	if !ok || strings.Count(lists, strings.Repeat("é", 50)) != 300 || strings.Count(lists, strings.Repeat("ü", 50)) != 300 {
		t.Errorf("the pages add up to %d bytes: %.300s", len(whole), lists)
	}
}

func TestWorkflowAtAStepHasTheUsageOfItsFinishedTasks(t *testing.T) {
	t.Parallel()
	model := modeltest.Start(t, func(*modeltest.Request) modeltest.Reply {
		return modeltest.Reply{Text: "done", Usage: &modeltest.Usage{Input: 100, Output: 10}}
	})
	s := harness.New(t, model.Config(modeltest.Anthropic, nil))
	id := s.Connect().Finish("run_workflow", harness.M{"script": `for (const job of ["a", "b", "c"]) await agent(job)`}).Get("run_id").Str
	for step := int64(1); step <= 3; step++ {
		usage := gjson.Get(s.MustRun("runs", "show", id, "--step", fmt.Sprint(step), "--json"), "usage")
		if usage.Get("input_tokens").Int() != 100*step || usage.Get("output_tokens").Int() != 10*step {
			t.Errorf("after step %d: %s", step, usage.Raw)
		}
	}
}
