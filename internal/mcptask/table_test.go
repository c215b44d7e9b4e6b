package mcptask

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"mcp-agent-proxy/internal/wire"
)

func begin(t *testing.T, table *Table, principal string, stop func()) *Task {
	t.Helper()
	task := table.Offer(principal, stop)
	if err := task.Begin(); err != nil {
		t.Fatal(err)
	}
	return task
}

func TestRunningTasksAreBoundedForEachPrincipal(t *testing.T) {
	var table Table
	var last *Task
	for range maxRunning {
		last = begin(t, &table, "ann", func() {})
	}
	if table.Offer("ann", func() {}).Begin() == nil {
		t.Error("one task too many has begun")
	}
	begin(t, &table, "bob", func() {})
	last.Cancel()
	begin(t, &table, "ann", func() {})
}

func TestEndedTasksMakeRoomOldestFirst(t *testing.T) {
	for name, c := range map[string]struct{ tasks, size, kept int }{
		"many":  {tasks: maxKept + 3, size: 1, kept: maxKept},
		"large": {tasks: 6, size: maxResultBytes/4 - 100, kept: 4},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var table Table
				running := begin(t, &table, "", func() {})
				result := wire.Quote(strings.Repeat("x", c.size))
				var last *Task
				for range c.tasks {
					time.Sleep(time.Millisecond)
					last = begin(t, &table, "", func() {})
					last.Finish(result, nil)
				}
				kept := table.List("")
				if len(kept) != c.kept+1 || kept[0].ID != running.State().ID || kept[c.kept].ID != last.State().ID {
					t.Errorf("%d tasks are kept, want the running one and the last %d", len(kept), c.kept)
				}
			})
		})
	}
}

func TestATaskIsStoppedWhenTooOldAndThenExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var table Table
		ctx, stop := context.WithCancel(t.Context())
		id := begin(t, &table, "", stop).State().ID
		<-ctx.Done()
		if s := table.Find("", id).State(); s.Status != Cancelled || time.Since(s.Created) != maxAge {
			t.Errorf("after %v the task is %s", time.Since(s.Created), s.Status)
		}
		time.Sleep(keepFor + time.Second)
		if table.Find("", id) != nil || len(table.List("")) > 0 {
			t.Error("the task has not expired")
		}
	})
}

func TestResultsAreFreedWhenTheyExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var table Table
		held := func() (principals, tasks int) {
			synctest.Wait()
			table.mu.Lock()
			defer table.mu.Unlock()
			return len(table.tasks) + len(table.expiry), len(table.tasks["ann"])
		}
		for range 2 {
			begin(t, &table, "ann", func() {}).Finish(wire.Object(), nil)
			time.Sleep(keepFor / 2)
		}
		if _, tasks := held(); tasks != 1 {
			t.Errorf("%d tasks are held once the first of two has expired", tasks)
		}
		time.Sleep(keepFor / 2)
		if principals, _ := held(); principals != 0 {
			t.Error("a principal is held whose tasks have all expired")
		}
	})
}

func TestAQuestionOutlastsAClientThatHangsUp(t *testing.T) {
	var table Table
	task := begin(t, &table, "", func() {})
	go func() {
		answer, _ := task.Ask(t.Context(), wire.MethodElicit, wire.Object())
		task.Finish(answer, nil)
	}()
	gone := errors.New("the client has gone")
	if err := task.Await(t.Context(), func(context.Context, string, raw) (raw, error) { return nil, gone }); !errors.Is(err, gone) {
		t.Fatalf("the first wait gave %v", err)
	}
	const answer = `{"action":"accept"}`
	err := task.Await(t.Context(), func(context.Context, string, raw) (raw, error) { return raw(answer), nil })
	if got := task.State().Result; err != nil || string(got) != answer {
		t.Errorf("the second wait gave %v, and the server got %s", err, got)
	}
}
