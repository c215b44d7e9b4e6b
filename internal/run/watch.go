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

// watchers are told when runs end or are asked to. One poller serves them all,
// and only while there are any.
type watchers struct {
	mu      sync.Mutex
	byRun   map[string]map[*func(store.Run)]struct{}
	polling bool
}

// watch calls heed with news of the run id, until stop is called. heed must not block.
func (e *Engine) watch(id string, heed func(store.Run)) (stop func()) {
	w := &e.watchers
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byRun == nil {
		w.byRun = map[string]map[*func(store.Run)]struct{}{}
	}
	if w.byRun[id] == nil {
		w.byRun[id] = map[*func(store.Run)]struct{}{}
	}
	w.byRun[id][&heed] = struct{}{}
	if !w.polling && e.enter() == nil {
		w.polling = true
		go e.poll()
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(w.byRun[id], &heed); len(w.byRun[id]) == 0 {
			delete(w.byRun, id)
		}
	}
}

// tell passes news of a run to its watchers.
func (w *watchers) tell(row store.Run) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for heed := range w.byRun[row.ID] {
		(*heed)(row)
	}
}

func (e *Engine) poll() {
	defer e.work.Done()
	w := &e.watchers
	for reaped := time.Now(); wait.Sleep(e.life, pollEvery); {
		w.mu.Lock()
		w.polling = len(w.byRun) > 0
		idle := !w.polling
		w.mu.Unlock()
		if idle {
			return
		}
		if time.Since(reaped) >= reapEvery {
			_, reaped = e.store.Reap(e.life), time.Now() // a failure is the next round's to mend
		}
		e.look(e.life)
	}
}

// look polls the store once for all watched runs.
func (e *Engine) look(ctx context.Context) {
	w := &e.watchers
	w.mu.Lock()
	ids := slices.Collect(maps.Keys(w.byRun))
	w.mu.Unlock()
	rows, _ := e.store.Stopping(ctx, ids) // the next poll tries again
	for _, row := range rows {
		w.tell(row)
	}
}

// await waits until done, which it asks at the start and when one of the runs ends.
func (e *Engine) await(ctx context.Context, runs []string, done func(context.Context) (bool, error)) error {
	ended := make(chan struct{}, 1)
	for _, id := range runs {
		defer e.watch(id, func(row store.Run) {
			if row.Status != task.Running {
				wait.Wake(ended)
			}
		})()
	}
	for {
		var isDone bool
		err := patiently(ctx, func(ctx context.Context) (err error) {
			isDone, err = done(ctx)
			return err
		})
		if isDone || err != nil {
			return err
		}
		if wait.For(ctx, ended, recheckEvery); ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

// awaitClaims waits until the run id holds its claims, or has ended and so has none.
func (e *Engine) awaitClaims(ctx context.Context, id string) error {
	for blocker := id; blocker != ""; {
		err := e.await(ctx, []string{id, blocker}, func(ctx context.Context) (bool, error) {
			next, err := e.store.Blocker(ctx, id)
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
func (e *Engine) awaitEnd(ctx context.Context, job Job) error {
	return e.await(ctx, []string{job.ID}, func(ctx context.Context) (bool, error) {
		row, err := e.store.Run(ctx, job.ID)
		return row.Status != task.Running || row.Opening != job.Opening, err
	})
}
