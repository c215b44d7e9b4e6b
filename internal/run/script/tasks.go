package script

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"mcp-agent-proxy/internal/run/record"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

// A taskRunner takes a script's tasks from their admission to their outcome.
type taskRunner struct {
	attempt  int
	slots    int
	children Tasks
	budget   Budget
	announce func(task.Event)
	work     *workGroup
	inbox    *inbox

	queue     queue
	exhausted atomic.Bool // the run's own budget has no room for another model call
}

func newTaskRunner(a Attempt, work *workGroup, inbox *inbox) *taskRunner {
	return &taskRunner{
		attempt:  a.Run.Attempt,
		slots:    a.Limits.MaxLiveTasks,
		children: a.Tasks,
		budget:   a.Budget,
		announce: a.Announce,
		work:     work,
		inbox:    inbox,
	}
}

// start reuses the child that has answered the same request, or queues one.
func (tr *taskRunner) start(ctx context.Context, r request, o task.Options) error {
	child, err := tr.children.Find(ctx, r.Key)
	if err != nil {
		return err
	}
	t := &queuedTask{request: r, child: child}
	endedThisAttempt := child.Opening > 0 && child.Attempt == tr.attempt && child.Status != task.Running && child.Status != task.Interrupted
	switch {
	case child.Status == task.Completed || endedThisAttempt:
		res, err := tr.children.Result(ctx, child.ID)
		if err == nil {
			tr.post(t, res, outcomeRecord{Reused: true})
		}
		return err
	case child.Status == task.Running && !child.Started.IsZero(): // on a worker, while this script moved
		tr.queue.occupy(t)
		tr.dispatch(t)
		return nil
	case child.Status == task.Running:
		return tr.enqueueWithClaims(ctx, t)
	}
	return tr.open(ctx, t, o)
}

func (tr *taskRunner) open(ctx context.Context, t *queuedTask, o task.Options) error {
	s, err := tr.children.Resolve(t.child, o)
	if err != nil {
		return mistake(fmt.Errorf("task %q: %w", t.Label, err))
	}
	if !s.External {
		if err := tr.checkBudget(ctx, o.Prompt); err != nil {
			return err
		}
	}
	if t.child, err = tr.children.Open(ctx, t.child, s); err != nil {
		return err
	}
	t.Isolated, t.claims = s.Tree != nil, s.Claims
	if len(t.claims) > 0 {
		return tr.enqueueWithClaims(ctx, t)
	}
	tr.dispatch(tr.queue.add(t)...)
	return nil
}

// checkBudget refuses a task for which the run's budget can never have room.
func (tr *taskRunner) checkBudget(ctx context.Context, prompt string) error {
	if !tr.exhausted.Load() {
		room, err := tr.budget.HasRoom(ctx, prompt)
		if room || err != nil {
			return err
		}
		tr.exhausted.Store(true)
	}
	return &task.Refusal{Status: task.BudgetExhausted, Message: tr.budget.Exhausted().Error()}
}

// enqueueWithClaims queues a task once it holds its claims. If it does already, that is before this returns,
// so that a script that has moved gives its slots to the same tasks again, which may still wait for a worker.
func (tr *taskRunner) enqueueWithClaims(ctx context.Context, t *queuedTask) error {
	holds, err := tr.children.HoldsClaims(ctx, t.child)
	if err != nil {
		return err
	}
	if holds {
		tr.dispatch(tr.queue.add(t)...)
		return nil
	}
	tr.work.startAfterReplay(func(ctx context.Context) {
		err := tr.children.AwaitClaims(ctx, t.child, func(why string) {
			tr.announce(task.Event{Kind: task.LogEvent, Message: t.Label + ": " + why})
		})
		if err == nil {
			tr.dispatch(tr.queue.add(t)...)
		} else if ctx.Err() == nil {
			tr.post(t, record.Failed(err), outcomeRecord{})
		}
	})
	return nil
}

func (tr *taskRunner) openSlots() { tr.dispatch(tr.queue.open(tr.slots)...) }

// dispatch runs tasks that have a slot, unless the script has ended.
func (tr *taskRunner) dispatch(tasks ...*queuedTask) {
	if tr.work.ctx.Err() != nil {
		return
	}
	for _, t := range tasks {
		tr.work.start(func(ctx context.Context) { tr.run(ctx, t) })
	}
}

func (tr *taskRunner) run(ctx context.Context, t *queuedTask) {
	began := time.Now()
	tr.announce(t.event(task.Running, ""))
	res := tr.children.Run(ctx, t.child)
	if ctx.Err() != nil || res.Status == task.Interrupted {
		return // the child's own record tells a resume how far it got
	}
	tr.post(t, res, outcomeRecord{MS: time.Since(began).Milliseconds(), used: new(res.Work.Usage)})
	tr.dispatch(tr.queue.release(t)...)
}

// post completes o with a task's result, and gives it to the script.
func (tr *taskRunner) post(t *queuedTask, res *record.Result, o outcomeRecord) {
	o.request, o.Notes = t.request, res.Notes
	o.Outcome.RunID = t.child.ID
	if res.Branch != nil {
		o.Isolated = true
		o.Branch = new(*res.Branch)
		o.Branch.Label = t.Label
	}
	if res.Status == task.BudgetExhausted && tr.budget.Stopped(res) {
		o.Exhausted = true
		tr.exhausted.Store(true)
	}
	message := task.FirstLine(res.Error, 200)
	if o.Reused && message == "" {
		message = "reused"
	}
	tr.inbox.post(o, res.Completion, t.event(res.Status, message))
}

// A queuedTask is open in the store, where its claims have their place in line.
type queuedTask struct {
	request
	child  store.Run
	claims []string
}

func (t *queuedTask) event(status task.Status, message string) task.Event {
	return task.Event{Kind: task.TaskEvent, Label: t.Label, Phase: t.Phase, RunID: t.child.ID, Status: status, Message: message}
}
