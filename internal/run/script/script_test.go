package script

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"mcp-agent-proxy/internal/run/record"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

// These tests run the real sandbox on scripts that only call tools. Tasks need
// an engine, so package run and e2e test them.

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

type memoryJournal struct {
	mu      sync.Mutex
	entries []task.Entry
}

func (j *memoryJournal) WriteLater(e task.Entry) { _ = j.Write(e) }

func (j *memoryJournal) Write(entries ...task.Entry) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entries...)
	return nil
}

// A ledger has the tools add, which changes things, and count, which only reads.
type ledger struct{ added []string }

func (*ledger) List() []task.Tool                          { return []task.Tool{{Name: "add"}, {Name: "count"}} }
func (*ledger) Check(name string) (bool, error)            { return name == "count", nil }
func (*ledger) CheckSchema(string, json.RawMessage) string { return "" }

func (l *ledger) Call(_ context.Context, _, name string, args json.RawMessage) (task.ToolResult, error) {
	if name == "add" {
		l.added = append(l.added, string(args))
	}
	return task.TextResult(fmt.Sprint(len(l.added))), nil
}

// attempt runs source on top of history. It is suspended at its end, so that it has no tasks or branches to wind up.
func attempt(t *testing.T, number int, source string, history []task.Entry, tools *ledger) (*record.Result, []task.Entry) {
	t.Helper()
	journal := &memoryJournal{entries: slices.Clone(history)}
	res := Run(t.Context(), Attempt{
		Run:       store.Run{ID: "run", Attempt: number},
		Source:    spec.Source{Text: source},
		History:   history,
		Journal:   journal,
		Tools:     tools,
		Notes:     new(record.Notes),
		Replayed:  func(context.Context, string, json.RawMessage, task.ToolResult) {},
		FileOf:    func(string, json.RawMessage) string { return "" },
		Announce:  func(task.Event) {},
		BeginCall: func() func() { return func() {} },
		Suspended: func() bool { return true },
	})
	return res, journal.entries
}

const twoChanges = `await tools.add({n: 1}); await tools.count({}); await tools.add({n: 2}); return (await tools.count({})).text`

func TestAReplayFromAnyEntryRepeatsNoChange(t *testing.T) {
	_, journal := attempt(t, 1, twoChanges, nil, new(ledger))
	all := []string{`{"n":1}`, `{"n":2}`}
	sent := 0
	for i, last := range journal {
		if last.Kind == intentKind {
			sent++
		}
		tools := &ledger{added: slices.Clone(all[:sent])}
		res, _ := attempt(t, 1, twoChanges, journal[:i+1], tools)
		if last.Kind == intentKind {
			if len(tools.added) != sent || !strings.Contains(res.Error, "outcome of this call is unknown") {
				t.Errorf("after entry %d, the changes are %v and the error is %q", i+1, tools.added, res.Error)
			}
		} else if !slices.Equal(tools.added, all) || string(res.Value) != `"2"` {
			t.Errorf("after entry %d, the changes are %v and the result is %+v", i+1, tools.added, res)
		}
	}
	if sent != len(all) {
		t.Errorf("the journal has %d intents", sent)
	}
}

func TestANewAttemptReadsAgainAndReusesChanges(t *testing.T) {
	tools := new(ledger)
	_, journal := attempt(t, 1, twoChanges, nil, tools)
	res, _ := attempt(t, 2, `await tools.add({n: 3}); `+twoChanges, journal, tools)
	if want := []string{`{"n":1}`, `{"n":2}`, `{"n":3}`}; !slices.Equal(tools.added, want) || string(res.Value) != `"3"` {
		t.Errorf("the changes are %v, and the result is %+v", tools.added, res)
	}
}

func TestSlotsGoInScriptOrderAndWaitForOverlappingClaims(t *testing.T) {
	claiming := func(id int, claims ...string) *queuedTask {
		return &queuedTask{request: request{ID: id}, claims: claims}
	}
	var q queue
	for _, step := range []struct {
		what    string
		started []*queuedTask
		want    []int
	}{
		{"add 4 before any slot is open", q.add(claiming(4)), nil},
		{"add 3", q.add(claiming(3, "/a/b/")), nil},
		{"add 2", q.add(claiming(2)), nil},
		{"add 1", q.add(claiming(1, "/a/")), nil},
		{"open two slots", q.open(2), []int{1, 2}},
		{"release 2, while 1 overlaps the next", q.release(claiming(2)), nil},
		{"release 1", q.release(claiming(1)), []int{3, 4}},
	} {
		var got []int
		for _, started := range step.started {
			got = append(got, started.ID)
		}
		if !slices.Equal(got, step.want) {
			t.Errorf("%s: started %v, want %v", step.what, got, step.want)
		}
	}
}

func (*ledger) Approve(context.Context, string, string, json.RawMessage) error { return nil }

func (*ledger) Refused(string, json.RawMessage, string) {}
