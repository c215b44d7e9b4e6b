package store

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"mcp-agent-proxy/internal/task"
)

func TestGroupsOfChildrenAddUpToTheChildren(t *testing.T) {
	onBoth(t, func(t *testing.T, connect func() *Store) {
		s, ctx := connect(), t.Context()
		parent := start(t, s, opening(s, nil, 0))
		const oddPhase = "b\x00\xff"
		for i, state := range strings.Fields("completed queued completed working failed queued working completed") {
			o := opening(s, parent, 0)
			o.Phase = []string{"a", oddPhase}[i%2]
			if state == "queued" {
				check(t, s.Open(ctx, o))
				continue
			}
			child := start(t, s, o)
			check(t, s.Settle(ctx, child, task.Usage{InputTokens: 10, OutputTokens: 2, CachedInputTokens: 1, Cost: task.Cost{Known: 7, Unknown: i == 2}}))
			if state != "working" {
				check(t, s.Finish(ctx, child, Ending{Status: task.Status(state)}))
			}
		}

		var got []string
		var total task.Usage
		for _, g := range must(s.GroupChildren(ctx, parent.Lineage)) {
			got = append(got, fmt.Sprintf("%.1s %s started=%t ended=%t: %d", g.Phase, g.Status, !g.Started.IsZero(), !g.Ended.IsZero(), g.Count))
			total.Add(g.Usage)
		}
		slices.Sort(got)
		want := []string{
			"a completed started=true ended=true: 2", "a failed started=true ended=true: 1", "a running started=true ended=false: 1",
			"b completed started=true ended=true: 1", "b running started=false ended=false: 2", "b running started=true ended=false: 1",
		}
		if !slices.Equal(got, want) {
			t.Errorf("the groups are %q, want %q", got, want)
		}
		if want := must(s.Run(ctx, parent.Lineage.ID())).Usage; total != want {
			t.Errorf("the groups have used %+v, and their parent %+v", total, want)
		}

		inPhase := slices.DeleteFunc(must(s.Children(ctx, parent.Lineage.ID())), func(r Run) bool { return r.Phase != oddPhase })
		page := must(s.ChildrenInPhase(ctx, parent.Lineage.ID(), oddPhase, 1, 2))
		if !slices.EqualFunc(page, inPhase[1:3], func(a, b Run) bool { return a.ID == b.ID }) {
			t.Errorf("the page is %v, of %v", page, inPhase)
		}
	})
}

func TestOnlyLogsAndFailuresAreNotable(t *testing.T) {
	onBoth(t, func(t *testing.T, connect func() *Store) {
		s := connect()
		run := start(t, s, opening(s, nil, 0)).Lineage
		notable := []task.Event{{Kind: task.LogEvent, Message: `"status":"running"`}, {Kind: task.TaskEvent, Status: task.Failed}}
		check(t, s.AddEvents(t.Context(), run, task.Event{Kind: task.StepEvent}, notable[0], task.Event{Kind: task.TaskEvent, Status: task.Running},
			task.Event{Kind: task.TaskEvent, Status: task.Completed}, notable[1]))
		got := must(s.NotableEvents(t.Context(), run.Root()))
		if !slices.EqualFunc(got, notable, func(e Event, want task.Event) bool { return string(e.Data) == string(task.Encode(want)) }) {
			t.Errorf("got %v", got)
		}
	})
}
