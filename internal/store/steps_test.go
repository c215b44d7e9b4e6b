package store

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"mcp-agent-proxy/internal/task"
)

func TestStepsAreReadWithoutTheRestOfTheJournal(t *testing.T) {
	onBoth(t, func(t *testing.T, connect func() *Store) {
		s := connect()
		o := opening(s, nil, 0)
		for i, kind := range strings.Fields("agent.start agent.turn run.facts agent.results agent.step run.facts run.outcome run.facts") {
			o.Entries = append(o.Entries, task.Entry{Kind: kind, Data: fmt.Append(nil, i)})
		}
		check(t, s.Open(t.Context(), o))
		id := o.Lineage.ID()
		places := func(entries []task.Entry, err error) (all string) {
			check(t, err)
			for _, e := range entries {
				all += string(e.Data)
			}
			return all
		}
		var cursor StepCursor
		steps := func(from StepCursor, count int) string {
			entries, rest, err := s.StepEntries(t.Context(), id, from, count)
			cursor = rest
			return places(entries, err)
		}
		for _, c := range []struct{ name, got, want string }{
			{"the first step", steps(StepCursor{}, 1), "123"},
			{"the one after it", steps(cursor, 1), "45"},
			{"the rest", steps(cursor, 9), "67"},
			{"after the rest", steps(cursor, 9), ""},
			{"the last two", steps(StepCursor{Skip: 1}, 9), "4567"},
			{"past the end", steps(StepCursor{Skip: 3}, 1), ""},
			{"the facts of two steps", places(s.EntriesOfKind(t.Context(), id, "run.facts", 2)), "25"},
			{"all the facts", places(s.EntriesOfKind(t.Context(), id, "run.facts", 9)), "257"},
		} {
			if c.got != c.want {
				t.Errorf("%s: got the entries %s, want %s", c.name, c.got, c.want)
			}
		}
	})
}

func TestReportsFindTheirRowsInAnIndex(t *testing.T) {
	s := New("", t.TempDir())
	defer s.Close()
	for query, want := range map[string]string{
		`SELECT ` + stepStart("0", "1"): "COVERING INDEX journal_steps",
		selectNotableEvents:             "INDEX events_notable",
		selectBranches:                  "INDEX runs_with_branch",
		countChildren:                   "COVERING INDEX runs_by_status",
	} {
		plan := must(list(t.Context(), s, func(row scanner) (detail string, err error) {
			err = row.Scan(new(int), new(int), new(int), &detail)
			return detail, err
		}, `EXPLAIN QUERY PLAN `+query, "id"))
		if got := strings.Join(plan, "\n"); !strings.Contains(got, want) {
			t.Errorf("%s\nhas the plan %s; want %s", query, got, want)
		}
	}
}

func TestPagesOfRunsLeaveNoneOut(t *testing.T) {
	onBoth(t, func(t *testing.T, connect func() *Store) {
		s := connect()
		for i := range 7 {
			o := opening(s, nil, 0)
			o.Owner = []string{"ann", "bob"}[i%2]
			check(t, s.Open(t.Context(), o))
		}
		check(t, s.write(t.Context(), txOptions{}, statement(`UPDATE runs SET created_at = 1`))) // all in one millisecond
		seen := map[string]bool{}
		filter := RunFilter{Owner: new("ann"), Status: task.Running, Kind: "agent"}
		for range 2 {
			for _, r := range must(s.TopRuns(t.Context(), filter, 2)) {
				seen[r.ID] = true
				filter.Before = Place{r.Created, r.ID}
			}
		}
		if rest := must(s.TopRuns(t.Context(), filter, 2)); len(seen) != 4 || len(rest) != 0 {
			t.Errorf("two pages hold %d of 4 runs, and %d follow", len(seen), len(rest))
		}
		if got := must(s.TopRuns(t.Context(), RunFilter{Status: task.Failed}, 9)); len(got) != 0 {
			t.Errorf("%d runs are listed as failed", len(got))
		}
		if got := must(s.LiveRuns(t.Context())); len(got) != 7 {
			t.Errorf("%d of 7 runs are live", len(got))
		}

		other := connect()
		if seen := must(other.LastSeen(t.Context(), s.ID())); time.Since(seen).Abs() > time.Hour {
			t.Errorf("a live process was last seen at %v", seen)
		}
		if seen := must(other.LastSeen(t.Context(), Cluster)); !seen.IsZero() {
			t.Errorf("what is no process was last seen at %v", seen)
		}
	})
}
