package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/testenv"
)

// onBoth runs a test on each database. Each call of connect is another process's view of one store.
func onBoth(t *testing.T, test func(t *testing.T, connect func() *Store)) {
	for name, url := range map[string]func(testing.TB) string{
		"sqlite":   func(testing.TB) string { return "" },
		"postgres": testenv.Postgres,
	} {
		t.Run(name, func(t *testing.T) {
			url, dir := url(t), filepath.Join(t.TempDir(), oddFolderName())
			test(t, func() *Store {
				s := New(url, dir)
				t.Cleanup(func() { _ = s.Close() })
				return s
			})
		})
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func opening(s *Store, parent *Fence, budget int64, claims ...string) Opening {
	lineage := Lineage{uuid.NewString()}
	if parent != nil {
		lineage = parent.Lineage.Child(lineage[0])
	}
	return Opening{Run: Run{Lineage: lineage, Kind: "agent", Holder: s.ID(), Budget: budget}, Spec: []byte("{}"), Claims: claims, MaxRuns: 100, Parent: parent}
}

func start(t testing.TB, s *Store, o Opening) *Fence {
	t.Helper()
	check(t, s.Open(t.Context(), o))
	return must(s.Acquire(t.Context(), must(s.Run(t.Context(), o.Lineage.ID())), s.ID(), nil))
}

func TestOddTextIsStoredWhole(t *testing.T) {
	onBoth(t, func(t *testing.T, connect func() *Store) {
		const odd = "a\x00b\xff'\\"
		s, ctx := connect(), t.Context()
		o := opening(s, nil, 0, odd+"/")
		o.Owner, o.Label, o.Spec = odd, odd, []byte(odd)
		f := start(t, s, o)
		check(t, s.Append(ctx, f, time.Second, task.Entry{Kind: "a", Data: []byte(odd), Sync: true, Step: true}, task.Entry{Kind: "empty"}))
		check(t, s.Finish(ctx, f, Ending{Status: task.Failed, Error: odd, Result: []byte(odd), Branch: []byte(odd)}))
		r := must(s.TopRuns(ctx, RunFilter{Owner: new(odd)}, 5))[0]
		spec, result, err := s.Body(ctx, r.ID)
		check(t, err)
		for i, got := range []string{r.Label, r.Error, string(spec), string(result), string(must(s.Journal(ctx, r.ID))[0].Data), string(must(s.Branches(ctx, r.ID))[0])} {
			if got != odd {
				t.Errorf("value %d = %q", i, got)
			}
		}
		if r.Steps != 1 || len(must(s.TopRuns(ctx, RunFilter{Owner: new("")}, 5))) != 0 {
			t.Errorf("steps = %d, or another owner sees the run", r.Steps)
		}
	})
}

// A run that is cancelled while queued may be resumed before its first driver has given it up.
func TestLateReleaseSparesAResumedRun(t *testing.T) {
	onBoth(t, func(t *testing.T, connect func() *Store) {
		s, ctx := connect(), t.Context()
		o := opening(s, nil, 0)
		id := o.Lineage.ID()
		check(t, s.Open(ctx, o))
		check(t, s.Cancel(ctx, o.Lineage))
		o.Opening = 1
		check(t, s.Open(ctx, o))
		for i, want := range []task.Status{task.Running, task.Interrupted} {
			check(t, s.Release(ctx, id, i+1, s.ID()))
			if got := must(s.Run(ctx, id)).Status; got != want {
				t.Errorf("after the release of opening %d, the run is %s, want %s", i+1, got, want)
			}
		}
	})
}

func TestStaleOwnerCannotWrite(t *testing.T) {
	onBoth(t, func(t *testing.T, connect func() *Store) {
		s, ctx := connect(), t.Context()
		old := start(t, s, opening(s, nil, 0))
		must(s.Reserve(ctx, old, Call{Input: 10, MaxOutput: 5}))
		child := start(t, s, opening(s, old, 0))
		must(s.Acquire(ctx, must(s.Run(ctx, old.Lineage.ID())), Cluster, nil))
		_, childErr := s.Acquire(ctx, must(s.Run(ctx, child.Lineage.ID())), Cluster, old)
		_, reserveErr := s.Reserve(ctx, old, Call{Input: 1})
		for i, err := range []error{
			reserveErr, s.Append(ctx, old, 0, task.Entry{Kind: "a"}), s.Finish(ctx, old, Ending{Status: task.Completed}),
			s.Open(ctx, opening(s, old, 0)), s.CancelChildren(ctx, old), childErr,
		} {
			if !errors.Is(err, ErrFenced) {
				t.Errorf("write %d: %v", i, err)
			}
		}
		if r := must(s.Run(ctx, old.Lineage.ID())); r.Usage.Total() != 15 || r.Reserved != 0 {
			t.Errorf("the lost call was not charged: %+v", r)
		}
	})
}

func TestRepeatedAppendCountsOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, connect func() *Store) {
		s, ctx := connect(), t.Context()
		f := start(t, s, opening(s, nil, 0))
		unaware, paid := *f, task.Entry{Kind: "a", Usage: &task.Usage{InputTokens: 7}}
		check(t, s.Append(ctx, f, 0, paid))
		check(t, s.Append(ctx, &unaware, 0, paid, task.Entry{Kind: "b"}))
		if n, r := len(must(s.Journal(ctx, f.Lineage.ID()))), must(s.Run(ctx, f.Lineage.ID())); n != 2 || r.Usage.Total() != 7 {
			t.Errorf("%d entries, usage %v", n, r.Usage)
		}
	})
}

func TestReserveWaitsThenLowersThenRefuses(t *testing.T) {
	onBoth(t, func(t *testing.T, connect func() *Store) {
		s, ctx := connect(), t.Context()
		root := start(t, s, opening(s, nil, 1000))
		a, b, capped := start(t, s, opening(s, root, 0)), start(t, s, opening(s, root, 0)), start(t, s, opening(s, root, 150))
		want := Call{Input: 100, MinOutput: 10, MaxOutput: 600}
		must(s.Reserve(ctx, a, want))
		if _, err := s.Reserve(ctx, b, want); !errors.Is(err, ErrInFlight) {
			t.Fatal(err)
		}
		if got := must(s.Reserve(ctx, capped, want)).Output; got != 50 {
			t.Errorf("own pool granted %d", got)
		}
		check(t, s.Settle(ctx, capped, task.Usage{InputTokens: 100}))
		check(t, s.Settle(ctx, a, task.Usage{InputTokens: 100, OutputTokens: 400}))
		if got := must(s.Reserve(ctx, b, want)).Output; got != 300 {
			t.Errorf("shared pool granted %d", got)
		}
		check(t, s.Settle(ctx, b, task.Usage{InputTokens: 100, OutputTokens: 250}))
		_, err := s.Reserve(ctx, a, want)
		if e, ok := errors.AsType[*BudgetError](err); !ok || e.Run != root.Lineage.ID() || e.Spent != 950 || !errors.Is(err, task.ErrBudget) {
			t.Errorf("got %v", err)
		}
	})
}

func TestProcessesRaceForOneThing(t *testing.T) {
	onBoth(t, func(t *testing.T, connect func() *Store) {
		ctx, stores := t.Context(), []*Store{connect(), connect(), connect(), connect()}
		winners := func(lost error, try func(*Store) error) int32 {
			var won atomic.Int32
			var all sync.WaitGroup
			for _, s := range stores {
				all.Go(func() {
					if err := try(s); err == nil {
						won.Add(1)
					} else if !errors.Is(err, lost) {
						t.Error(err)
					}
				})
			}
			all.Wait()
			return won.Load()
		}
		// The first use also races the migrations.
		if n := winners(ErrTooManyRuns, func(s *Store) error { o := opening(s, nil, 0); o.MaxRuns = 2; return s.Open(ctx, o) }); n != 2 {
			t.Errorf("%d runs were admitted under a limit of 2", n)
		}
		r := must(stores[0].LiveRuns(ctx))[0]
		check(t, stores[0].Cancel(ctx, r.Lineage))
		if n := winners(ErrRunning, func(s *Store) error { return s.Open(ctx, Opening{Run: r, Spec: []byte("{}"), MaxRuns: 9}) }); n != 1 {
			t.Errorf("%d processes resumed one run", n)
		}
	})
}

func TestClaimsQueueInOrder(t *testing.T) {
	onBoth(t, func(t *testing.T, connect func() *Store) {
		s, ctx := connect(), t.Context()
		var runs []*Fence
		for i, c := range []struct {
			claims  []string
			blocker int
		}{
			{[]string{"/w/a/", "/w/a/x/"}, -1}, {[]string{"/w/ab/"}, -1}, {[]string{"/w/a/b/", "/w/c/"}, 0},
			{[]string{"/w/c/d/"}, 2}, {[]string{"/w/"}, 3}, {[]string{"/v/"}, -1}, {nil, -1},
		} {
			runs = append(runs, start(t, s, opening(s, nil, 0, c.claims...)))
			want := ""
			if c.blocker >= 0 {
				want = runs[c.blocker].Lineage.ID()
			}
			if got := must(s.Blocker(ctx, runs[i].Lineage.ID())); got != want {
				t.Errorf("run %d waits for %q, want %q", i, got, want)
			}
		}
		check(t, s.Finish(ctx, runs[0], Ending{Status: task.Completed}))
		if got := must(s.Blocker(ctx, runs[2].Lineage.ID())); got != "" {
			t.Errorf("still waits for %s", got)
		}
	})
}

func TestDeadHoldersRunsAreInterrupted(t *testing.T) {
	onBoth(t, func(t *testing.T, connect func() *Store) {
		gone, s, ctx := connect(), connect(), t.Context()
		root := start(t, gone, opening(gone, nil, 0))
		child := start(t, gone, opening(gone, root, 0, "/w/"))
		must(gone.Reserve(ctx, child, Call{Input: 3, MaxOutput: 4}))
		handed := start(t, gone, opening(gone, nil, 0))
		check(t, gone.HandOver(ctx, handed.Lineage.ID()))
		check(t, gone.PutProxy(ctx, Proxy{Fleet: []byte("[]")}))
		waiter := start(t, s, opening(s, nil, 0, "/w/")).Lineage.ID()
		ids := []string{root.Lineage.ID(), child.Lineage.ID(), handed.Lineage.ID()}

		check(t, s.Reap(ctx))
		if len(must(s.Stopping(ctx, ids))) != 0 || len(must(s.Proxies(ctx))) != 1 {
			t.Fatal("a live process was taken for dead")
		}
		check(t, gone.Close())
		check(t, s.Reap(ctx))
		stopped := must(s.Stopping(ctx, ids))
		for _, r := range stopped {
			if r.Status != task.Interrupted || r.Usage.Total() != 7 || r.Reserved != 0 {
				t.Errorf("%+v", r)
			}
		}
		if len(stopped) != 2 || must(s.Blocker(ctx, waiter)) != "" || len(must(s.Proxies(ctx))) != 0 {
			t.Errorf("%d runs stopped, or the claim or the proxy outlived its process", len(stopped))
		}
	})
}

func TestPruneKeepsLiveRuns(t *testing.T) {
	onBoth(t, func(t *testing.T, connect func() *Store) {
		s, ctx := connect(), t.Context()
		live, done := start(t, s, opening(s, nil, 0)), start(t, s, opening(s, nil, 0))
		child := start(t, s, opening(s, done, 0))
		check(t, s.Append(ctx, child, 0, task.Entry{Kind: "a"}))
		check(t, s.AddEvents(ctx, child.Lineage, task.Event{Message: "e"}))
		check(t, s.Finish(ctx, done, Ending{Status: task.Completed}))
		var pruned []string
		for _, before := range []time.Duration{-time.Hour, time.Hour} {
			for _, r := range must(s.EndedBefore(ctx, time.Now().Add(before))) {
				if must(s.Delete(ctx, r)) {
					pruned = append(pruned, fmt.Sprint(before, r.ID))
				}
			}
		}
		if len(pruned) != 1 || pruned[0] != fmt.Sprint(time.Hour, done.Lineage.ID()) {
			t.Errorf("pruned %v", pruned)
		}
		must(s.Run(ctx, live.Lineage.ID()))
		if len(must(s.Journal(ctx, child.Lineage.ID())))+len(must(s.Events(ctx, done.Lineage.ID(), 0))) != 0 {
			t.Error("parts of the pruned tree remain")
		}
	})
}

func TestNewerFormatIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, connect func() *Store) {
		check(t, connect().write(t.Context(), txOptions{}, statement(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, TRUE)`)))
		if err := connect().Ping(t.Context()); err == nil || !strings.Contains(err.Error(), "newer release") {
			t.Errorf("got %v", err)
		}
	})
}

func TestFilesArePrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	s := New("", dir)
	defer func() { _ = s.Close() }()
	start(t, s, opening(s, nil, 0))
	check(t, filepath.Walk(dir, func(path string, info os.FileInfo, err error) error {
		if err == nil && info.Mode()&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestPostgresOutagePasses(t *testing.T) {
	server := testenv.StartPostgres(t)
	s := New(server.Database(t), "")
	defer func() { _ = s.Close() }()
	f := start(t, s, opening(s, nil, 0))
	server.Stop(t)
	if err := s.Append(t.Context(), f, 0, task.Entry{Kind: "a"}); !errors.Is(err, ErrUnavailable) {
		t.Fatalf("got %v", err)
	}
	server.Start(t)
	testenv.Eventually(t, "the append", func() bool { return s.Append(t.Context(), f, 0, task.Entry{Kind: "a"}) == nil })
}

// A frozen process's transactions each keep a lock for idleTimeout, so only one of them may stand in line.
func TestPostgresWritersOfOneTreeQueueInTheProcess(t *testing.T) {
	s, l := New(testenv.Postgres(t), ""), Lineage{"busy"}
	defer func() { _ = s.Close() }()
	check(t, s.write(t.Context(), l.lock(), func(ctx context.Context, q querier) (err error) {
		rivals, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		defer cancel()
		var all sync.WaitGroup
		defer all.Wait()
		for range connections {
			all.Go(func() { _ = s.Cancel(rivals, l) })
		}
		for waiting := 0; rivals.Err() == nil && err == nil; {
			if err = q.QueryRowContext(ctx, `SELECT count(*) FROM pg_locks JOIN pg_database d ON d.oid = database
				WHERE datname = current_database() AND NOT granted`).Scan(&waiting); waiting > 0 {
				return fmt.Errorf("%d transactions wait in the server", waiting)
			}
		}
		return err
	}))
}

// A pooler refuses most settings in a connection's first message, and a database may have defaults of its own.
func TestPostgresSettingsAreOurOwn(t *testing.T) {
	s := New(testenv.Postgres(t)+"&default_transaction_isolation=serializable", "")
	defer func() { _ = s.Close() }()
	var got string
	check(t, s.write(t.Context(), txOptions{}, func(ctx context.Context, q querier) error {
		return q.QueryRowContext(ctx, `SELECT concat_ws(', ', current_setting('transaction_isolation'), setting, source)
			FROM pg_settings WHERE name = 'idle_in_transaction_session_timeout'`).Scan(&got)
	}))
	if got != "read committed, 5000, session" {
		t.Errorf("got %s", got)
	}
}

func BenchmarkRecentOf100000(b *testing.B) {
	s := New("", b.TempDir())
	defer func() { _ = s.Close() }()
	check(b, s.write(b.Context(), txOptions{}, func(ctx context.Context, q querier) (err error) {
		for i := 0; i < 100_000 && err == nil; i++ {
			err = create(ctx, q, opening(s, nil, 0))
		}
		return errors.Join(err, exec(ctx, q, `UPDATE runs SET status = 'completed'`))
	}))
	for b.Loop() {
		check(b, s.Reap(b.Context()))
		if len(must(s.TopRuns(b.Context(), RunFilter{Owner: new("")}, 20))) != 20 {
			b.Fatal("short list")
		}
	}
}

// Starting, ending and listing runs must cost the same however many have ended.
func TestEverydayQueriesPassOverEndedRuns(t *testing.T) {
	s, ctx := New("", t.TempDir()), t.Context()
	defer func() { _ = s.Close() }()
	check(t, s.Finish(ctx, start(t, s, opening(s, nil, 0)), Ending{Status: task.Completed}))
	check(t, s.Reap(ctx))
	must(s.TopRuns(ctx, RunFilter{Owner: new("someone")}, 1))
	must(s.StartedChildren(ctx, []string{"some run"}))
	must(s.Stopping(ctx, []string{"some run"}))

	db, checked := s.db.(*sqlite), 0
	for _, cache := range []*prepared{db.readers, db.writer} {
		for key := range cache.statements.Range {
			query := key.(string)
			for condition, index := range map[string]string{"status = 'running'": "runs_by_status (parent=? AND status=?)", "owner = ": "runs_by_owner", "ON id = value": "SCAN json_each"} {
				if !strings.HasPrefix(query, "SELECT") || !strings.Contains(query, condition) {
					continue
				}
				if index == "runs_by_owner" && strings.Contains(query, "FILTER (WHERE owner = ") { // it counts among the live ones
					continue
				}
				plan := must(collect(ctx, db.pool, func(row scanner) (detail string, err error) {
					err = row.Scan(new(int), new(int), new(int), &detail)
					return detail, err
				}, "EXPLAIN QUERY PLAN "+query, slices.Repeat([]any{1}, strings.Count(query, "$"))...))
				if checked++; !strings.Contains(plan[0], index) {
					t.Errorf("%s\nis run as %q, not with %s", query, plan, index)
				}
				if strings.Contains(plan[len(plan)-1], "TEMP B-TREE") {
					t.Errorf("%s\nis sorted after it is read: %q", query, plan)
				}
			}
		}
	}
	if checked != 6 {
		t.Errorf("%d queries were checked, want 6", checked)
	}
}

// oddFolderName has the characters that mean something in a URL, as far as the system allows them.
func oddFolderName() string {
	if runtime.GOOS == "windows" {
		return "état 100% #1"
	}
	return "état 100% #1?"
}
