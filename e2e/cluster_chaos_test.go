//go:build unix

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/testenv"
)

// TestClusterSurvivesEverythingAtOnce has each of 200 tasks make one change and
// then answer with a square, while most of the cluster fails around them.
func TestClusterSurvivesEverythingAtOnce(t *testing.T) {
	t.Parallel()
	const tasks = 200
	var (
		mu       sync.Mutex
		finished = map[string]bool{} // as the script has told the ledger
		unknown  = map[string]bool{} // changes whose outcome a task was told is unknown
		books    = newLedger(t)
		postgres = testenv.StartPostgres(t)
	)
	books.offer("finished", &mcp.ToolAnnotations{ReadOnlyHint: true}, func(_ context.Context, args gjson.Result) string {
		mu.Lock()
		defer mu.Unlock()
		finished[args.Get("n").String()] = true
		return "noted"
	})
	model := func(r *modeltest.Request) modeltest.Reply {
		mu.Lock()
		defer mu.Unlock()
		n, _ := strconv.Atoi(r.Prompt)
		if finished[r.Prompt] {
			t.Errorf("task %d ran again after it had finished", n)
		}
		reply := modeltest.Use("l__add", harness.M{"n": n})
		if r.Turn > 1 {
			reply, unknown[r.Prompt] = modeltest.Say(fmt.Sprint(n*n)), r.Results[0].IsError
		}
		reply.Delay = 100 * time.Millisecond
		return reply
	}
	config := books.permissive()
	config["store"], config["limits"] = postgres.Database(t), harness.M{"maxLiveTasks": 24}
	config["temporal"] = temporalConfig(testenv.Temporal(t))
	config["temporal"].(harness.M)["slots"] = 12
	l := newClusterLab(t, model, config)
	other := l.another()

	// The first worker is alone at first, so it has the script when it is killed.
	doomed := l.Worker()
	id := l.Call("run_workflow", harness.M{"wait_secs": 0, "allowed_tools": []string{"l__add", "l__finished"}, "args": harness.M{"tasks": tasks}, "script": `
		return await pipeline(Array.from({length: args.tasks}, (_, n) => n),
			n => task({prompt: String(n), allowedTools: ["l__add"]}),
			async (square, n) => { await tools.l__finished({n}); return Number(square) })`}).Get("run_id").Str
	l.asked(1)
	frozen := l.Worker()
	l.Worker()
	after := func(more int) {
		t.Helper()
		target := min(len(books.added())+more, tasks-20)
		testenv.Eventually(t, fmt.Sprint(target, " changes"), func() bool { return len(books.added()) >= target })
	}
	after(20)
	doomed.Kill()
	l.Process.Kill()
	after(40)
	frozen.Signal(syscall.SIGSTOP)
	after(30)
	postgres.Restart(t)
	after(tasks)
	r := other.await(id, "completed", "200 of 200 completed")
	frozen.Signal(syscall.SIGCONT)
	frozen.Signal(syscall.SIGTERM)
	frozen.Wait()

	for n, square := range r.Get("result").Array() {
		if square.Int() != int64(n*n) {
			t.Errorf("task %d gave %s", n, square.Raw)
		}
	}
	if got := len(r.Get("result").Array()); got != tasks {
		t.Errorf("%d results, want %d", got, tasks)
	}
	mu.Lock()
	defer mu.Unlock()
	added := books.added()
	for n := range tasks {
		name := strconv.Itoa(n)
		made := len(slices.DeleteFunc(slices.Clone(added), func(s string) bool { return s != name }))
		if made > 1 || made == 0 && !unknown[name] {
			t.Errorf("change %d was made %d times; reported as unknown: %v", n, made, unknown[name])
		}
	}
}
