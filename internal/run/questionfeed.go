package run

import (
	"context"
	"maps"
	"slices"
	"sync"

	"mcp-agent-proxy/internal/store"
)

// A questionFeed tells subscribers which questions are open. The watcher polls it.
type questionFeed struct {
	mu          sync.Mutex
	subscribers map[*func(questionPoll)]struct{}
}

// A questionPoll is one reading of the store.
type questionPoll struct {
	open []store.OpenQuestion
	// waiting has the runs with an open question, their own or one beneath them, and no run beneath them that works.
	waiting map[string]bool
}

// poll reads the store once for all subscribers. One goroutine calls it, so no reading overtakes a later one.
func (f *questionFeed) poll(ctx context.Context, db *store.Store) {
	open, err := db.Questions().Open(ctx)
	if err != nil {
		return // the next poll tries again
	}
	waiting, err := waitingRuns(ctx, db, open)
	if err != nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for tell := range f.subscribers {
		(*tell)(questionPoll{open, waiting})
	}
}

// waitingRuns returns the runs that only wait for questions. A task that is queued, for a slot, a worker or a claim, does not work.
func waitingRuns(ctx context.Context, db *store.Store, open []store.OpenQuestion) (map[string]bool, error) {
	if len(open) == 0 {
		return nil, nil
	}
	asking := map[string]bool{}
	for _, q := range open {
		for _, id := range q.Lineage {
			asking[id] = true
		}
	}
	started, err := db.StartedChildren(ctx, slices.Collect(maps.Keys(asking)))
	waiting := maps.Clone(asking)
	for _, child := range started {
		if asking[child.ID()] {
			continue
		}
		for _, id := range child {
			delete(waiting, id)
		}
	}
	return waiting, err
}

// watchQuestions calls seen after each poll, until stop is called, with the ids
// of the open questions of a run and of those beneath it. seen must not block.
func (w *watcher) watchQuestions(run string, seen func(open []string)) (stop func()) {
	return w.onQuestionPoll(run, func(poll questionPoll) {
		var ids []string
		for _, q := range poll.open {
			if slices.Contains(q.Lineage, run) {
				ids = append(ids, q.ID)
			}
		}
		seen(ids)
	})
}

// watchWaiting is watchQuestions for whether the run only waits for them.
func (w *watcher) watchWaiting(run string, seen func(waiting bool)) (stop func()) {
	return w.onQuestionPoll(run, func(poll questionPoll) { seen(poll.waiting[run]) })
}

func (w *watcher) onQuestionPoll(run string, tell func(questionPoll)) (stop func()) {
	stopPolling := w.subscribe(run, func(store.Run) {})
	f := &w.questions
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.subscribers == nil {
		f.subscribers = map[*func(questionPoll)]struct{}{}
	}
	f.subscribers[&tell] = struct{}{}
	return func() {
		stopPolling()
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.subscribers, &tell)
	}
}
