package run

import (
	"context"
	"errors"
	"sync"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/run/record"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

// A journal writes one run's entries, whether or not the run has been stopped.
// An entry that fails stays first in line, so the stored journal never has a gap.
type journal struct {
	store  *store.Store
	lease  *lease
	totals *totals
	log    *zap.Logger

	mu      sync.Mutex // held across a write
	pending []task.Entry
}

// Append writes an agent's entry, and counts its step and its tokens.
func (j *journal) Append(_ context.Context, e task.Entry) error {
	j.totals.countEntry(e)
	return j.Write(e)
}

// WriteLater keeps an entry for the next write.
func (j *journal) WriteLater(e task.Entry) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.pending = append(j.pending, e)
}

// sawMessages reports whether the last write found unread messages.
func (j *journal) sawMessages() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.lease.fence.SawMessages()
}

// flush writes what is pending. It is for the end of a run, when nothing else writes.
func (j *journal) flush() {
	if len(j.pending) > 0 {
		_ = j.Write()
	}
}

// Write writes entries after the pending ones, and lists a failure in the run's
// result. With no entries, it still finds out whether the run has been lost.
func (j *journal) Write(entries ...task.Entry) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.pending = append(j.pending, entries...)
	err := j.lease.write(func(ctx context.Context) error {
		return j.store.Append(ctx, j.lease.fence, j.lease.clock.active(), j.pending...)
	})
	if err == nil || errors.Is(err, store.ErrFenced) {
		j.pending = nil
		return err
	}
	j.noteFailure(err)
	return err
}

// noteFailure follows a failed write. It needs mu.
func (j *journal) noteFailure(err error) {
	if isNew := j.totals.checkpointErrors.Add("a journal write failed: " + err.Error()); isNew {
		j.log.Error("a journal write failed", zap.Error(err))
	}
	// The budget must not wait for the journal: the next reservation would replace this one unpaid.
	for i, e := range j.pending {
		if e.Usage == nil || e.Settled {
			continue
		}
		settle := func(ctx context.Context) error { return j.store.Settle(ctx, j.lease.fence, *e.Usage) }
		j.pending[i].Settled = j.lease.write(settle) == nil
	}
}

// seenFiles keeps, across resumes, the state in which a run last saw each file.
type seenFiles struct {
	journal *journal

	mu     sync.Mutex
	stamps map[string]string
}

func (s *seenFiles) Get(rel string) (string, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stamp, ok := s.stamps[rel]
	return stamp, ok
}

func (s *seenFiles) Put(rel, stamp string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stamps[rel] != stamp {
		s.stamps[rel] = stamp
		s.journal.WriteLater(record.Facts{Seen: map[string]string{rel: stamp}}.Entry())
	}
}
