package run

import (
	"sync"
	"time"

	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

// announce publishes progress. It is not worth waiting for a store that is down.
func (d *driver) announce(events ...task.Event) {
	data := make([][]byte, len(events))
	for i, event := range events {
		event.Message = d.config.Load().Redact(event.Message)
		data[i] = task.Encode(event)
	}
	if d.store.Announce(d.grace, d.row.Lineage, data...) == nil {
		d.watchers.tell(store.Run{ID: d.row.Lineage.Root(), Status: task.Running})
	}
}

// stepNews gathers the progress of an agent and its delegates for up to gatherNews,
// so that events in quick succession share a transaction.
type stepNews struct {
	mu     sync.Mutex // held across a write, to keep their order
	events []task.Event
	due    *time.Timer // set while there are events
}

func (d *driver) stepProgress(event task.Event) {
	n := d.steps
	if n == nil {
		return
	}
	if event.RunID = d.row.ID; !d.top() {
		event.Label, event.Message = d.row.Label, d.row.Label+": "+event.Message
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.events = append(n.events, event); n.due == nil {
		n.due = time.AfterFunc(gatherNews, d.announceSteps)
	}
}

// announceSteps publishes what has been gathered.
func (d *driver) announceSteps() {
	n := d.steps
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.due != nil {
		n.due.Stop()
		d.announce(n.events...)
		n.events, n.due = nil, nil
	}
}
