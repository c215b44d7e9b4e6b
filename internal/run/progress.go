package run

import (
	"context"
	"sync"
	"time"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

// batchEventsFor keeps a flood of events from costing a write and a read each.
const batchEventsFor = 25 * time.Millisecond

// progress publishes one run's events, through the store, to whoever waits for its top-level run.
type progress struct {
	store   *store.Store
	watcher *watcher
	ctx     context.Context
	config  func() *config.Config
	lineage store.Lineage
	label   string
	steps   *eventBatch // nil if nobody is shown the run's steps
}

// announce publishes events at once. They are not worth waiting for a store that is down.
func (p *progress) announce(events ...task.Event) {
	masked := make([]task.Event, len(events))
	for i, event := range events {
		event.Message = p.config().Redact(event.Message)
		masked[i] = event
	}
	if p.store.AddEvents(p.ctx, p.lineage, masked...) == nil {
		p.watcher.notify(store.Run{ID: p.lineage.Root(), Status: task.Running})
	}
}

// step publishes an event of an agent's loop, in a moment.
func (p *progress) step(event task.Event) {
	if p.steps == nil {
		return
	}
	event.RunID = p.lineage.ID()
	if p.lineage.Parent() != "" {
		event.Label = p.label
		event.Message = p.label + ": " + event.Message
	}
	p.steps.add(event)
}

// An eventBatch gathers the events of an agent and its delegates, so that those in quick succession share a transaction.
type eventBatch struct {
	publish func(...task.Event)

	mu     sync.Mutex // held across publish, to keep their order
	events []task.Event
	due    *time.Timer // set while there are events
}

func (b *eventBatch) add(event task.Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.events = append(b.events, event)
	if b.due == nil {
		b.due = time.AfterFunc(batchEventsFor, b.flush)
	}
}

func (b *eventBatch) flush() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.due != nil {
		b.due.Stop()
		b.publish(b.events...)
		b.events, b.due = nil, nil
	}
}
