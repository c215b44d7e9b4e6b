package run

import (
	"context"
	"fmt"
	"time"

	"mcp-agent-proxy/internal/task"
)

// recallWithin bounds the wait for other workers to stop a script's tasks and commit their work.
const recallWithin = 30 * time.Second

// StartTask admits a task: it reuses the child that has answered the same request, or queues one.
func (s *script) StartTask(ctx context.Context, id int, o task.Options) error {
	var baseErr error
	if o.Base != "" {
		o.Base, baseErr = s.base(o.Base)
	}
	// Names and limits do not make it another task, so a resume may change them.
	what := o
	what.Label, what.Phase, what.MaxSteps, what.WallTimeSecs, what.TokenBudget = "", "", 0, 0, 0
	r := s.request(id, taskRequest, o.Title(), what)
	r.Phase, r.Isolated, r.Base = o.Phase, o.Worktree, o.Base
	var tooMany error
	if s.tasks >= s.limits.MaxTasks {
		message := fmt.Sprintf("the run has reached its limit of %d tasks; start fewer, or raise limits.maxTasks", s.limits.MaxTasks)
		s.notes.add(message) // in a replay too
		tooMany = &task.Refusal{Status: task.Failed, Message: message}
	}
	return s.admit(r, func() error {
		if baseErr != nil {
			return mistake(baseErr)
		}
		if tooMany != nil {
			return tooMany
		}
		return s.startTask(ctx, r, o)
	})
}

func (s *script) startTask(ctx context.Context, r request, o task.Options) error {
	row, err := s.findChild(ctx, r.Key)
	if err != nil {
		return err
	}
	t := queued{request: r, job: Job{ID: row.ID, Kind: Agent, Opening: row.Opening}}
	endedThisAttempt := row.Opening > 0 && row.Attempt == s.row.Attempt && row.Status != task.Running && row.Status != task.Interrupted
	switch {
	case row.Status == task.Completed || endedThisAttempt:
		res, err := s.resultOf(ctx, row.ID)
		if err == nil {
			s.postTask(t, res, outcomeRecord{Reused: true})
		}
		return err
	case row.Status == task.Running && !row.Started.IsZero(): // on a worker, while this script moved
		s.queue.mu.Lock()
		defer s.queue.mu.Unlock()
		s.dispatch(t)
		return nil
	case row.Status == task.Running:
		return s.lineUp(ctx, t)
	}

	child, err := s.childSpec(row, o)
	if err != nil {
		return mistake(fmt.Errorf("task %q: %w", r.Label, err))
	}
	if !child.External {
		if err := s.checkRoom(ctx, o.Prompt); err != nil {
			return err
		}
	}
	if t.job, err = s.openChild(ctx, row, child); err != nil {
		return err
	}
	if t.Isolated, t.claims = child.Tree != nil, child.Claims; len(t.claims) > 0 {
		return s.lineUp(ctx, t)
	}
	s.enqueue(t)
	return nil
}

// checkRoom refuses a task for which the run's budget can never have room.
func (s *script) checkRoom(ctx context.Context, prompt string) error {
	if s.row.Budget > 0 && !s.exhausted.Load() {
		row, err := s.fetch(ctx, s.row.ID)
		if err != nil {
			return err
		}
		if row.Budget-row.Usage.Total() < task.Tokens(prompt)+leastOutput {
			s.exhausted.Store(true)
		}
	}
	if s.exhausted.Load() {
		return &task.Refusal{Status: task.BudgetExhausted, Message: s.errExhausted().Error()}
	}
	return nil
}

func (s *script) errExhausted() error {
	return fmt.Errorf("%w: the run's %d tokens have no room for another model call; %s", task.ErrBudget, s.row.Budget, s.budgetAdvice(s.row))
}

// runTask sees a task to its end, and reports whether the script is still there to hear of it.
func (s *script) runTask(t queued) bool {
	began := time.Now()
	s.announce(task.Event{Kind: task.TaskEvent, Label: t.Label, Phase: t.Phase, RunID: t.job.ID, Status: task.Running})
	var res *result
	var err error
	if s.cluster != nil {
		res, err = s.driveThere(s.live, t.job)
	} else {
		res, err = s.driveChild(s.live, t.job, lead{turn: s.turn})
	}
	if err != nil {
		res = failed(err)
	}
	s.adopt(res)
	if s.live.Err() != nil || res.Status == task.Interrupted {
		return false // the child's own record tells a resume how far it got
	}
	s.postTask(t, res, outcomeRecord{MS: time.Since(began).Milliseconds()})
	return true
}

func (s *script) postTask(t queued, res *result, o outcomeRecord) {
	o.request, o.Outcome.RunID, o.Notes = t.request, t.job.ID, res.Notes
	if res.Branch != nil {
		o.Isolated, o.Branch = true, new(*res.Branch)
		o.Branch.Label = t.Label
	}
	if o.Exhausted = res.Status == task.BudgetExhausted && s.tightestPool(s.row.Lineage.Child(t.job.ID)).ID == s.row.ID; o.Exhausted {
		s.exhausted.Store(true)
	}
	event := task.Event{Kind: task.TaskEvent, Label: t.Label, Phase: t.Phase, RunID: t.job.ID, Status: res.Status, Message: task.FirstLine(res.Error, 200)}
	if o.Reused && event.Message == "" {
		event.Message = "reused"
	}
	s.post(o, res.Completion, event)
}

// recallTasks stops the tasks that are still on workers. Finishing the run would
// fence them off at once, before they could commit their worktrees.
func (s *script) recallTasks() {
	if len(s.queue.live) == 0 || s.write(func(ctx context.Context) error { return s.store.CancelChildren(ctx, s.fence) }) != nil {
		return
	}
	ctx, cancel := context.WithTimeout(s.life, recallWithin)
	defer cancel()
	for job := range s.queue.live {
		_ = s.awaitEnd(ctx, job) // one that does not stop is fenced off
	}
}
