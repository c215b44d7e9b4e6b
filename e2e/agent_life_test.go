package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/testenv"
)

// heldModel is obedientModel, but gives no final answer until release is called.
func heldModel() (script modeltest.Script, release func()) {
	hold := make(chan struct{})
	return func(r *modeltest.Request) modeltest.Reply {
		reply := obedientModel(r)
		if len(reply.Calls) == 0 {
			reply.Hold = hold
		}
		return reply
	}, func() { close(hold) }
}

// callUntil makes a call in the background, and returns the way to cancel it.
func (l *agentLab) callUntil(tool string, args harness.M) (cancel func()) {
	ctx, stop := context.WithCancel(harness.Context(l.t))
	params := &mcp.CallToolParams{Name: tool, Arguments: args}
	params.SetProgressToken(tool)
	var call sync.WaitGroup
	call.Go(func() { _, _ = l.CallTool(ctx, params) })
	return func() { stop(); call.Wait() }
}

func (l *agentLab) newestRun() string {
	return gjson.Get(l.MustRun("runs", "list", "--json"), "0.run_id").Str
}

func TestAgentOutlastsItsCall(t *testing.T) {
	t.Parallel()
	script, release := heldModel()
	lab := newAgentLab(t, script, nil)
	run := lab.expect(lab.Call("run_agent", harness.M{"prompt": "go", "wait_secs": 1}), "running", "get_run")
	id := run.Get("run_id").Str
	wantParts(t, run.Text, id)

	// The proxy reads in order, so a ping's reply shows that it has the line before.
	raw := lab.Raw()
	raw.Initialize("2025-11-25", nil)
	raw.Send(`{"jsonrpc":"2.0","id":"wait","method":"tools/call","params":{"name":"get_run","arguments":{"run_id":"` + id + `"}}}`)
	raw.Request("ping", harness.M{})
	raw.Send(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"wait"}}`)
	raw.Request("ping", harness.M{})
	lab.expect(lab.Call("get_run", harness.M{"run_id": id, "wait_secs": 1}), "running")
	lab.refused(harness.M{"resume": id}, "already running")

	release()
	lab.another().await(id, "completed", "end")
	if lab.agent(harness.M{"resume": id}, "completed", "end"); lab.model.Count() != 1 {
		t.Errorf("%d model calls", lab.model.Count())
	}
}

func TestAgentProgressAndCancellation(t *testing.T) {
	t.Parallel()
	script, release := heldModel()
	ledger := newLedger(t)
	lab := newAgentLab(t, script, ledger.permissive())
	progress := make(chan *mcp.ProgressNotificationParams, 100)
	lab.Session = harness.Client{Options: &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) { progress <- r.Params },
	}}.Stdio(lab.Start("serve"))

	cancel := lab.callUntil("run_agent", harness.M{"allowed_tools": []string{"l__add"}, "prompt": orders(`l__add {"n":1}`)})
	for last, patience := (&mcp.ProgressNotificationParams{Progress: -1}), harness.Context(t); !strings.Contains(last.Message, "l__add"); {
		select {
		case p := <-progress:
			if p.Progress <= last.Progress || p.ProgressToken != "run_agent" {
				t.Errorf("progress %+v after %+v", p, last)
			}
			last = p
		case <-patience.Done():
			t.Fatal("no progress names the tool")
		}
	}
	lab.asked(2)
	cancel()
	id := lab.newestRun()
	lab.await(id, "cancelled", "added 1", "resume")
	testenv.Eventually(t, "the model call to be dropped", func() bool { return lab.model.Active() == 0 })

	lab.begin(harness.M{"resume": id}, 1)
	other := lab.another()
	other.Call("cancel_run", harness.M{"run_id": id})
	lab.await(id, "cancelled")

	other.begin(harness.M{"resume": id}, 1)
	lab.MustRun("runs", "cancel", id)
	other.await(id, "cancelled")

	release()
	wantAnswers(t, lab.agent(harness.M{"resume": id}, "completed"), "added 1")
	if other.Call("cancel_run", harness.M{"run_id": id}).Get("status").Str != "completed" || len(ledger.added()) != 1 {
		t.Errorf("a late cancel changed the run, or the server got %v", ledger.added())
	}
}

func TestAgentIsShedPastMaxRuns(t *testing.T) {
	t.Parallel()
	script, release := heldModel()
	lab := newAgentLab(t, script, harness.M{"limits": harness.M{"maxRuns": 2}})
	ids := []string{lab.begin(harness.M{"prompt": "one"}, 1), lab.begin(harness.M{"prompt": "two"}, 1)}
	lab.refused(harness.M{"prompt": "three"}, "limits.maxRuns")
	lab.wantMetrics(map[string]int64{"active_runs": 2, "total_runs": 2, "shed_runs": 1})
	release()
	for _, id := range ids {
		lab.await(id, "completed")
	}
	lab.agent(harness.M{"prompt": "four"}, "completed")
	lab.wantMetrics(map[string]int64{"active_runs": 0, "total_runs": 3, "shed_runs": 1})
	if listed := gjson.Get(lab.MustRun("runs", "list", "--json"), "#").Int(); listed != 3 {
		t.Errorf("%d runs are listed", listed)
	}
}

func TestAgentContinuesWithAPrompt(t *testing.T) {
	t.Parallel()
	for _, api := range modeltest.APIs() {
		model := modeltest.Start(t, func(r *modeltest.Request) modeltest.Reply {
			reply := obedientModel(r)
			reply.Thinking = "signed, so it must come back from the journal unchanged: <&>"
			return reply
		})
		s := harness.Scenario(t, model.Config(api, nil))
		s.WriteFile("a", "apples")
		s.WriteFile("b", "bread")
		lab := &agentLab{s, s.Connect(), t, model}
		id := lab.agent(harness.M{"prompt": orders(`read_file {"path":"a"}`)}, "completed").Get("run_id").Str
		run := lab.another().agent(harness.M{"resume": id, "prompt": orders(`read_file {"path":"b"}`)}, "completed")
		wantAnswers(t, run, "bread")
		if run.Get("run_id").Str != id || run.Get("step_count").Int() != 4 || lab.last().Turn != 4 || model.Count() != 4 {
			t.Errorf("%s, after %d model calls: %s", api, model.Count(), run.Structured)
		}
	}
}

func TestAgentIsResumedByOneProcessOnly(t *testing.T) {
	t.Parallel()
	script, release := heldModel()
	lab := newAgentLab(t, script, nil)
	id := lab.begin(harness.M{"prompt": "go"}, 1)
	rivals := []*agentLab{lab.another(), lab.another(), lab.another()}
	const rounds = 3
	for round := range rounds {
		lab.Call("cancel_run", harness.M{"run_id": id})
		lab.await(id, "cancelled")
		won := make([]bool, len(rivals))
		var race sync.WaitGroup
		for i, rival := range rivals {
			race.Go(func() {
				r, err := rival.CallTool(harness.Context(t), &mcp.CallToolParams{Name: "run_agent", Arguments: harness.M{"resume": id, "wait_secs": 0}})
				won[i] = err == nil && !r.IsError
			})
		}
		race.Wait()
		if strings.Count(fmt.Sprint(won), "true") != 1 {
			t.Fatalf("resumed by %v", won)
		}
		lab.asked(round + 2)
	}
	release()
	if lab.await(id, "completed"); lab.model.Count() != rounds+1 {
		t.Errorf("%d model calls", lab.model.Count())
	}
}

func TestLocalAgentIsInterruptedByAShutdown(t *testing.T) {
	t.Parallel()
	for how, stop := range map[string]func(*harness.Process){
		"SIGTERM":      func(p *harness.Process) { p.Signal(syscall.SIGTERM) },
		"end of stdin": func(p *harness.Process) { p.Stdin.Close() },
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			script, release := heldModel()
			ledger := newLedger(t)
			lab := newLocalAgentLab(t, script, ledger.permissive())
			// Its caller still waits, and a child is at work.
			defer lab.callUntil("run_agent", harness.M{"allowed_tools": []string{"l__add"}, "prompt": orders(delegating(harness.M{}, `l__add {"n":1}`))})()
			lab.asked(3)
			if stop(lab.Process); lab.Process.Wait() != 0 {
				t.Error("the exit code is not 0")
			}
			// The last line comes only if the shutdown finished within its time.
			wantParts(t, lab.Process.Log(), "total_runs", "stopped")
			if clean := queryStore[int](t, openStore(t, lab.Setup), `SELECT count(*) FROM proxies WHERE stopped_at > 0`); clean != 1 {
				t.Errorf("%d clean shutdowns are recorded", clean)
			}
			next, id := lab.another(), lab.newestRun()
			next.await(id, "interrupted", "resume")
			release()
			wantAnswers(t, next.agent(harness.M{"resume": id}, "completed"), "added 1")
			if !slices.Equal(ledger.added(), []string{"1"}) || lab.model.Count() != 5 {
				t.Errorf("the server got %v, and the model %d calls", ledger.added(), lab.model.Count())
			}
		})
	}
}
