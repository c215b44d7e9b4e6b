package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/testenv"
	"mcp-agent-proxy/internal/wire"
)

func TestAgentAsksForRights(t *testing.T) {
	inEachEra(t, func(t *testing.T, protocol string) {
		var user person
		lab := user.joins(unattendedLab(t, harness.Scenario, nil), protocol)
		fix := func(name string) harness.M { return harness.M{"prompt": writing(name), "write_roots": []string{"src"}} }

		lab.agent(harness.M{"prompt": "Only look.", "allowed_tools": []string{"read_file"}}, "completed")
		user.wantSeen(t, 0)

		user.always(chooses("no"))
		lab.refused(fix("src/no"), "not allowed to write in src/", "the user said no")
		user.wantSeen(t, 1, "This agent wants to write in src/.", lab.Workspace, "src/no")

		user.always(chooses("once"))
		id := lab.agent(fix("src/once"), "completed").Get("run_id").Str
		user.always(&mcp.ElicitResult{Action: "decline"})
		lab.refused(harness.M{"resume": id, "prompt": writing("src/another")}, "the user said no")
		user.wantSeen(t, 3, "src/another")

		user.always(chooses("always"))
		lab.agent(fix("src/always"), "completed")
		lab.agent(fix("src/again"), "completed")
		user.wantSeen(t, 4)
		mute := lab.another()
		mute.agent(fix("src/mute"), "completed")
		mute.refused(harness.M{"prompt": "go", "write_roots": []string{"docs"}}, "runs.writeRoots")

		wantParts(t, lab.MustRun("runs", "approvals"), lab.Workspace, "folder", "src")
		lab.MustRun("runs", "revoke", "src/")
		mute.refused(fix("src/revoked"), "runs.writeRoots")
		for name, want := range map[string]bool{"no": false, "once": true, "another": false, "always": true, "again": true, "mute": true, "revoked": false} {
			if written := lab.file("src/"+name) == "x"; written != want {
				t.Errorf("src/%s was written: %v", name, written)
			}
		}
	})
}

func TestQuestionsPassThroughTheDaemon(t *testing.T) {
	inEachEra(t, func(t *testing.T, protocol string) {
		var user, neighbour person
		user.always(chooses("once"))
		neighbour.always(chooses("no"))
		lab := unattendedLab(t, localSetup, nil)
		lab.StopDaemonAtEnd()
		neighbour.joins(lab, protocol, "--shared").MustCall("get_run", nil)
		user.joins(lab, protocol, "--shared").agent(harness.M{"prompt": writing("a"), "write_roots": []string{"."}}, "completed")
		user.wantSeen(t, 1, "write anywhere in the project")
		neighbour.wantSeen(t, 0)
	})
}

func TestOnlyAnExplicitChoiceIsAYes(t *testing.T) {
	t.Parallel()
	lab := unattendedLab(t, localSetup, nil)
	raw := lab.Raw()
	raw.Initialize(wire.LatestLegacy, `{"elicitation":{}}`)
	for i, result := range []string{
		`{"action":"accept"}`, `{"action":"accept","content":{}}`, `{"action":"accept","content":{"choice":true}}`,
		`{"action":"cancel"}`, `{"action":"decline","content":{"choice":"always"}}`, `{}`,
	} {
		raw.Send(fmt.Sprintf(`{"jsonrpc":"2.0","id":"call","method":"tools/call","params":{"name":"run_agent",`+
			`"arguments":{"prompt":"try %d","write_roots":["."],"wait_secs":600}}}`, i))
		m := raw.Next()
		for ; m.Get("id").Str != "call"; m = raw.Next() {
			if m.Get("method").Str == wire.MethodElicit {
				raw.Send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, m.Get("id").Raw, result))
			}
		}
		run := lab.expect(harness.ParseResult([]byte(m.Get("result").Raw)), "failed", "not allowed to write")
		if run.Get("next").Exists() || lab.model.Count() > 0 {
			t.Errorf("after %s the model was called %d times: %s", result, lab.model.Count(), run.Text)
		}
	}
}

func TestATokenNeverWidensItsRights(t *testing.T) {
	t.Parallel()
	const secret = "ci-0123456789abcdef0123456789"
	var user, guest person
	user.always(chooses("always"))
	guest.always(chooses("always"))
	lab := unattendedLab(t, localSetup, harness.M{"auth": harness.M{"tokens": []harness.M{{"name": "ci", "token": secret}}}})
	fix := harness.M{"prompt": writing("a"), "write_roots": []string{"."}}
	user.joins(lab, wire.Latest).agent(fix, "completed")

	lab.Session = guest.client(wire.LatestLegacy).HTTP(lab.HTTP(), secret)
	lab.refused(fix, "runs.writeRoots")
	guest.wantSeen(t, 0)

	// What its own runs ask is its own to answer.
	guest.always(fillsIn("answer", "blue"))
	lab.expect(lab.Finish("run_workflow", harness.M{"script": `return await ask("Which colour?")`}), "completed", "blue")
}

func TestAFormOutlastsTheCallThatShowedIt(t *testing.T) {
	inEachEra(t, func(t *testing.T, protocol string) {
		var user person
		user.will(func(context.Context, string) *mcp.ElicitResult {
			time.Sleep(1500 * time.Millisecond) // longer than any of the calls waits
			return fillsIn("answer", 7)
		})
		lab := user.joins(unattendedLab(t, localSetup, nil), protocol)
		id := lab.launch("run_workflow", harness.M{"script": `return 6 * await ask("How many?", {type: "integer"})`})
		var run harness.Result
		testenv.Eventually(t, "the run to end", func() bool {
			run = lab.Call("get_run", harness.M{"run_id": id, "wait_secs": 1})
			return run.Get("status").Str != "running"
		})
		lab.expect(run, "completed", "42")
		if protocol == wire.LatestLegacy { // a round that begins just as the wait ends is lost, and begins again
			user.wantSeen(t, 1, "How many?")
		}
	})
}

func TestARunMayAskMoreOftenThanAClientRepeatsACall(t *testing.T) {
	inEachEra(t, func(t *testing.T, protocol string) {
		var user person
		user.always(fillsIn("answer", "x"))
		lab := user.joins(unattendedLab(t, harness.Scenario, nil), protocol)
		run := lab.Finish("run_workflow", harness.M{"script": `let all = ""; for (let n = 0; n < 20; n++) all += await ask("Question " + n); return all`})
		wantSame(t, "the answers", run.Get("result").Str, strings.Repeat("x", 20))
		user.wantSeen(t, 20, "Question 19")
	})
}

func TestWorkflowTakesTheFirstAnswer(t *testing.T) {
	t.Parallel()
	var (
		user      person
		takenDown atomic.Bool
	)
	user.will(func(ctx context.Context, _ string) *mcp.ElicitResult {
		<-ctx.Done()
		takenDown.Store(true)
		return fillsIn("answer", "too late")
	})
	lab := user.joins(unattendedLab(t, harness.Scenario, nil), wire.LatestLegacy)
	id := lab.launch("run_workflow", harness.M{"script": `return "by " + await ask("Who is first?")`})
	q := lab.question(id)
	testenv.Eventually(t, "the form", func() bool {
		lab.expect(lab.Call("get_run", harness.M{"run_id": id, "wait_secs": 0.5}), "running", "waiting_for: ", "Who is first?", "only the user")
		return len(user.seen()) > 0
	})
	wantParts(t, lab.MustRun("runs", "questions"), q.Get("question_id").Str, "Who is first?")
	wantParts(t, lab.MustRun("runs", "show", id), "Who is first?")

	var racers []*harness.Process
	for i := range 4 {
		racers = append(racers, lab.Start("runs", "answer", id, fmt.Sprint("terminal ", i)))
	}
	var winners []string
	for i, racer := range racers {
		if racer.Finish().Code == 0 {
			winners = append(winners, fmt.Sprint("by terminal ", i))
		}
	}
	if got := lab.await(id, "completed").Get("result").Str; !slices.Equal(winners, []string{got}) {
		t.Errorf("the script got %q, and these were told that they had answered: %q", got, winners)
	}
	testenv.Eventually(t, "the form to be taken down", takenDown.Load)
	user.wantSeen(t, 1)
}

func TestWorkflowAnswersAreCheckedAndReplayed(t *testing.T) {
	t.Parallel()
	lab := newAgentLab(t, obedientModel, nil)
	const asks = `const all = [await ask("Go?", {type: "boolean"}), await ask("Who?", {type: "object", required: ["names"]}), await ask("More?")];`
	id := lab.launch("run_workflow", harness.M{"script": asks + `throw new Error("broken")`})
	lab.question(id)
	lab.MustRun("runs", "approve", id)
	lab.question(id)
	for _, unfit := range [][]string{{"approve", id}, {"answer", id, "Ada"}, {"approve", id, "--always"}} {
		if out := lab.Run(append([]string{"runs"}, unfit...)...); out.Code == 0 {
			t.Errorf("%q answered the question", unfit)
		}
	}
	lab.MustRun("runs", "answer", id, `{"names": ["Ada"]}`)
	lab.MustRun("runs", "deny", lab.question(id).Get("question_id").Str)
	lab.await(id, "failed", "broken")

	run := lab.expect(lab.Finish("run_workflow", harness.M{"resume": id, "script": asks + `return all`}), "completed", "gave null")
	if got := run.Get("result").Raw; got != `[true,{"names":["Ada"]},null]` {
		t.Errorf("the answers are %s", got)
	}
	lab.expect(lab.Finish("run_workflow", harness.M{"script": `await ask("Go?", {type: "bool"})`}), "failed", "ask():", "not a JSON Schema type")
}

func TestAgentTakesSilenceForANo(t *testing.T) {
	t.Parallel()
	books := newLedger(t)
	config := books.permissive()
	config["askTools"], config["limits"] = []string{"l__add"}, harness.M{"askTimeoutSecs": 1}
	lab := newAgentLab(t, obedientModel, config)
	run := lab.agent(harness.M{"allowed_tools": []string{"l__*", "ask_user"}, "prompt": orders(`l__add {"n":1} & ask_user {"question":"Well?"}`)}, "completed")
	wantAnswers(t, run, "!nobody answered", "!nobody answered")
	if len(books.added()) > 0 {
		t.Errorf("the server got %v", books.added())
	}
	wantAnswers(t, lab.agent(harness.M{"prompt": orders(`ask_user {"question":"Well?"}`)}, "completed"), "!not granted")
}

func TestWaitingSpendsNoWallTime(t *testing.T) {
	t.Parallel()
	const thinking = time.Second
	var user person
	user.will(func(context.Context, string) *mcp.ElicitResult {
		time.Sleep(thinking)
		return fillsIn("answer", "left")
	})
	lab := user.joins(unattendedLab(t, localSetup, harness.M{"runs": harness.M{"allowedTools": []string{"ask_user"}}}), wire.LatestLegacy)
	began := time.Now()
	run := lab.expect(lab.Finish("run_workflow", harness.M{
		"allowed_tools": []string{"ask_user"}, "script": `return await task({prompt: args})`,
		"args": orders(`ask_user {"question":"Which way?","choices":["left","right"]}`),
	}), "completed", "left")
	mostMS := (time.Since(began) - thinking).Milliseconds() + 1
	child := gjson.Get(lab.MustRun("runs", "show", run.Get("run_id").Str, "--json"), "children.0.run_id").Str
	for what, r := range map[string]harness.Result{"workflow": run, "task": lab.await(child, "completed")} {
		if ms := r.Get("duration_ms").Int(); ms > mostMS {
			t.Errorf("the %s was active for %d ms, of %d that were left to it", what, ms, mostMS)
		}
	}
}

func TestWorkflowsClockGoesOnWhileSomethingWorks(t *testing.T) {
	t.Parallel()
	books := newLedger(t)
	books.offer("hang", &mcp.ToolAnnotations{ReadOnlyHint: true}, func(context.Context, gjson.Result) string {
		<-t.Context().Done()
		return ""
	})
	args := harness.M{"asks": orders(`ask_user {"question":"Well?"}`), "works": orders("l__hang {}")}
	lab := unattendedLab(t, harness.Scenario, books.permissive())
	lab.Session = lab.Connect()
	for _, script := range []string{
		`await Promise.all([ask("Well?"), tools.l__hang({})])`,
		`await Promise.all([ask("Well?"), task({prompt: args.works})])`,
		`await Promise.all([task({prompt: args.asks}), task({prompt: args.works})])`,
	} {
		run := lab.Finish("run_workflow", harness.M{"script": script, "args": args, "allowed_tools": []string{"ask_user", "l__hang"}, "wall_time_secs": 2})
		lab.expect(run, "failed", "wall_time_secs (2)")
	}
}

func TestWorkflowsClockStopsWhileAllOfItWaits(t *testing.T) {
	t.Parallel()
	const thinking = time.Second
	var user person
	user.will(func(context.Context, string) *mcp.ElicitResult {
		time.Sleep(thinking)
		return &mcp.ElicitResult{Action: "decline"}
	})
	lab := user.joins(unattendedLab(t, harness.Scenario, harness.M{
		"mcpServers": harness.M{"db": confirmingServer(t, wire.LatestLegacy)},
		"runs":       harness.M{"allowedTools": []string{"*"}},
		"limits":     harness.M{"maxLiveTasks": 1},
	}), wire.LatestLegacy)
	for _, script := range []string{
		`await ask("Well?")`,
		`await tools.db__drop({})`,
		`await Promise.all([task({prompt: args}), task({prompt: "wait for a slot"})])`,
	} {
		began := time.Now()
		run := lab.expect(lab.Finish("run_workflow", harness.M{
			"script": script, "args": orders(`ask_user {"question":"Well?"}`), "allowed_tools": []string{"ask_user", "db__drop"},
		}), "completed")
		if ms, most := run.Get("duration_ms").Int(), (time.Since(began)-thinking).Milliseconds()+1; ms > most {
			t.Errorf("%s was active for %d ms, of %d that were left to it", script, ms, most)
		}
	}
}

// confirmingServer has the tool drop, which asks whether it should, in the way of a protocol's era.
func confirmingServer(t *testing.T, protocol string) harness.M {
	form := &mcp.ElicitParams{Message: "Drop the table?", RequestedSchema: harness.M{
		"type": "object", "properties": harness.M{"sure": harness.M{"type": "boolean"}}, "required": []string{"sure"},
	}}
	server := mcp.NewServer(&mcp.Implementation{Name: "db", Version: "1"}, nil)
	server.AddTool(&mcp.Tool{Name: "drop", InputSchema: harness.M{"type": "object"}}, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		answer, answered := r.Params.InputResponses["confirm"].(*mcp.ElicitResult)
		if !answered && protocol == wire.Latest {
			return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"confirm": form}}, nil
		}
		if !answered {
			var err error
			if answer, err = r.Session.Elicit(ctx, form); err != nil {
				return nil, err
			}
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint(answer.Action, " ", answer.Content["sure"])}}}, nil
	})
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: protocol == wire.Latest}))
	t.Cleanup(web.Close)
	return harness.M{"url": web.URL, "startupTimeout": testenv.Patience.String()}
}

func TestAgentPassesOnAServersElicitation(t *testing.T) {
	inEachEra(t, func(t *testing.T, serversProtocol string) {
		var user person
		lab := user.joins(unattendedLab(t, harness.Scenario, harness.M{
			"mcpServers": harness.M{"db": confirmingServer(t, serversProtocol)}, "runs": harness.M{"allowedTools": []string{"*"}},
		}), wire.Latest)
		user.always(fillsIn("sure", true))
		wantAnswers(t, lab.agent(harness.M{"prompt": orders("db__drop {}"), "allowed_tools": []string{"db__drop"}}, "completed"), "accept true")
		user.wantSeen(t, 1, `The server "db" asks: Drop the table?`)

		// A command without a terminal says how to answer.
		for verb, want := range map[string]string{"approve": "accept true", "deny": "decline"} {
			command := lab.Start("agent", orders("db__drop {}"), "--allowed-tools", "db__drop")
			lab.MustRun("runs", verb, command.WaitLog(`To answer: .* runs answer (\S+)`)[1])
			wantParts(t, command.Finish().Stdout, want)
		}
	})
}

func TestAskToolsBindsAClientsOwnCall(t *testing.T) {
	inEachEra(t, func(t *testing.T, protocol string) {
		books := newLedger(t)
		var user person
		lab := user.joins(unattendedLab(t, localSetup, harness.M{
			"mcpServers": harness.M{"l": books.config, "db": confirmingServer(t, wire.Latest)}, "askTools": []string{"l__add", "db__*"}, "catalog": "search",
		}), protocol)
		user.always(chooses("yes"))
		lab.MustCall("l__peek", nil)
		lab.MustCall("l__add", harness.M{"n": 1})
		user.wantSeen(t, 1, "wants to call l__add", `"n": 1`)

		user.always(chooses("no"))
		wantParts(t, lab.Call("call_tool", harness.M{"name": "l__add", "arguments": harness.M{"n": 2}}).Text, "the user said no")
		user.wantSeen(t, 2, "wants to call l__add", `"n": 2`)
		wantParts(t, lab.another().Call("l__add", harness.M{"n": 3}).Text, "askTools", "cannot be asked")
		if !slices.Equal(books.added(), []string{"1"}) {
			t.Errorf("the server got %v", books.added())
		}

		// A server's input round does not make it a second call.
		user.will(func(_ context.Context, message string) *mcp.ElicitResult {
			if message == "Drop the table?" {
				return fillsIn("sure", true)
			}
			return chooses("yes")
		})
		wantParts(t, lab.MustCall("db__drop", nil).Text, "accept true")
		user.wantSeen(t, 4)
	})
}

func TestAnExternalAgentCannotGetRoundAskTools(t *testing.T) {
	t.Parallel()
	lab := newLocalAgentLab(t, obedientModel, harness.M{
		"askTools": []string{"write_file"}, "runs": harness.M{"writeRoots": []string{"."}},
		"agents": harness.M{"coder": harness.M{"acp": harness.M{"command": "never-started"}}},
	})
	lab.refused(harness.M{"profile": "coder", "prompt": "go", "write_roots": []string{"."}}, "askTools", "write_file", "of its own")
}
