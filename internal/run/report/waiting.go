package report

import (
	"context"
	"fmt"

	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/run/desk"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wire"
)

// A report is read by models, so it has only the first questions, and the start of each.
const (
	maxWaitingFor   = 5
	maxQuestionPart = 1000
)

// addQuestions says what a run waits for.
func addQuestions(ctx context.Context, db *store.Store, r *Report, who grant.Caller, row store.Run) error {
	if row.Status != task.Running && row.Status != task.Interrupted {
		return nil
	}
	open, total, err := desk.New(db).Open(ctx, who, row.ID, maxWaitingFor)
	if err != nil || len(open) == 0 {
		return err
	}
	if row.Status == task.Interrupted {
		r.Notes = append(r.Notes, "it was waiting for a person, who can still answer; a resume goes on from there: "+task.FirstLine(open[0].Message, 200))
		return nil
	}
	for _, q := range open {
		r.WaitingFor = append(r.WaitingFor, shortened(q))
	}
	if more := total - len(open); more > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("%d more questions are open", more))
	}
	r.DurationMS = row.Active.Milliseconds() // the time since its start would include the wait
	return nil
}

// Asking returns the ids of all runs that have an open question, or a run beneath them that has.
func (rd *Reader) Asking(ctx context.Context) (map[string]bool, error) {
	questions, err := rd.store.Questions().Open(ctx)
	asking := map[string]bool{}
	for _, q := range questions {
		for _, id := range q.Lineage {
			asking[id] = true
		}
	}
	return asking, err
}

// list describes runs, and marks those that wait for an answer.
func (rd *Reader) list(ctx context.Context, rows []store.Run) ([]Summary, error) {
	asking, err := rd.Asking(ctx)
	if err != nil {
		return nil, err
	}
	all := make([]Summary, len(rows))
	for i, row := range rows {
		all[i] = summarize(row)
		all[i].Waiting = asking[row.ID] && row.Status == task.Running
	}
	return all, nil
}

func shortened(q desk.Open) desk.Open {
	q.Message, q.URL, q.Wanted = task.Clip(q.Message, maxQuestionPart), task.Clip(q.URL, maxQuestionPart), nil
	if len(q.Arguments) > maxQuestionPart {
		q.Arguments = wire.Quote(task.Clip(string(q.Arguments), maxQuestionPart))
	}
	if len(q.Schema) > maxQuestionPart {
		q.Schema = nil
	}
	return q
}
