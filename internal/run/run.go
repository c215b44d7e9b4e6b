// Package run looks after a run's life: it admits the run, schedules it, drives it
// from its journal, and stops it.
//
// An agent, a workflow and each task of a workflow are runs, and a run is its
// journal. One function, runner.drive, drives any of them: it reads the journal
// and carries on, so starting is resuming an empty one. Whatever two processes must
// agree on is in the store, and one that has lost its run can no longer write to it.
//
// A request passes through these files:
//
//	submit.go     a client's call, within its time limit; retry.go finds one that it repeats
//	admit.go      package spec resolves it, and the run is opened in the store
//	placement.go  where it is driven: here (local.go), or on a cluster (cluster.go)
//	runner.go     the run is acquired, driven and finished
//	agent.go      an agent: package agent's loop, with its tools, memory and worktree
//	workflow.go   a workflow: package script, with its tasks (children.go)
//	ask.go        a question waits in the store; approve.go asks for rights, and attend.go shows questions
//	wait.go       the client waits, and then reads the run with package report
package run

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/agent"
	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/gateway"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/run/desk"
	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/tracing"
)

// A Job is one opening of a run: its start, or a resume. It holds nothing but ids.
type Job struct {
	ID      string `json:"id"`
	Kind    string `json:"kind"`
	Opening int    `json:"opening"`
}

func jobOf(row store.Run) Job { return Job{ID: row.ID, Kind: row.Kind, Opening: row.Opening} }

// Options are an Engine's collaborators.
type Options struct {
	Store *store.Store
	// Gateway has the config in force, and opens the sessions of the runs that a cluster hands to this process.
	Gateway *gateway.Gateway
	// OpenModel returns the adapter for one of config's APIs.
	OpenModel func(api string, settings model.Settings) model.Model
	// ACP runs an external agent.
	ACP func(context.Context, agent.External) task.Completion
	// Cluster is nil to drive runs in this process.
	Cluster Scheduler
	Log     *zap.Logger
	Tracer  *tracing.Tracer // may be nil
}

// An Engine starts, drives and stops runs. It is safe for concurrent use.
type Engine struct {
	// Reports reads the engine's runs.
	Reports *report.Reader
	// Questions lists what they ask, and takes the answers.
	Questions *desk.Desk

	store   *store.Store
	gateway *gateway.Gateway
	log     *zap.Logger

	life       *lifetime
	counters   *counters
	watcher    *watcher
	placement  placement
	runner     *runner
	admission  *admission
	calls      *callTracker
	tokens     *tokenEnforcer
	attendance *attendance
}

// New returns an Engine. The caller must Close it.
func New(o Options) *Engine {
	life, counters := newLifetime(), new(counters)
	watcher := newWatcher(o.Store, life)
	placement := newPlacement(o, life, watcher, counters)
	reports := report.NewReader(o.Store, o.Gateway.Config, placement.unsavedResult)
	tokens := newTokenEnforcer(o, life)
	runner := &runner{
		tracer:    o.Tracer,
		store:     o.Store,
		log:       o.Log,
		life:      life,
		watcher:   watcher,
		placement: placement,
		counters:  counters,
		adapters:  adapters{openModel: o.OpenModel, acp: o.ACP},
	}
	admission := &admission{
		store:     o.Store,
		log:       o.Log,
		life:      life,
		reports:   reports,
		placement: placement,
		runner:    runner,
		tokens:    tokens,
		counters:  counters,
	}
	questions := desk.New(o.Store)
	questions.OnAnswer = watcher.pollNow
	return &Engine{
		Questions:  questions,
		attendance: &attendance{desk: questions, watcher: watcher, life: life, log: o.Log},
		Reports:    reports,
		store:      o.Store,
		gateway:    o.Gateway,
		log:        o.Log,
		life:       life,
		counters:   counters,
		watcher:    watcher,
		placement:  placement,
		runner:     runner,
		admission:  admission,
		tokens:     tokens,
		calls: &callTracker{
			store:     o.Store,
			reports:   reports,
			watcher:   watcher,
			admission: admission,
			tickets:   &ticketBook{store: o.Store, log: o.Log, life: life, placement: placement, open: map[*Ticket]struct{}{}},
		},
	}
}

// Start admits a request from the terminal, and returns its run's id. The run outlives ctx.
// A client's request goes through Submit.
func (e *Engine) Start(ctx context.Context, session *gateway.Session, req spec.Request) (string, error) {
	return e.admission.start(ctx, session, req, new(Ticket))
}

// Cancel asks a run to stop, in whichever process it is driven. It can be resumed.
func (e *Engine) Cancel(ctx context.Context, who grant.Caller, id string) error {
	row, err := e.Reports.Find(ctx, who, id)
	if err != nil {
		return err
	}
	if err := e.store.Cancel(ctx, row.Lineage); err != nil {
		return err
	}
	e.watcher.poll(ctx)
	return nil
}

// Drive carries a job on from its journal, for a cluster's worker. It returns
// nil once the run has ended. After pause is closed, it leaves the run to the
// next caller at a step boundary; Close leaves it at once.
func (e *Engine) Drive(job Job, pause <-chan struct{}) error {
	if !e.life.work.Enter() {
		return errShutdown
	}
	defer e.life.work.Leave()
	openSession := func(owner string, s *spec.Spec) *gateway.Session {
		return e.gateway.Join(grant.Token(owner, nil), s.Capabilities) // the token's limits are in the run's grant
	}
	_, err := e.runner.drive(e.life.ctx, job, inherited{session: openSession, pause: pause})
	return err
}

// Abandon cancels a job on behalf of the cluster's operator, and sees it to its end.
func (e *Engine) Abandon(ctx context.Context, job Job) error {
	row, err := e.store.Run(ctx, job.ID)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil
	case err != nil || row.Opening != job.Opening:
		return err
	}
	if err := e.store.Cancel(ctx, row.Lineage); err != nil {
		return err
	}
	return e.Drive(job, nil)
}

// Apply binds live runs to the tokens of a config that the gateway has just put into force.
func (e *Engine) Apply(cfg *config.Config) { e.tokens.apply(cfg) }

// CheckTokens stops the cluster's runs whose token was removed from this config
// while no proxy was there to see it. It is for a process that serves the tokens.
func (e *Engine) CheckTokens() { e.tokens.checkCluster() }

// OutliveClient is for an engine whose only client has gone. A run whose starting call
// was still waiting is interrupted, so that closing a window stops the bill. It waits for
// the others, whose ids the client was given, until they or ctx have ended.
func (e *Engine) OutliveClient(ctx context.Context) { e.placement.outliveClient(ctx) }

// Metrics returns the counters as they stand.
func (e *Engine) Metrics() Metrics { return e.counters.snapshot() }

// Close admits nothing new, and marks the runs that are driven here interrupted.
// It waits for that until ctx ends. Runs on a cluster go on.
func (e *Engine) Close(ctx context.Context) {
	if !e.life.close(ctx, e.placement.site().shutdown) {
		e.log.Warn("some runs did not stop in time; they will show as interrupted")
	}
	m := e.Metrics()
	e.log.Info("final counters",
		zap.Int64("total_runs", m.TotalRuns),
		zap.Int64("shed_runs", m.ShedRuns),
		zap.Int64("steps", m.Steps),
		zap.Int64("tool_calls", m.ToolCalls),
		zap.Int64("tool_failures", m.ToolFailures),
		zap.Int64("memory_recalls", m.MemoryRecalls),
		zap.Int64("input_tokens", m.Usage.InputTokens),
		zap.Int64("output_tokens", m.Usage.OutputTokens))
}
