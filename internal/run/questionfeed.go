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
	// open has the ids of each run's open questions, with those of the runs beneath it, oldest first.
	open map[string][]string
	// waiting has the runs with an open question, their own or one beneath them, and no run beneath them that works.
	waiting map[string]bool
}

// poll reads the store once for all subscribers. One goroutine calls it, so no reading overtakes a later one.
func (f *questionFeed) poll(ctx context.Context, db *store.Store) {
	questions, err := db.Questions().Open(ctx)
	if err != nil {
		return // the next poll tries again
	}
	open := map[string][]string{}
	for _, q := range questions {
		for _, run := range q.Lineage {
			open[run] = append(open[run], q.ID)
		}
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
func waitingRuns(ctx context.Context, db *store.Store, open map[string][]string) (map[string]bool, error) {
	if len(open) == 0 {
		return nil, nil
	}
	waiting := map[string]bool{}
	for run := range open {
		waiting[run] = true
	}
	started, err := db.StartedChildren(ctx, slices.Collect(maps.Keys(open)))
	for _, child := range started {
		if len(open[child.ID()]) > 0 {
			continue
		}
		for _, id := range child {
			delete(waiting, id)
		}
	}
	return waiting, err
}

// watchQuestions calls seen after each poll, until stop is called, with the ids
// of the open questions of a run and of those beneath it. seen must not block, or change them.
func (w *watcher) watchQuestions(run string, seen func(open []string)) (stop func()) {
	return w.onQuestionPoll(run, func(poll questionPoll) { seen(poll.open[run]) })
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
