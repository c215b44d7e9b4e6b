package store

import (
	"context"
	"errors"
	"strings"
	"time"
)

// ErrQuestionClosed means that a question has been answered, has expired, or is no longer asked.
var ErrQuestionClosed = errors.New("the question is no longer open: it was answered elsewhere first, or it expired")

// An Asking is a question that a run puts.
type Asking struct {
	// ID is the same each time that the run comes to the same question.
	ID      string
	Body    []byte
	Timeout time.Duration
	// Transient is set if only the process that asks can use the answer.
	Transient bool
}

// A QuestionState is where a question stands for the run that asks it.
type QuestionState struct {
	Expires time.Time
	Expired bool
	Answer  []byte // nil until there is one
}

// IsOpen reports whether the run has to wait on.
func (q QuestionState) IsOpen() bool { return !q.Expired && q.Answer == nil }

// Ask stores a question, unless the run has asked it before, and returns how it stands.
// One that an earlier opening of the run left without an answer gets its time afresh.
func (tables QuestionTables) Ask(ctx context.Context, f *Fence, a Asking) (state QuestionState, err error) {
	var epoch int64
	if a.Transient {
		epoch = f.epoch
	}
	err = tables.store.write(ctx, f.Lineage.lock(), func(ctx context.Context, q querier) error {
		var opening int
		err := q.QueryRowContext(ctx, `SELECT opening FROM runs WHERE id = $1 AND epoch = $2`, f.Lineage.ID(), f.epoch).Scan(&opening)
		if err != nil {
			return noRowsMeans(ErrFenced, err)
		}
		err = exec(ctx, q, `INSERT INTO questions (id, run, opening, epoch, body, asked_at, expires_at, state)
			VALUES ($1, $2, $3, $4, $5, $6, $7, 'open')
			ON CONFLICT (id) DO UPDATE SET opening = excluded.opening, epoch = excluded.epoch, expires_at = excluded.expires_at, state = 'open'
			WHERE questions.state <> 'answered' AND (questions.opening <> excluded.opening OR questions.epoch <> excluded.epoch)`,
			a.ID, f.Lineage.ID(), opening, epoch, a.Body, now(), now()+a.Timeout.Milliseconds())
		if err != nil {
			return err
		}
		state, err = questionState(ctx, q, a.ID)
		return err
	})
	return state, err
}

// State returns how a question stands. It first closes one whose time is up, so that no answer comes after that.
func (tables QuestionTables) State(ctx context.Context, l Lineage, id string) (state QuestionState, err error) {
	read := func(ctx context.Context, q querier) error {
		state, err = questionState(ctx, q, id)
		return err
	}
	err = tables.store.read(ctx, read)
	if err != nil || !state.IsOpen() || time.Now().Before(state.Expires) {
		return state, err
	}
	err = tables.store.write(ctx, l.lock(), func(ctx context.Context, q querier) error {
		if err := exec(ctx, q, `UPDATE questions SET state = 'expired' WHERE id = $1 AND state = 'open'`, id); err != nil {
			return err
		}
		return read(ctx, q)
	})
	return state, err
}

func questionState(ctx context.Context, q querier, id string) (QuestionState, error) {
	var (
		state   QuestionState
		expires int64
	)
	err := q.QueryRowContext(ctx, `SELECT expires_at, state = 'expired', answer FROM questions WHERE id = $1`, id).Scan(&expires, &state.Expired, &state.Answer)
	state.Expires = moment(expires)
	return state, notFound(err)
}

// Withdraw deletes a question that the run no longer waits for, unless it has an answer.
func (tables QuestionTables) Withdraw(ctx context.Context, f *Fence, id string) error {
	return tables.store.write(ctx, f.Lineage.lock(), func(ctx context.Context, q querier) error {
		if _, err := f.check(ctx, q); err != nil {
			return err
		}
		return exec(ctx, q, `DELETE FROM questions WHERE id = $1 AND state = 'open'`, id)
	})
}

// An OpenQuestion can be answered now.
type OpenQuestion struct {
	ID string
	// Lineage, Owner and Label are those of the run that asks.
	Lineage        Lineage
	Owner, Label   string
	Asked, Expires time.Time
}

// fromOpenQuestions takes the time as $1. An interrupted run's question stays open, and a resume finds its answer.
const fromOpenQuestions = ` FROM questions q JOIN runs r ON r.id = q.run JOIN runs top ON top.id = r.root
	WHERE q.state = 'open' AND q.expires_at > $1 AND q.opening = r.opening AND q.epoch IN (0, r.epoch)
	AND r.status IN ('running', 'interrupted') AND r.status = top.status`

// Open lists those of all runs, oldest first.
func (tables QuestionTables) Open(ctx context.Context) ([]OpenQuestion, error) {
	return list(ctx, tables.store, func(row scanner) (OpenQuestion, error) {
		var (
			q              OpenQuestion
			lineage        string
			asked, expires int64
		)
		err := row.Scan(&q.ID, &lineage, &q.Owner, &q.Label, &asked, &expires)
		q.Lineage = strings.Fields(lineage)
		q.Asked, q.Expires = moment(asked), moment(expires)
		return q, err
	}, `SELECT q.id, r.lineage, r.owner, r.label, q.asked_at, q.expires_at`+fromOpenQuestions+` ORDER BY q.asked_at, q.id`, now())
}

// Body returns what a question asks, or ErrQuestionClosed if it has been withdrawn.
func (tables QuestionTables) Body(ctx context.Context, id string) ([]byte, error) {
	bodies, err := list(ctx, tables.store, column[[]byte], `SELECT body FROM questions WHERE id = $1`, id)
	switch {
	case err != nil:
		return nil, err
	case len(bodies) == 0:
		return nil, ErrQuestionClosed
	}
	return bodies[0], nil
}

// Answer closes a question, and keeps the approvals that come with the answer.
// Of several who answer, all but the first get ErrQuestionClosed.
func (tables QuestionTables) Answer(ctx context.Context, question OpenQuestion, answer []byte, keep []Approval) error {
	options := question.Lineage.lock()
	options.sync = true
	return tables.store.write(ctx, options, func(ctx context.Context, q querier) error {
		first, err := updated(ctx, q, `UPDATE questions SET state = 'answered', answer = $2
			WHERE id IN (SELECT q.id`+fromOpenQuestions+` AND q.id = $3)`, now(), answer, question.ID)
		if err != nil {
			return err
		}
		if !first {
			return ErrQuestionClosed
		}
		return insertApprovals(ctx, q, keep)
	})
}
