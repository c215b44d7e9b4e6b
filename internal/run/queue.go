package run

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

// A queued task is open in the store, where its claims have their place in line.
type queued struct {
	request
	job    Job
	claims []string
}

// A queue hands out a script's slots, in script order, to tasks that hold their
// claims. A task with a slot waits for nothing else, so no wait can be circular.
type queue struct {
	mu    sync.Mutex
	slots int // none until a replay is over
	ready []queued
	live  map[Job][]string // with their claims
}

// followsLive reports whether t got its claims from a task whose end has yet to be
// posted. It waits that moment, so that progress never shows the two running together.
func (q *queue) followsLive(t queued) bool {
	for _, path := range t.claims {
		for _, held := range q.live {
			if slices.ContainsFunc(held, func(h string) bool { return strings.HasPrefix(h, path) || strings.HasPrefix(path, h) }) {
				return true
			}
		}
	}
	return false
}

func (s *script) openQueue() {
	s.queue.mu.Lock()
	defer s.queue.mu.Unlock()
	s.queue.slots = s.limits.MaxLiveTasks
	s.fillSlots()
}

// lineUp queues a task at once if it holds its claims. So a script that has moved
// gives its slots to the same tasks again, which may still wait for a worker.
func (s *script) lineUp(ctx context.Context, t queued) error {
	return patiently(ctx, func(ctx context.Context) error {
		blocker, err := s.store.Blocker(ctx, t.job.ID)
		if err == nil && blocker == "" {
			s.enqueue(t)
		} else if err == nil {
			s.spawn(func() { s.enqueueWhenFree(t) })
		}
		return err
	})
}

func (s *script) enqueueWhenFree(t queued) {
	if rival := s.rival(s.live, store.Run{ID: t.job.ID, Lineage: s.row.Lineage.Child(t.job.ID), Owner: s.row.Owner}); rival != "" {
		s.announce(task.Event{Kind: task.LogEvent, Message: t.Label + ": " + rival})
	}
	if err := s.awaitClaims(s.live, t.job.ID); err == nil {
		s.enqueue(t)
	} else if s.live.Err() == nil {
		s.postTask(t, failed(err), outcomeRecord{})
	}
}

func (s *script) enqueue(t queued) {
	q := &s.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	at, _ := slices.BinarySearchFunc(q.ready, t, func(a, b queued) int { return cmp.Compare(a.ID, b.ID) })
	q.ready = slices.Insert(q.ready, at, t)
	s.fillSlots()
}

// fillSlots and dispatch need queue.mu.
func (s *script) fillSlots() {
	for q := &s.queue; len(q.live) < q.slots && len(q.ready) > 0 && !q.followsLive(q.ready[0]) && s.live.Err() == nil; {
		s.dispatch(shift(&q.ready))
	}
}

func (s *script) dispatch(t queued) {
	q := &s.queue
	if q.live == nil {
		q.live = map[Job][]string{}
	}
	q.live[t.job] = t.claims
	s.running.Go(func() {
		if !s.runTask(t) {
			return
		}
		q.mu.Lock()
		defer q.mu.Unlock()
		delete(q.live, t.job)
		s.fillSlots()
	})
}
