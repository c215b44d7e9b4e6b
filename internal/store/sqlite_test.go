package store

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gofrs/flock"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/testenv"
)

func TestStoreInUseOnAnotherMachineIsRefused(t *testing.T) {
	s := New("", t.TempDir())
	defer func() { _ = s.Close() }()
	folder := filepath.Join(s.dir, "machines")
	check(t, os.MkdirAll(folder, 0o700))
	other := flock.New(filepath.Join(folder, "elsewhere.1"))
	check(t, other.Lock())
	if err := s.Ping(t.Context()); err == nil || !strings.Contains(err.Error(), "another machine") {
		t.Errorf("got %v", err)
	}
	check(t, other.Close())
	check(t, s.Ping(t.Context()))
	check(t, s.Close())
	if left := must(os.ReadDir(folder)); len(left) > 0 {
		t.Errorf("files remain: %v", left)
	}
}

// holdWriteLock keeps s inside a transaction until unlock is called.
func holdWriteLock(t *testing.T, s *Store) (unlock func()) {
	held, done := make(chan struct{}), make(chan error)
	holding, cancel := context.WithCancel(t.Context())
	go func() {
		done <- s.write(t.Context(), txOptions{}, func(context.Context, querier) error {
			close(held)
			<-holding.Done()
			return nil
		})
	}()
	<-held
	return func() {
		cancel()
		check(t, <-done)
	}
}

func TestWaitForTheWriteLockEndsWithItsContext(t *testing.T) {
	dir := t.TempDir()
	holder, s := New("", dir), New("", dir)
	defer func() { _ = errors.Join(holder.Close(), s.Close()) }()
	f := start(t, s, opening(s, nil, 0))
	unlock := holdWriteLock(t, holder)
	defer unlock()

	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error)
	go func() { result <- s.Append(ctx, f, 0, task.Entry{Kind: "a"}) }()
	testenv.Eventually(t, "the write to find the lock held", func() bool { return s.Blocked() != nil })
	must(s.Run(t.Context(), f.Lineage.ID()))
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) || !errors.Is(err, ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}

func TestWriteNamesTheLockThatAnEarlierOneGaveUpOn(t *testing.T) {
	dir := t.TempDir()
	holder, s := New("", dir), New("", dir)
	defer func() { _ = errors.Join(holder.Close(), s.Close()) }()
	f := start(t, s, opening(s, nil, 0))
	defer holdWriteLock(t, holder)()

	ctx, cancel := context.WithCancel(t.Context())
	first := make(chan error)
	go func() { first <- s.Append(ctx, f, 0) }()
	testenv.Eventually(t, "the write to find the lock held", func() bool { return s.Blocked() != nil })
	cancel()
	<-first
	if err := s.Blocked(); err != nil {
		t.Errorf("with no write waiting: %v", err)
	}
	for range 10 { // its context may end the wait at any of several points
		if err := s.Append(ctx, f, 0); !errors.Is(err, ErrUnavailable) {
			t.Fatalf("got %v", err)
		}
	}
}

func TestOrphanThatCouldNotBeReleasedCanBeResumed(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	dead, holder, s := New("", dir), New("", dir), New("", dir)
	defer func() { _ = errors.Join(holder.Close(), s.Close()) }()
	root := start(t, dead, opening(dead, nil, 0))
	start(t, dead, opening(dead, root, 0))
	check(t, dead.Close())

	unlock := holdWriteLock(t, holder)
	check(t, s.Reap(ctx))
	r := must(s.Run(ctx, root.Lineage.ID()))
	child := must(s.Children(ctx, r.ID))[0]
	unlock()
	if r.Status != task.Interrupted || child.Status != task.Interrupted {
		t.Errorf("the run reads as %s, and its task as %s", r.Status, child.Status)
	}

	r.Holder = s.ID()
	check(t, s.Open(ctx, Opening{Run: r, Spec: []byte("{}"), MaxRuns: 1}))
	if status := must(s.Run(ctx, r.ID)).Status; status != task.Running {
		t.Errorf("the resumed run is %s", status)
	}
}
