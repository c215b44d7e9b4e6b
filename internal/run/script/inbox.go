package script

import (
	"context"
	"sync"
	"sync/atomic"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wait"
)

// An inbox holds the outcomes that the script has yet to take, in the journal's order.
// The limits on a script's tasks and live calls bound it.
type inbox struct {
	journal  Journal
	announce func(task.Event)
	admitted atomic.Int64 // the id of the last admitted request
	posted   chan struct{}

	mu       sync.Mutex // held across a journal write, to keep that order
	outcomes []outcomeRecord
}

func newInbox(journal Journal, announce func(task.Event)) *inbox {
	return &inbox{journal: journal, announce: announce, posted: make(chan struct{}, 1)}
}

// post journals how a request ended, then announces events, then queues the outcome.
// So whoever has seen an event can count on the journal.
func (b *inbox) post(o outcomeRecord, end task.Completion, events ...task.Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	o.Admitted = int(b.admitted.Load())
	o.Outcome.ID, o.Outcome.Completion = o.ID, end
	if len(end.Value) > 0 {
		o.Outcome.Text = "" // the same again
	}
	e := entry(outcomeKind, o)
	e.Step = true
	e.Usage, e.Settled = o.used, true
	_ = b.journal.Write(e)
	for _, event := range events {
		b.announce(event)
	}
	b.outcomes = append(b.outcomes, o)
	wait.Wake(b.posted)
}

// next waits for an outcome.
func (b *inbox) next(ctx context.Context) (outcomeRecord, error) {
	for {
		if o, ok := b.take(); ok {
			return o, nil
		}
		select {
		case <-b.posted:
		case <-ctx.Done():
			return outcomeRecord{}, context.Cause(ctx)
		}
	}
}

func (b *inbox) take() (outcomeRecord, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.outcomes) == 0 {
		return outcomeRecord{}, false
	}
	return shift(&b.outcomes), true
}

// shift removes and returns the first element of a list, which then keeps no reference to it.
func shift[T any](list *[]T) T {
	first := (*list)[0]
	clear((*list)[:1])
	*list = (*list)[1:]
	return first
}
