package report

import (
	"errors"
	"testing"

	"github.com/google/uuid"

	"mcp-agent-proxy/internal/agent"
	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/run/record"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

// storeRun opens an agent's run in a store under dir, and returns the store, which holds the run.
func storeRun(t *testing.T, dir, owner string, entries ...task.Entry) (db *store.Store, id string) {
	t.Helper()
	db, id = store.New("", dir), uuid.NewString()
	t.Cleanup(func() { db.Close() })
	row := store.Run{Lineage: store.Lineage{id}, Kind: spec.Agent, Owner: owner, Holder: db.ID()}
	if err := db.Open(t.Context(), store.Opening{Run: row, Spec: task.Encode(spec.Spec{}), MaxRuns: 9}); err != nil {
		t.Fatal(err)
	}
	row.ID, row.Opening = id, 1
	fence, err := db.Acquire(t.Context(), row, db.ID(), nil)
	if err == nil {
		err = db.Append(t.Context(), fence, 0, entries...)
	}
	if err != nil {
		t.Fatal(err)
	}
	return db, id
}

func readerOf(db *store.Store) *Reader {
	return NewReader(db, func() *config.Config { return new(config.Config) }, func(string) *record.Result { return nil })
}

func TestARunExistsOnlyForItsTokenAndTheTerminal(t *testing.T) {
	db, id := storeRun(t, t.TempDir(), "ann")
	for name, c := range map[string]struct {
		who  grant.Caller
		sees bool
	}{
		"its token":       {grant.Token("ann", nil), true},
		"the terminal":    {grant.Terminal(), true},
		"another token":   {grant.Token("bob", nil), false},
		"a local editor":  {grant.User(), false},
		"the zero caller": {grant.Caller{}, false},
	} {
		_, err := readerOf(db).Report(t.Context(), c.who, id, false)
		if c.sees && err != nil || !c.sees && !errors.Is(err, ErrNotFound) {
			t.Errorf("%s: got %v", name, err)
		}
		if listed, err := readerOf(db).List(t.Context(), c.who, 9); err != nil || (len(listed) == 1) != c.sees {
			t.Errorf("%s: the list is %v, %v", name, listed, err)
		}
	}
}

func TestARunWhoseProcessHasEndedIsInterrupted(t *testing.T) {
	dir := t.TempDir()
	first, id := storeRun(t, dir, "")
	second, _ := storeRun(t, dir, "")
	for _, want := range []task.Status{task.Running, task.Interrupted} {
		if r, err := readerOf(second).Report(t.Context(), grant.User(), id, false); err != nil || r.Status != want {
			t.Errorf("got %+v, %v; want %s", r, err, want)
		}
		first.Close()
	}
}

func TestAReportAtAStepCountsOnlyWhatCameBefore(t *testing.T) {
	spent := record.Facts{Usage: task.Usage{InputTokens: 10}}.Entry()
	step := agent.StepEntry(task.Step{Action: "look", DurationMS: 5})
	step.Usage = &task.Usage{InputTokens: 100}
	db, id := storeRun(t, t.TempDir(), "", step, spent, step, spent, step, spent)
	r, err := readerOf(db).ReportAt(t.Context(), grant.User(), id, 1, 2)
	if err != nil || len(r.Steps) != 2 || r.Usage.InputTokens != 220 || r.DurationMS != 10 {
		t.Errorf("got %+v, %v", r, err)
	}
	if _, err := readerOf(db).ReportAt(t.Context(), grant.User(), id, 1, 4); !errors.As(err, new(*spec.RequestError)) {
		t.Errorf("a step past the end gave %v", err)
	}
}
