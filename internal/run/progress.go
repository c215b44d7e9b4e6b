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

// progress tells of one run, to whoever waits for its top-level run.
type progress struct {
	feed    *eventFeed
	lineage store.Lineage
	label   string
}

// announce publishes an event: at once if reports show it too, and otherwise in a moment.
func (p *progress) announce(event task.Event) {
	p.feed.add(event)
	if event.IsNotable() {
		p.feed.flush()
	}
}

// step publishes an event of an agent's loop, in a moment.
func (p *progress) step(event task.Event) {
	if !p.feed.showsSteps {
		return
	}
	event.RunID = p.lineage.ID()
	if p.lineage.Parent() != "" {
		event.Label = p.label
		event.Message = p.label + ": " + event.Message
	}
	p.feed.add(event)
}

// An eventFeed stores the events of a run and of those that it drives in this process,
// in order. Those in quick succession share a transaction.
type eventFeed struct {
	store   *store.Store
	watcher *watcher
	ctx     context.Context
	config  func() *config.Config
	lineage store.Lineage
	// showsSteps is set for a top-level agent. A workflow reports only its tasks' starts and ends.
	showsSteps bool

	mu      sync.Mutex // held across a write, to keep the order
	pending []task.Event
	due     *time.Timer // set while events are pending
}

func (f *eventFeed) add(event task.Event) {
	event.Message = f.config().Redact(event.Message)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pending = append(f.pending, event)
	if f.due == nil {
		f.due = time.AfterFunc(batchEventsFor, f.flush)
	}
}

// flush stores the pending events. They are not worth waiting for a store that is down.
func (f *eventFeed) flush() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.due == nil {
		return
	}
	f.due.Stop()
	if f.store.AddEvents(f.ctx, f.lineage, f.pending...) == nil {
		f.watcher.notify(store.Run{ID: f.lineage.Root(), Status: task.Running})
	}
	f.pending, f.due = nil, nil
}
