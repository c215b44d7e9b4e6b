package store

import (
	"context"
	"errors"
	"testing"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/testenv"
)

// startWrite starts a write while the lock is held, and returns once it is in the queue.
func startWrite(t *testing.T, s *Store, write func() error) <-chan error {
	queue := &s.db.(*sqlite).queue
	length := func() int {
		queue.mu.Lock()
		defer queue.mu.Unlock()
		return len(queue.waiting)
	}
	before, done := length(), make(chan error, 1)
	go func() { done <- write() }()
	testenv.Eventually(t, "the write to queue", func() bool { return length() > before })
	return done
}

func TestWaitingWritesShareACommit(t *testing.T) {
	s, ctx := New("", t.TempDir()), t.Context()
	defer s.Close()
	f := start(t, s, opening(s, nil, 0))
	const count = `SELECT count(*) FROM journal`
	var inside, outside int

	unlock := holdWriteLock(t, s)
	first := startWrite(t, s, func() error { return s.Append(ctx, f, 0, task.Entry{Kind: "a"}) })
	second := startWrite(t, s, func() error {
		return s.write(ctx, txOptions{}, func(ctx context.Context, q querier) error {
			return errors.Join(q.QueryRowContext(ctx, count).Scan(&inside), s.db.(*sqlite).readers.QueryRowContext(ctx, count).Scan(&outside))
		})
	})
	unlock()
	check(t, errors.Join(<-first, <-second))
	if inside != 1 || outside != 0 {
		t.Errorf("during the second write, it saw %d entries, and a reader %d", inside, outside)
	}
}

func TestWriteThatFailsOrLeavesSparesTheOthers(t *testing.T) {
	s, ctx := New("", t.TempDir()), t.Context()
	defer s.Close()
	var fences []*Fence
	for range 4 {
		fences = append(fences, start(t, s, opening(s, nil, 0)))
	}
	check(t, s.Finish(ctx, fences[2], Ending{Status: task.Completed}))
	impatient, leave := context.WithCancel(ctx)
	appendTo := func(ctx context.Context, f *Fence) <-chan error {
		return startWrite(t, s, func() error {
			return s.Append(ctx, f, 0, task.Entry{Kind: "a", Usage: &task.Usage{InputTokens: 5}})
		})
	}

	unlock := holdWriteLock(t, s)
	before, left, fenced, after := appendTo(ctx, fences[0]), appendTo(impatient, fences[1]), appendTo(ctx, fences[2]), appendTo(ctx, fences[3])
	leave()
	leftErr := <-left
	unlock()
	check(t, errors.Join(<-before, <-after))
	if err := <-fenced; !errors.Is(err, ErrFenced) || !errors.Is(leftErr, context.Canceled) {
		t.Errorf("the stale write got %v, and the cancelled one %v", err, leftErr)
	}
	for i, want := range []int{1, 0, 0, 1} {
		id := fences[i].Lineage.ID()
		entries, spent := len(must(s.Journal(ctx, id))), must(s.Run(ctx, id)).Usage.InputTokens
		if entries != want || spent != int64(5*want) {
			t.Errorf("run %d has %d entries and %d tokens, want %d entries", i, entries, spent, want)
		}
	}
}

func TestWriteThatPanicsSparesTheOthers(t *testing.T) {
	s, ctx := New("", t.TempDir()), t.Context()
	defer s.Close()
	f := start(t, s, opening(s, nil, 0))

	unlock := holdWriteLock(t, s)
	first := startWrite(t, s, func() error { return s.Append(ctx, f, 0, task.Entry{Kind: "a"}) })
	faulty := startWrite(t, s, func() (err error) {
		defer func() { err, _ = recover().(error) }()
		return s.write(ctx, txOptions{}, func(context.Context, querier) error { panic(errors.ErrUnsupported) })
	})
	unlock()
	check(t, <-first)
	if err := <-faulty; !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("the faulty write's caller recovered %v", err)
	}
	if entries := must(s.Journal(ctx, f.Lineage.ID())); len(entries) != 1 {
		t.Errorf("the journal has %d entries, want 1", len(entries))
	}
}

func TestBatchOutlivesTheCallerThatCommitsIt(t *testing.T) {
	s := New("", t.TempDir())
	defer s.Close()
	f := start(t, s, opening(s, nil, 0))
	ctx, cancel := context.WithCancel(t.Context())

	unlock := holdWriteLock(t, s)
	first := startWrite(t, s, func() error {
		return s.write(ctx, txOptions{}, func(context.Context, querier) error {
			cancel()
			return nil
		})
	})
	second := startWrite(t, s, func() error { return s.Append(t.Context(), f, 0, task.Entry{Kind: "a"}) })
	unlock()
	check(t, errors.Join(<-first, <-second))
	if entries := must(s.Journal(t.Context(), f.Lineage.ID())); len(entries) != 1 {
		t.Errorf("the journal has %d entries, want 1", len(entries))
	}
}

func TestBatchIsSyncedIfAnyOfItsWritesMustBe(t *testing.T) {
	s, ctx := New("", t.TempDir()), t.Context()
	defer s.Close()
	const full = 2
	var level int

	unlock := holdWriteLock(t, s)
	plain := startWrite(t, s, func() error { return s.write(ctx, txOptions{}, statement(`DELETE FROM claims`)) })
	synced := startWrite(t, s, func() error {
		return s.write(ctx, txOptions{sync: true}, func(ctx context.Context, q querier) error {
			return q.QueryRowContext(ctx, `PRAGMA synchronous`).Scan(&level)
		})
	})
	unlock()
	check(t, errors.Join(<-plain, <-synced))
	if level != full {
		t.Errorf("synchronous was %d, want %d", level, full)
	}
}
