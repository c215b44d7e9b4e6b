package run

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"mcp-agent-proxy/internal/gateway"
	"mcp-agent-proxy/internal/run/record"
	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/tracing"
)

// children starts and drives the agents beneath one run: a workflow's tasks, or
// an agent's delegates. Its exported methods implement script.Tasks.
type children struct {
	store     *store.Store
	watcher   *watcher
	placement placement
	drive     func(context.Context, Job, inherited) (*record.Result, error)

	// These are the parent's.
	parent  *store.Run
	spec    *spec.Spec
	session *gateway.Session
	lease   *lease
	totals  *totals
	turn    *semaphore.Weighted
	events  *eventFeed
}

// childID is the same for the same request of a run, on every attempt.
func childID(parent, key string) string {
	return uuid.NewSHA1(uuid.NameSpaceOID, []byte(parent+" "+key)).String()
}

func (c *children) Find(ctx context.Context, key string) (store.Run, error) {
	id := childID(c.parent.ID, key)
	row, err := fetchRun(ctx, c.store, id)
	if errors.Is(err, store.ErrNotFound) {
		return store.Run{ID: id, Lineage: c.parent.Lineage.Child(id), Kind: spec.Agent, Owner: c.parent.Owner}, nil
	}
	return row, err
}

func (c *children) Resolve(child store.Run, o task.Options) (*spec.Spec, error) {
	cfg, site := c.session.Config(), c.placement.site()
	s, err := spec.Resolver{Config: cfg, Remote: site.remote}.Child(c.spec, child.Lineage, o)
	if err != nil {
		return nil, err
	}
	if !s.External { // the process that drives the parent has the keys, even on a cluster
		if _, _, err := spec.ModelSettings(cfg, s.Model); err != nil {
			return nil, fmt.Errorf("on %s, %w", site.name, err)
		}
	}
	if err := s.CheckCwd(cfg); err != nil {
		return nil, err
	}
	if s.Unchecked {
		err = checkNamedTools(accessFor(c.session, s, false), s)
	}
	return s, err
}

func (c *children) Open(ctx context.Context, child store.Run, s *spec.Spec) (store.Run, error) {
	s.Trace = tracing.ParentIn(ctx)
	var entries []task.Entry
	if child.Opening > 0 {
		was, _, err := fetchRecord(ctx, c.store, child.ID)
		if err != nil {
			return child, err
		}
		s.Tree, s.TimeUsed = was.Tree, was.TimeUsed
		entries = s.Reopen(child, "")
	}
	child.Label, child.Phase = s.Label(), s.Options.Phase
	child.Budget, child.MaxCost = s.Options.TokenBudget, s.Options.MaxCost
	child.Holder, child.Attempt = c.placement.site().holder, c.parent.Attempt
	opening := store.Opening{Run: child, Spec: task.Encode(s), Entries: entries, Claims: s.Claims, Parent: c.lease.fence}
	err := c.lease.write(func(ctx context.Context) error { return c.store.Open(ctx, opening) })
	if errors.Is(err, store.ErrRunning) { // by a try whose answer was lost: nobody else opens it
		err = nil
	}
	child.Opening++
	return child, err
}

func (c *children) HoldsClaims(ctx context.Context, child store.Run) (bool, error) {
	var blocker string
	err := retryWhileStoreDown(ctx, func(ctx context.Context) (err error) {
		blocker, err = c.store.Blocker(ctx, child.ID)
		return err
	})
	return blocker == "", err
}

func (c *children) AwaitClaims(ctx context.Context, child store.Run, behind func(why string)) error {
	if why := report.QueuedBehind(ctx, c.store, child); why != "" {
		behind(why)
	}
	return c.watcher.awaitClaims(ctx, child.ID)
}

func (c *children) Run(ctx context.Context, child store.Run) *record.Result {
	job := jobOf(child)
	res, err := c.placement.runTask(ctx, job, func(ctx context.Context) (*record.Result, error) {
		return c.driveHere(ctx, job, nil)
	})
	if err != nil {
		return record.Failed(err)
	}
	c.totals.addChild(res)
	return res
}

func (c *children) Result(ctx context.Context, id string) (*record.Result, error) {
	_, res, err := fetchRecord(ctx, c.store, id)
	return res, err
}

func (c *children) Stop(tasks []store.Run) { c.placement.stopTasks(c.lease, tasks) }

// driveHere drives a child in this process, to its end. pause may be nil.
func (c *children) driveHere(ctx context.Context, child Job, pause <-chan struct{}) (*record.Result, error) {
	from := inherited{session: sameSession(c.session), parent: c.lease.fence, pause: pause, budgetTurn: c.turn, events: c.events}
	res, err := c.drive(ctx, child, from)
	if res != nil || err != nil {
		return res, err
	}
	// It had ended already, or is another process's.
	res, err = c.Result(ctx, child.ID)
	if err == nil && res.Status == task.Running {
		return nil, store.ErrFenced
	}
	return res, err
}
