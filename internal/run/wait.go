package run

import (
	"context"
	"encoding/json"
	"time"

	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wait"
)

const (
	// gatherNews keeps a flood of events from costing a write and a read each.
	gatherNews = 25 * time.Millisecond
	// remoteNews is how often the progress of a run in another process is read.
	remoteNews = 250 * time.Millisecond
	// inquireAfter is how long a wait lasts before it looks for what may hold the run up.
	inquireAfter = 2 * time.Second
)

// Progress is one event of a run, with the tokens that it has spent so far.
type Progress struct {
	task.Event
	Usage task.Usage
}

// Wait returns when a run has ended, or with the cause when ctx has. It passes
// on the run's progress since it was started or resumed. progress may be nil.
func (e *Engine) Wait(ctx context.Context, who grant.Caller, id string, progress func(Progress)) error {
	return e.follow(ctx, who, id, progress, false)
}

// Rejoin is Wait for a caller who wants only the progress from now on.
func (e *Engine) Rejoin(ctx context.Context, who grant.Caller, id string, progress func(Progress)) error {
	return e.follow(ctx, who, id, progress, true)
}

func (e *Engine) follow(ctx context.Context, who grant.Caller, id string, progress func(Progress), skip bool) error {
	row, err := e.find(ctx, who, id)
	if err != nil {
		return err
	}
	ended, news := make(chan struct{}, 1), make(chan struct{}, 1)
	defer e.watch(id, func(row store.Run) {
		if row.Status != task.Running {
			wait.Wake(ended)
		} else if progress != nil {
			wait.Wake(news)
		}
	})()
	every := recheckEvery
	if progress != nil && row.Holder != e.store.ID() {
		every = remoteNews
	}
	inquire := time.After(inquireAfter)
	for seq := int64(0); ; skip = false {
		var events []store.Event
		err := patiently(ctx, func(ctx context.Context) (err error) {
			// In this order, so that an ended run's last events are among them.
			if row, err = e.find(ctx, who, id); err == nil && progress != nil {
				events, err = e.store.Events(ctx, id, seq)
			}
			return err
		})
		if err != nil {
			return err
		}
		for _, stored := range events {
			p := Progress{Usage: row.Usage}
			if seq = stored.Seq; !skip && json.Unmarshal(stored.Data, &p.Event) == nil {
				progress(p)
			}
		}
		if row.Status != task.Running {
			e.settleCounters(id)
			return nil
		}
		select {
		case <-ended:
		case <-time.After(every):
		case <-inquire:
			e.inquire(ctx, id, progress)
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-news:
			wait.For(ctx, ended, gatherNews)
		}
	}
}

// inquire tells a waiter what holds a run up, and sees that the cluster still has it:
// the proxy that would do so may be gone.
func (e *Engine) inquire(ctx context.Context, id string, progress func(Progress)) {
	row, err := e.store.Run(ctx, id)
	if err != nil || row.Status != task.Running {
		return
	}
	if why := e.holdUp(ctx, row); why != "" && progress != nil {
		progress(Progress{task.Event{Kind: task.LogEvent, Message: why}, row.Usage})
	}
	if e.cluster != nil && row.Holder == store.Cluster && row.Lineage.Parent() == "" {
		e.remind(ctx, Job{ID: id, Kind: row.Kind, Opening: row.Opening})
	}
}

// holdUp says why a run has not started, or has not stopped, if that is known.
func (e *Engine) holdUp(ctx context.Context, row store.Run) string {
	switch {
	case row.Status != task.Running:
		return ""
	case row.Cancel:
		return "stopping: it has been cancelled, and ends when the process that drives it has wound it up"
	case !row.Started.IsZero():
		return ""
	}
	if rival := e.rival(ctx, row); rival != "" {
		return "queued: " + rival
	}
	if row.Holder == store.Cluster && row.Lineage.Parent() == "" {
		return "queued: no worker has taken it yet; all are busy, or none is running (mcp-agent-proxy worker)"
	}
	return ""
}

// rival says which other top-level run keeps row from its claims, if one does.
func (e *Engine) rival(ctx context.Context, row store.Run) string {
	id, err := e.store.Blocker(ctx, row.ID)
	if id == "" || err != nil {
		return ""
	}
	blocker, err := e.store.Run(ctx, id)
	if err != nil || blocker.Lineage.Root() == row.Lineage.Root() {
		return ""
	}
	name := "another token's run"
	if blocker.Owner == row.Owner {
		name = "the run " + blocker.Lineage.Root()
	}
	return "it waits for " + name + ", which claimed the same paths or contracts first"
}

// Cancel asks a run to stop, in whichever process it is driven. It can be resumed.
func (e *Engine) Cancel(ctx context.Context, who grant.Caller, id string) error {
	row, err := e.find(ctx, who, id)
	if err != nil {
		return err
	}
	if err := e.store.Cancel(ctx, row.Lineage); err != nil {
		return err
	}
	e.look(ctx)
	return nil
}
