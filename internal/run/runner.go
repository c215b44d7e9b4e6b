package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"mcp-agent-proxy/internal/changes"
	"mcp-agent-proxy/internal/gateway"
	"mcp-agent-proxy/internal/run/record"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/tracing"
)

// A runner drives runs in this process.
type runner struct {
	store     *store.Store
	log       *zap.Logger
	tracer    *tracing.Tracer
	life      *lifetime
	watcher   *watcher
	placement placement
	counters  *counters
	adapters  adapters
	changes   changeWatchers
}

// inherited is what a run gets from whoever has it driven: a client, a worker, or its parent in this process.
type inherited struct {
	// session returns the session for a run of owner's, which must release it.
	session func(owner string, s *spec.Spec) *gateway.Session
	// parent is the fence of a parent in this process, which cannot take a child once it has lost its own run.
	parent *store.Fence
	// pause, once closed, asks for the run to be left at a step boundary.
	pause <-chan struct{}
	// budgetTurn lines up the model calls that wait for room in the same budget.
	budgetTurn *semaphore.Weighted
	// events is the feed of a parent in this process.
	events *eventFeed
}

// sameSession is for a run whose launcher or parent holds the session meanwhile.
func sameSession(session *gateway.Session) func(string, *spec.Spec) *gateway.Session {
	return func(string, *spec.Spec) *gateway.Session {
		session.Retain()
		return session
	}
}

// An acquired run is what the store had of it when this process took it.
type acquired struct {
	row     store.Run
	spec    *spec.Spec
	fence   *store.Fence
	history []task.Entry
}

// An activeRun is the parts of a run while it is driven.
type activeRun struct {
	row     *store.Run // as it was when acquired
	spec    *spec.Spec
	history []task.Entry // the journal as it was; see takeHistory
	from    inherited
	site    site

	store    *store.Store
	log      *zap.Logger
	session  *gateway.Session
	access   *gateway.Access
	lease    *lease
	totals   *totals
	journal  *journal
	budget   *budget
	progress *progress
	children *children
	asker    *asker
	changes  *changes.Watcher
}

func (r *activeRun) top() bool { return r.row.Lineage.Parent() == "" }

// takeHistory returns the journal as it was, and lets go of it, since it can be large.
func (r *activeRun) takeHistory() []task.Entry {
	history := r.history
	r.history = nil
	return history
}

// drive carries a job on from its journal, to its end. It has no result if the
// run had already ended, or with an error, which leaves the run as it is.
func (rn *runner) drive(ctx context.Context, job Job, from inherited) (res *record.Result, err error) {
	var got *acquired
	err = retryWhileStoreDown(ctx, func(ctx context.Context) (err error) {
		got, err = rn.acquire(ctx, job, from.parent)
		return err
	})
	if got == nil {
		return nil, err
	}
	ctx, span := rn.tracer.Invoke(ctx, describeForTrace(job.ID, got.spec))
	defer func() { endRunSpan(span, res, err) }()
	r := rn.activate(ctx, got, from)
	r.asker = newAsker(r, rn.watcher)
	defer r.session.Release()
	defer r.lease.stop(nil)
	defer rn.watcher.subscribe(job.ID, r.lease.observe)()
	r.lease.observe(got.row)

	var leave func()
	r.changes, leave = rn.changes.join(r)
	r.recoverChanges(r.lease.ctx)
	res = rn.attempt(r)
	leave()
	if from.events == nil { // the feed is its own
		r.progress.feed.flush()
	}
	if r.lease.passedOn() && res.Status.IsError() {
		return nil, context.Cause(r.lease.ctx)
	}
	return rn.finish(r, res)
}

// acquire takes the job's run. It returns nil if that has ended, or with an error.
func (rn *runner) acquire(ctx context.Context, job Job, parent *store.Fence) (*acquired, error) {
	row, err := rn.store.Run(ctx, job.ID)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil // ended, and pruned
	}
	if err != nil || row.Status != task.Running || row.Opening != job.Opening {
		return nil, err
	}
	s, _, err := record.Load(ctx, rn.store, row)
	if err != nil {
		return nil, err
	}
	if len(s.Claims) > 0 && row.Lineage.Parent() == "" { // a workflow waits for its tasks' claims itself
		if blocker, err := rn.store.Blocker(ctx, job.ID); err != nil || blocker != "" {
			return nil, cmp.Or(err, ErrQueued)
		}
	}
	fence, err := rn.store.Acquire(ctx, row, rn.placement.site().holder, parent)
	if errors.Is(err, store.ErrFenced) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	got := &acquired{row: row, spec: s, fence: fence}
	if fence.Entries() > 0 {
		if got.history, err = rn.store.Journal(ctx, job.ID); err != nil {
			return nil, err
		}
	}
	return got, nil
}

// activate makes the parts of a run.
func (rn *runner) activate(ctx context.Context, got *acquired, from inherited) *activeRun {
	row, s, site := new(got.row), got.spec, rn.placement.site()
	top := row.Lineage.Parent() == ""
	session := from.session(row.Owner, s)
	log := rn.log.WithLazy(zap.String("run", row.Lineage.Root()))
	if row.Kind == spec.Agent {
		log = log.WithLazy(zap.String("agent", cmp.Or(s.AgentID, row.ID)))
	}
	lease := newLease(ctx, rn.life.grace, got.row, got.fence)
	totals := &totals{process: rn.counters}
	if from.budgetTurn == nil {
		from.budgetTurn = semaphore.NewWeighted(1)
	}
	if from.events == nil {
		from.events = &eventFeed{
			store:      rn.store,
			watcher:    rn.watcher,
			ctx:        rn.life.grace,
			config:     session.Config,
			lineage:    row.Lineage,
			showsSteps: top && row.Kind == spec.Agent,
		}
	}

	return &activeRun{
		row:      row,
		spec:     s,
		history:  got.history,
		from:     from,
		site:     site,
		store:    rn.store,
		log:      log,
		session:  session,
		access:   accessFor(session, s, top),
		lease:    lease,
		totals:   totals,
		progress: &progress{feed: from.events, lineage: row.Lineage, label: row.Label},
		journal:  &journal{store: rn.store, lease: lease, totals: totals, log: log},
		budget: &budget{
			store:      rn.store,
			lease:      lease,
			row:        row,
			config:     session.Config,
			turn:       from.budgetTurn,
			yieldAfter: site.yieldAfter,
		},
		children: &children{
			store:     rn.store,
			watcher:   rn.watcher,
			placement: rn.placement,
			drive:     rn.drive,
			parent:    row,
			spec:      s,
			session:   session,
			lease:     lease,
			totals:    totals,
			turn:      from.budgetTurn,
			events:    from.events,
		},
	}
}

// attempt does the run's work within its wall time.
func (rn *runner) attempt(r *activeRun) (res *record.Result) {
	defer func() {
		if fault := recover(); fault != nil {
			r.log.Error("panic in a run", zap.Any("panic", fault), zap.Stack("stack"))
			res = record.Failed(fmt.Errorf("internal error: %v; the proxy's log has the details", fault))
		}
	}()
	ctx, wallTime := r.lease.ctx, r.spec.Options.WallTimeSecs
	errOvertime := fmt.Errorf("reached wall_time_secs (%d); resume the run to go on", wallTime)
	if err := prepare(ctx, r); err != nil {
		res = record.Failed(err)
		res.Refused = errors.Is(err, errRefused)
	} else {
		limit := time.Duration(wallTime)*time.Second + r.spec.TimeUsed
		defer r.lease.clock.start(limit, func() { r.lease.stop(errOvertime) })()
		defer r.lease.clock.holdWhileWaiting(rn.watcher, r.row.ID)()
		if r.spec.Script != nil {
			res = runWorkflow(ctx, r)
		} else {
			res = runAgent(ctx, r, rn.adapters)
		}
	}

	switch cause := context.Cause(ctx); {
	case cause == nil || !res.Status.IsError():
	case errors.Is(cause, errOvertime):
		res.Status, res.Error = task.Failed, cause.Error()
	case errors.Is(cause, errShutdown):
		res.Status, res.Error = task.Interrupted, "the proxy was shut down while the run was under way"
	case errors.Is(cause, record.ErrCancelled):
		res.Status, res.Error = task.Cancelled, cause.Error()
	default:
		res.Status, res.Error = task.Cancelled, "the run above it has ended"
	}
	return res
}

// prepare waits for the servers, and checks that this process has what the run needs.
func prepare(ctx context.Context, r *activeRun) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	err := r.access.Wait(ctx, func(server string) {
		if r.top() {
			r.progress.announce(task.Event{Kind: task.LogEvent, Message: fmt.Sprintf("waiting for the server %q to start", server)})
		}
	})
	if err != nil {
		return err
	}
	s := r.spec
	if s.Workspace != "" {
		if info, err := os.Stat(s.Workspace); err != nil || !info.IsDir() {
			return fmt.Errorf("the run's workspace, %s, is not a folder on %s; restore or mount it there, and resume the run", s.Workspace, r.site.name)
		}
	}
	unchecked := s.Unchecked
	if err := checkNamedTools(r.access, s); err != nil {
		return err
	}
	if unchecked {
		if err := r.access.CheckUp(ctx, s.Named); err != nil {
			return err
		}
	}
	if err := settleRights(ctx, r); err != nil {
		return err
	}
	if r.from.parent == nil { // a parent in this process has noted the same servers
		r.totals.notes.Add(r.access.Notes()...)
	}
	r.totals.notes.Add(s.Notes...)
	if r.top() && s.Options.TokenBudget > r.row.Budget {
		r.totals.notes.Add(fmt.Sprintf("token_budget was lowered to %d, the config's limits.tokenBudget", r.row.Budget))
	}
	if r.top() && s.Options.MaxCost > r.row.MaxCost {
		r.totals.notes.Add(fmt.Sprintf("max_cost_usd was lowered to %v, the config's limits.maxCostUsd", r.row.MaxCost))
	}
	if r.top() && r.row.MaxCost > 0 && r.row.Usage.Cost.Unknown {
		r.totals.notes.Add("some calls from before the resume have no price, and do not count against the cost cap")
	}
	return nil
}

// finish records a run's result.
func (rn *runner) finish(r *activeRun, res *record.Result) (*record.Result, error) {
	r.journal.flush()
	r.totals.addTo(res)
	if res.Status == task.BudgetExhausted {
		res.StoppedBy = r.budget.stoppedBy()
	}
	res.Error = r.session.Config().Redact(res.Error)
	ending := store.Ending{Status: res.Status, Error: res.Error, Result: task.Encode(res), Active: r.lease.clock.active()}
	if r.spec.OwnsWorktree() && res.Status != task.Interrupted {
		ending.Branch = task.Encode(res.Branch) // null withdraws an earlier attempt's
	}

	tried := false
	save := func(ctx context.Context) error {
		err := rn.store.Finish(ctx, r.lease.fence, ending)
		if tried && errors.Is(err, store.ErrFenced) { // perhaps by the try whose answer was lost
			if row, err := rn.store.Run(ctx, r.row.ID); err != nil || row.Status == ending.Status {
				return err
			}
		}
		tried = true
		return err
	}
	err := r.lease.write(save)
	if err != nil && !errors.Is(err, store.ErrFenced) {
		err = rn.placement.saveFailed(*r.row, res, err, save)
	}
	if err != nil {
		return nil, err
	}

	level := zap.DebugLevel
	if r.top() {
		level = zap.InfoLevel
	}
	r.log.Log(level, "run ended", zap.String("status", string(res.Status)), zap.Duration("took", ending.Active))
	rn.watcher.notify(store.Run{ID: r.row.ID, Status: res.Status})
	return res, nil
}
