package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/gateway"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/model/openai"
	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/testenv"
	"mcp-agent-proxy/upstream"
)

// What users see of runs is tested through the binary, in e2e. These tests make the
// engine's goroutines meet in one process, where the race detector watches them.

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

type object = map[string]any

var user = grant.Terminal()

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func loadConfig(t *testing.T, settings any) *config.Config {
	file := filepath.Join(t.TempDir(), "config.json")
	check(t, os.WriteFile(file, task.Encode(settings), 0o600))
	cfg, err := config.Load(config.Flags{Config: file, Workspace: t.TempDir(), StateDir: t.TempDir()}, testenv.Env(t))
	check(t, err)
	return cfg
}

// newEngine is one process's engine. It is closed with the test, if not before.
func newEngine(t *testing.T, cfg *config.Config) *Engine { return newEngineOn(t, cfg, nil) }

func newEngineOn(t *testing.T, cfg *config.Config, cluster Scheduler) *Engine {
	db, fleet := store.New(cfg.Store, cfg.StateDir), upstream.NewFleet(upstream.Options{})
	fleet.Apply(cfg)
	e := New(Options{Store: db, Gateway: gateway.New(gateway.Options{Fleet: fleet, Config: cfg}), Cluster: cluster, Log: zap.NewNop(),
		OpenModel: func(_ string, s model.Settings) model.Model { return openai.NewChat(s) }})
	t.Cleanup(func() {
		e.Close(context.Background())
		fleet.Close()
		db.Close()
	})
	return e
}

func await(t *testing.T, e *Engine, id string, want task.Status) *report.Report {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	check(t, e.Wait(ctx, user, id, func(Progress) {}))
	r, err := e.Reports.Report(ctx, user, id, true)
	check(t, err)
	if r.Status != want {
		t.Fatalf("want %s, got %s", want, task.Encode(r))
	}
	return r
}

func TestOverlappingClaimsNeverRunTogether(t *testing.T) {
	var mu sync.Mutex
	writing := map[string]bool{}
	server := modeltest.Start(t, func(r *modeltest.Request) modeltest.Reply {
		mu.Lock()
		defer mu.Unlock()
		if r.Turn > 1 {
			delete(writing, r.Prompt)
			return modeltest.Say(r.Result())
		}
		for other := range writing {
			if grant.Within(other, r.Prompt) || grant.Within(r.Prompt, other) {
				t.Errorf("%s started while %s was held", r.Prompt, other)
			}
		}
		writing[r.Prompt] = true
		return modeltest.Reply{Delay: time.Millisecond, Calls: []modeltest.Call{{Name: "write_file", Args: map[string]string{"path": r.Prompt + "/f", "content": "x"}}}}
	})
	cfg := loadConfig(t, server.Config(modeltest.Chat, map[string]any{"limits": map[string]int{"maxLiveTasks": 2}}))
	engines, ids := []*Engine{newEngine(t, cfg), newEngine(t, cfg)}, []string{}
	for _, e := range engines {
		id, err := e.Start(t.Context(), e.gateway.Open(user), spec.WorkflowRequest{WriteRoots: []string{"."},
			Script: `await parallel("a/x b a c/y a/y c b a/x".split(" ").map(p => () => task({prompt: p, writeRoots: [p]})))`})
		check(t, err)
		ids = append(ids, id)
	}
	for i, id := range ids {
		if r := await(t, engines[1-i], id, task.Completed); r.Tasks[task.Completed] != 8 {
			t.Errorf("tasks: %v", r.Tasks)
		}
	}
}

func TestStoppingAtAnyMomentLeavesAResumableRun(t *testing.T) {
	server := modeltest.Start(t, func(r *modeltest.Request) modeltest.Reply {
		if r.Turn == 1 && strings.HasPrefix(r.Prompt, "top") {
			return modeltest.Use("delegate", map[string]string{"prompt": "under " + r.Prompt})
		}
		return modeltest.Say(r.Prompt + ";" + r.Result())
	})
	cfg := loadConfig(t, server.Config(modeltest.Chat, map[string]any{"limits": map[string]int{"maxLiveTasks": 4, "tokenBudget": 80_000}}))
	var want []string
	for n := range 12 {
		want = append(want, fmt.Sprintf("top %d;under top %d;", n, n))
	}
	for round, calls := range []int{0, 1, 7, 20, 33} {
		e := newEngine(t, cfg)
		calls += server.Count()
		id, err := e.Start(t.Context(), e.gateway.Open(user), spec.WorkflowRequest{Script: `return (await parallel(Array.from({length: 12}, (_, n) => async () => {
			await tools.list_files({}); log(budget.spent()); return task({prompt: "top " + n}) }))).join()`})
		check(t, err)
		testenv.Eventually(t, "model calls", func() bool { return server.Count() >= calls })
		if round%2 == 0 {
			e.Close(t.Context())
		} else {
			check(t, e.Cancel(t.Context(), user, id))
		}
		next := newEngine(t, cfg)
		check(t, next.Wait(t.Context(), user, id, nil))
		_, err = next.Start(t.Context(), next.gateway.Open(user), spec.WorkflowRequest{Resume: id})
		check(t, err)
		if got := await(t, next, id, task.Completed).Answer(); got != strings.Join(want, ",") {
			t.Errorf("round %d gave %s", round, got)
		}
		if m := next.Metrics(); m.ActiveRuns != 0 || m.TotalRuns != 1 {
			t.Errorf("round %d left the counters at %+v", round, m)
		}
	}
}

func TestAProfilesNewDenyBindsItsOldRuns(t *testing.T) {
	server := modeltest.Start(t, func(r *modeltest.Request) modeltest.Reply {
		if r.Turn%2 == 1 {
			return modeltest.Use("list_files", nil)
		}
		return modeltest.Say("saw " + r.Result())
	})
	denying := func(tool string) *config.Config {
		return loadConfig(t, server.Config(modeltest.Chat, object{"agents": object{"p": object{"deniedTools": []string{tool}}}}))
	}
	e := newEngine(t, denying("git_log"))
	id, err := e.Start(t.Context(), e.gateway.Open(user), spec.AgentRequest{Options: task.Options{Prompt: "x", Profile: "p"}})
	check(t, err)
	await(t, e, id, task.Completed)
	e.gateway.Apply(denying("list_files"))
	_, err = e.Start(t.Context(), e.gateway.Open(user), spec.AgentRequest{Options: task.Options{Prompt: "again"}, Resume: id})
	check(t, err)
	if got := await(t, e, id, task.Completed).Answer(); !strings.Contains(got, "no longer available") {
		t.Errorf("got %q", got)
	}
}

func TestAQueuedRunCanBeCancelledOrInterrupted(t *testing.T) {
	server := modeltest.Start(t, modeltest.Turns(modeltest.Reply{Hold: make(chan struct{})}))
	cfg := loadConfig(t, server.Config(modeltest.Chat, nil))
	e := newEngine(t, cfg)
	var ids [3]string
	for i := range ids {
		var err error
		ids[i], err = e.Start(t.Context(), e.gateway.Open(user), spec.AgentRequest{Options: task.Options{Prompt: "x", Contracts: []string{"db"}}})
		check(t, err)
	}
	testenv.Eventually(t, "the first to start", func() bool { return server.Count() == 1 })
	says := func(id, want string) bool {
		r, err := e.Reports.Report(t.Context(), user, id, false)
		return err == nil && strings.Contains(string(task.Encode(r)), want)
	}
	if !says(ids[1], "queued: it waits for the run "+ids[0]) {
		t.Error("a queued run does not name the one before it")
	}
	script, err := e.Start(t.Context(), e.gateway.Open(user), spec.WorkflowRequest{Script: `await task({prompt: "late", coordinationContracts: ["db"]})`})
	check(t, err)
	testenv.Eventually(t, "a queued task to name the run before it", func() bool { return says(script, "late: it waits for the run "+ids[2]) })
	check(t, e.Cancel(t.Context(), user, ids[1]))
	await(t, e, ids[1], task.Cancelled)
	testenv.Eventually(t, "it to stop counting as active", func() bool { return e.Metrics().ActiveRuns == 3 })

	e.Close(t.Context())
	if _, err := e.Start(t.Context(), e.gateway.Open(user), spec.AgentRequest{Options: task.Options{Prompt: "x"}}); !errors.Is(err, errShutdown) {
		t.Errorf("a closed engine answered %v", err)
	}
	next := newEngine(t, cfg)
	await(t, next, ids[0], task.Interrupted)
	if await(t, next, ids[2], task.Interrupted); server.Count() != 1 {
		t.Errorf("%d model calls, want 1", server.Count())
	}
}

func TestARunningWorkflowShowsItsLogAndFailures(t *testing.T) {
	release := make(chan struct{})
	server := modeltest.Start(t, func(r *modeltest.Request) modeltest.Reply {
		if r.Prompt == "bad" {
			return modeltest.Fail(400, "No.")
		}
		return modeltest.Reply{Text: "done", Hold: release}
	})
	e := newEngine(t, loadConfig(t, server.Config(modeltest.Chat, nil)))
	id, err := e.Start(t.Context(), e.gateway.Open(user), spec.WorkflowRequest{Script: `log("first"); await agent("bad"); await agent("slow")`})
	check(t, err)
	testenv.Eventually(t, "the second task", func() bool { return server.Count() == 2 })
	r, err := e.Reports.Report(t.Context(), user, id, false)
	check(t, err)
	if r.Status != task.Running || fmt.Sprint(r.Log) != "[first]" || len(r.Failures) != 1 || r.Failures[0].Label != "bad" || !strings.Contains(r.Failures[0].Error, "No.") {
		t.Errorf("got %s", task.Encode(r))
	}
	close(release)
	await(t, e, id, task.Degraded)
}

func TestASpentBudgetNamesTheSettingToRaise(t *testing.T) {
	server := modeltest.Start(t, modeltest.Turns(modeltest.Say("done")))
	e := newEngine(t, loadConfig(t, server.Config(modeltest.Chat, object{"limits": object{"tokenBudget": 2500}})))
	for want, req := range map[string]spec.WorkflowRequest{
		"; raise limits.tokenBudget":                  {Script: `await task({prompt: "x"})`},
		"; resume the run with a larger token_budget": {Script: `await task({prompt: "x"})`, TokenBudget: 2400},
		"; that is the task's own token_budget":       {Script: `await task({prompt: "x", tokenBudget: 10})`},
	} {
		id, err := e.Start(t.Context(), e.gateway.Open(user), req)
		check(t, err)
		if got := await(t, e, id, task.BudgetExhausted).Error; !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}

func TestAdviceAtTheTerminalNamesItsFlags(t *testing.T) {
	e := newEngine(t, loadConfig(t, object{"commands": object{"test": object{"run": []string{"true"}}}}))
	for tool, flag := range map[string]string{"write_file": "--write-roots", "command_test": "--allowed-tools"} {
		id, err := e.Start(t.Context(), e.gateway.Open(user), spec.WorkflowRequest{Script: "await tools." + tool + "()"})
		check(t, err)
		if r := await(t, e, id, task.Failed); !strings.Contains(r.Error, flag) {
			t.Errorf("%s: %s", tool, r.Error)
		}
	}
}

func TestStepsAreAnnouncedInOrderAndWithoutWaitingForTheNext(t *testing.T) {
	release := make(chan struct{})
	server := modeltest.Start(t, func(r *modeltest.Request) modeltest.Reply {
		switch {
		case strings.Contains(r.Prompt, "the part"):
			return modeltest.Reply{Text: "done", Hold: release}
		case r.Turn == 1:
			return modeltest.Use(delegateDefinition.Name, object{"prompt": "the part"})
		}
		return modeltest.Say("done")
	})
	e := newEngine(t, loadConfig(t, server.Config(modeltest.Chat, nil)))
	id, err := e.Start(t.Context(), e.gateway.Open(user), spec.AgentRequest{Options: task.Options{Prompt: "the whole"}})
	check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	var got []string
	check(t, e.Wait(ctx, user, id, func(p Progress) {
		if p.Kind != task.StepEvent {
			return
		}
		if got = append(got, p.Message); p.Label != "" {
			close(release)
		}
	}))
	if want := []string{"step 1: thinking", "step 1: delegate", "the part: step 1: thinking", "step 2: thinking"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
