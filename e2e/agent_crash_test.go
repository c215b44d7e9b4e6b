package e2e

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"
	_ "modernc.org/sqlite" // the store's driver

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/testenv"
)

// openStore opens the product's SQLite file. Triggers there make its writes fail or
// hang at a chosen point, so the product needs no hooks for these tests.
func openStore(t *testing.T, s *harness.Setup) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(s.StateDir, "store", "runs.db"))
	if err != nil {
		t.Fatal(err)
	}
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { db.Close() })
	execStore(t, db, `PRAGMA busy_timeout = 60000`)
	return db
}

func execStore(t *testing.T, db *sql.DB, query string) {
	t.Helper()
	if _, err := db.Exec(query); err != nil {
		t.Fatal(err)
	}
}

func queryStore[T any](t *testing.T, db *sql.DB, query string) (value T) {
	t.Helper()
	if err := db.QueryRow(query).Scan(&value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestLocalAgentWhoseJournalFails(t *testing.T) {
	t.Parallel()
	ledger := newLedger(t)
	lab := newLocalAgentLab(t, obedientModel, ledger.permissive())
	lab.MustCall("get_run", nil) // makes the store
	execStore(t, openStore(t, lab.Setup), `CREATE TRIGGER fail BEFORE INSERT ON journal BEGIN SELECT RAISE(FAIL, 'the disk is full'); END`)
	run := lab.agent(harness.M{"allowed_tools": []string{"l__*"}, "prompt": orders(`l__peek {} & l__add {"n":1}`)}, "completed", "the disk is full")
	wantAnswers(t, run, "peeked", "!journal could not be written")
	wantParts(t, run.Get("checkpoint_errors.0").Str, "the disk is full")
	if len(ledger.added()) > 0 || run.Get("usage.output_tokens").Int() == 0 {
		t.Errorf("the server got %v; usage %s", ledger.added(), run.Get("usage"))
	}
}

func TestAgentKilledDuringAChangeDoesNotRepeatIt(t *testing.T) {
	t.Parallel()
	ledger := newLedger(t)
	ledger.offer("mute", nil, func(ctx context.Context, args gjson.Result) string {
		ledger.add(args)
		select {
		case <-ctx.Done():
		case <-t.Context().Done():
		}
		return "too late"
	})
	lab := newAgentLab(t, obedientModel, ledger.permissive())
	id := lab.begin(harness.M{"allowed_tools": []string{"l__*"}, "prompt": orders(`l__add {"n":1} & l__mute {"n":2} & l__add {"n":3}`)}, 1)
	testenv.Eventually(t, "the second change", func() bool { return len(ledger.added()) == 2 })
	lab.Process.Kill()
	run := lab.expect(lab.Connect().Recover("run_agent", id), "completed", "note: unknown outcome")
	wantAnswers(t, run, "added 1", "!outcome is unknown", "added 3")
	if !slices.Equal(ledger.added(), []string{"1", "2", "3"}) || lab.model.Count() != 2 {
		t.Errorf("the server got %v, and the model %d calls", ledger.added(), lab.model.Count())
	}
}

// crashJob is a seeded task of numbered changes: on a server, in a file, and by a delegate.
func crashJob() (args harness.M, changes []string) {
	random := rand.New(rand.NewPCG(4, 0))
	change := func(onServer bool) string {
		n := fmt.Sprint(len(changes) + 1)
		if changes = append(changes, n); onServer {
			return `l__add {"n":` + n + `}`
		}
		return `edit_file {"path":"log","old_string":".","new_string":"` + n + ` ."}`
	}
	calls := []string{change(true), change(false), change(random.IntN(2) == 0), "l__peek {}", delegating(harness.M{}, change(true))}
	random.Shuffle(len(calls), func(i, j int) { calls[i], calls[j] = calls[j], calls[i] })
	split := 1 + random.IntN(len(calls)-1)
	return harness.M{
		"prompt":        orders(strings.Join(calls[:split], " & "), strings.Join(calls[split:], " & ")),
		"allowed_tools": []string{"l__*"}, "write_roots": []string{"."}, "wait_secs": 0,
	}, changes
}

// A crashLab runs crashJob, and can hold it as its nth request arrives at the model or the server.
type crashLab struct {
	*agentLab
	ledger   *ledger
	db       *sql.DB
	requests atomic.Int32
	held     atomic.Bool
}

func newCrashLab(t *testing.T, nth int32) *crashLab {
	c := &crashLab{ledger: newLedger(t)}
	passes := func(ctx context.Context) bool {
		if c.requests.Add(1) != nth {
			return true
		}
		c.held.Store(true)
		select {
		case <-ctx.Done():
		case <-t.Context().Done():
		}
		return false
	}
	c.ledger.offer("add", nil, func(ctx context.Context, args gjson.Result) string {
		if !passes(ctx) {
			return "never made"
		}
		return c.ledger.add(args)
	})
	c.agentLab = newLocalAgentLab(t, func(r *modeltest.Request) modeltest.Reply {
		passes(r.Context)
		reply := obedientModel(r)
		reply.Thinking, reply.Usage = "signed", &modeltest.Usage{Input: 100, Output: 1}
		return reply
	}, c.ledger.permissive())
	c.WriteFile("log", ".")
	c.MustCall("get_run", nil) // makes the store
	c.db = openStore(t, c.Setup)
	return c
}

func (c *crashLab) start() string {
	args, _ := crashJob()
	return c.Call("run_agent", args).Get("run_id").Str
}

// Each write of the journal holds one entry of the loop's.
const journalWrites = `(SELECT count(*) FROM journal WHERE kind LIKE 'agent.%')`

// killBeforeWrite starts the job, and kills the process inside the transaction that
// follows n writes of the journal: the next one, or that of a run's result. All that comes before it has been done.
func (c *crashLab) killBeforeWrite(n int, ofResult bool) (id string) {
	event := `INSERT ON journal WHEN new.kind LIKE 'agent.%' AND`
	if ofResult {
		event = `UPDATE OF result ON bodies WHEN`
	}
	execStore(c.t, c.db, fmt.Sprintf(`CREATE TRIGGER hang BEFORE %s %s = %d BEGIN
		SELECT (WITH RECURSIVE forever(x) AS (SELECT 1 UNION ALL SELECT x FROM forever) SELECT count(*) FROM forever); END`, event, journalWrites, n))
	id = c.start()
	execStore(c.t, c.db, `PRAGMA busy_timeout = 200`)
	testenv.Eventually(c.t, "the write to hang", func() bool {
		if queryStore[int](c.t, c.db, `SELECT `+journalWrites) < n {
			return false
		}
		_, err := c.db.Exec(`BEGIN IMMEDIATE; ROLLBACK`)
		return err != nil
	})
	c.Process.Kill()
	execStore(c.t, c.db, `PRAGMA busy_timeout = 60000; DROP TRIGGER hang`)
	return id
}

// resume finishes a killed run in a new process, and checks it against an unbroken one's answer.
// inDoubt says whether a change had been journalled as sent, and its outcome not yet.
func (c *crashLab) resume(id, answer string, modelCalls int, inDoubt bool) {
	t, next := c.t, c.another()
	t.Helper()
	next.await(id, "interrupted")
	run := next.agent(harness.M{"resume": id}, "completed")

	_, changes := crashJob()
	made := slices.Concat(c.ledger.added(), strings.Fields(strings.TrimSuffix(c.file("log"), ".")))
	if slices.Sort(made); len(slices.Compact(slices.Clone(made))) != len(made) || len(made) < len(changes)-1 {
		t.Errorf("the changes made: %v", made)
	}
	if inDoubt {
		wantParts(t, run.Get("result").Str, "outcome is unknown")
		wantParts(t, run.Get("notes").Raw, "unknown outcome")
	} else if run.Get("result").Str != answer || !slices.Equal(made, changes) {
		t.Errorf("changes %v, and the answer:\n%s\nwant:\n%s", made, run.Get("result").Str, answer)
	}
	// Only a call whose reply never reached the journal is made again, and it is not free.
	if asked := c.model.Count(); asked > modelCalls || run.Get("usage.input_tokens").Int() < int64(100*asked) {
		t.Errorf("%d model calls, want at most %d; usage %s", asked, modelCalls, run.Get("usage"))
	}
}

func TestLocalAgentSurvivesAKillAtEveryBoundary(t *testing.T) {
	t.Parallel()
	whole := newCrashLab(t, 0)
	answer := whole.await(whole.start(), "completed").Get("result").Str
	kinds := strings.Fields(queryStore[string](t, whole.db, `SELECT group_concat(kind, ' ' ORDER BY rowid) FROM journal WHERE kind LIKE 'agent.%'`))
	if strings.Contains(answer, "error") || len(kinds) < 15 {
		t.Fatalf("the unbroken run wrote %v, and answered:\n%s", kinds, answer)
	}

	for n, kind := range append(kinds, "result") {
		t.Run(fmt.Sprintf("before write %d, %s", n+1, kind), func(t *testing.T) {
			t.Parallel()
			c, modelCalls := newCrashLab(t, 0), whole.model.Count()
			if kind == "agent.turn" {
				modelCalls++
			}
			// A delegate's intent is followed by its child's start, and leaves no doubt.
			inDoubt := n > 0 && kinds[n-1] == "agent.intent" && kind == "agent.results"
			c.resume(c.killBeforeWrite(n, kind == "result"), answer, modelCalls, inDoubt)
		})
	}
	childEnd := queryStore[int](t, whole.db, `SELECT count(*) FROM journal WHERE kind LIKE 'agent.%' AND
		rowid <= (SELECT max(journal.rowid) FROM journal JOIN runs ON run = id WHERE parent != '')`)
	t.Run("before the delegate's result", func(t *testing.T) {
		t.Parallel()
		c := newCrashLab(t, 0)
		c.resume(c.killBeforeWrite(childEnd, true), answer, whole.model.Count(), false)
	})
	for nth := range whole.requests.Load() {
		t.Run(fmt.Sprint("as request ", nth+1, " arrives"), func(t *testing.T) {
			t.Parallel()
			c := newCrashLab(t, nth+1)
			id := c.start()
			testenv.Eventually(t, "the request", c.held.Load)
			atModel := c.model.Active()
			c.Process.Kill()
			c.resume(id, answer, whole.model.Count()+atModel, atModel == 0)
		})
	}
}
