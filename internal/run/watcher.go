package run

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wait"
)

const (
	// What other processes do to a run is seen within pollEvery, and their deaths within reapEvery.
	pollEvery = 100 * time.Millisecond
	reapEvery = time.Second
	// recheckEvery catches a run that ended and was resumed between two polls.
	recheckEvery = 10 * time.Second
)

// A watcher tells subscribers when a run ends, is asked to, or makes progress in
// this process. One goroutine polls the store for them all, while there are any.
type watcher struct {
	store     *store.Store
	life      *lifetime
	questions questionFeed
	hurry     chan struct{} // see pollNow

	mu          sync.Mutex
	subscribers map[string]map[*func(store.Run)]struct{} // by run
	polling     bool
}

func newWatcher(db *store.Store, life *lifetime) *watcher {
	return &watcher{store: db, life: life, hurry: make(chan struct{}, 1), subscribers: map[string]map[*func(store.Run)]struct{}{}}
}

// subscribe calls changed with each change of the run id, until stop is called. changed must not block.
func (w *watcher) subscribe(id string, changed func(store.Run)) (stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.subscribers[id] == nil {
		w.subscribers[id] = map[*func(store.Run)]struct{}{}
	}
	w.subscribers[id][&changed] = struct{}{}
	if !w.polling {
		w.polling = w.life.work.TryGo(w.pollWhileWatched)
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.subscribers[id], &changed)
		if len(w.subscribers[id]) == 0 {
			delete(w.subscribers, id)
		}
	}
}

// notify passes a run's state to its subscribers.
func (w *watcher) notify(row store.Run) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for changed := range w.subscribers[row.ID] {
		(*changed)(row)
	}
}

// pollNow brings the next poll forward, so that a person does not wait for it.
func (w *watcher) pollNow() { wait.Wake(w.hurry) }

func (w *watcher) pollWhileWatched() {
	ctx, reaped := w.life.ctx, time.Now()
	for rest := time.Duration(0); wait.Sleep(ctx, rest); {
		wait.For(ctx, w.hurry, pollEvery-rest)
		if ctx.Err() != nil {
			return
		}
		w.mu.Lock()
		watched := len(w.subscribers) > 0
		w.polling = watched
		w.mu.Unlock()
		if !watched {
			return
		}
		if time.Since(reaped) >= reapEvery {
			_ = w.store.Reap(ctx) // the next round tries again
			reaped = time.Now()
		}
		began := time.Now()
		w.poll(ctx)
		w.questions.poll(ctx, w.store)
		rest = min(9*time.Since(began), pollEvery) // so that hurried polls take a tenth of the time at most
	}
}

// poll reads the store once for all watched runs.
func (w *watcher) poll(ctx context.Context) {
	w.mu.Lock()
	ids := slices.Collect(maps.Keys(w.subscribers))
	w.mu.Unlock()
	rows, _ := w.store.Stopping(ctx, ids) // the next poll tries again
	for _, row := range rows {
		w.notify(row)
	}
}

// await waits until done, which it asks at the start and whenever one of the runs ends.
func (w *watcher) await(ctx context.Context, runs []string, done func(context.Context) (bool, error)) error {
	ended := make(chan struct{}, 1)
	for _, id := range runs {
		defer w.subscribe(id, func(row store.Run) {
			if row.Status != task.Running {
				wait.Wake(ended)
			}
		})()
	}
	for {
		var isDone bool
		err := retryWhileStoreDown(ctx, func(ctx context.Context) (err error) {
			isDone, err = done(ctx)
			return err
		})
		if isDone || err != nil {
			return err
		}
		wait.For(ctx, ended, recheckEvery)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

// awaitClaims waits until the run id holds its claims, or has ended and so has none.
func (w *watcher) awaitClaims(ctx context.Context, id string) error {
	for blocker := id; blocker != ""; {
		err := w.await(ctx, []string{id, blocker}, func(ctx context.Context) (bool, error) {
			next, err := w.store.Blocker(ctx, id)
			if err != nil || next == blocker {
				return false, err
			}
			blocker = next
			return true, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitEnd waits until a job's run has ended.
func (w *watcher) awaitEnd(ctx context.Context, job Job) error {
	return w.await(ctx, []string{job.ID}, func(ctx context.Context) (bool, error) {
		row, err := w.store.Run(ctx, job.ID)
		return row.Status != task.Running || row.Opening != job.Opening, err
	})
}
