// Package desk is where people answer the questions of runs, whichever process asks them.
//
// A question belongs to its run's owner. To anyone else, but the user at the terminal,
// it does not exist. The first answer wins. No tool that a model can call leads here.
package desk

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/question"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

// ErrClosed means that a question has been answered, has expired, or was never the caller's.
var ErrClosed = store.ErrQuestionClosed

// An Open question waits for an answer. Its JSON form is an entry of a result's waiting_for.
type Open struct {
	ID string `json:"question_id"`
	// RunID and Label are those of the run that asks, which may be a task of RootID.
	RunID  string `json:"run_id"`
	RootID string `json:"root_id"`
	Label  string `json:"label"`
	question.Question
	Asked   time.Time `json:"asked"`
	Expires time.Time `json:"expires"`

	stored store.OpenQuestion
}

// A Desk serves the questions in one store. It is safe for concurrent use.
type Desk struct {
	// OnAnswer, if set, is called after each answer. It must not block.
	OnAnswer func()

	store *store.Store
}

// New returns a Desk.
func New(db *store.Store) *Desk { return &Desk{store: db} }

// Open lists the oldest of who's open questions, up to limit, and counts them all. With
// an id, it is only that question, or those of that run and the runs beneath it.
func (d *Desk) Open(ctx context.Context, who grant.Caller, id string, limit int) (oldest []Open, total int, err error) {
	rows, err := d.store.Questions().Open(ctx)
	if err != nil {
		return nil, 0, err
	}
	rows = slices.DeleteFunc(rows, func(row store.OpenQuestion) bool {
		isNamed := id == "" || row.ID == id || slices.Contains(row.Lineage, id)
		return !isNamed || !who.Sees(row.Owner)
	})
	for _, row := range rows[:min(len(rows), limit)] {
		q, err := d.read(ctx, row)
		switch {
		case errors.Is(err, ErrClosed): // since it was listed
		case err != nil:
			return nil, 0, err
		default:
			oldest = append(oldest, q)
		}
	}
	return oldest, len(rows), nil
}

func (d *Desk) read(ctx context.Context, row store.OpenQuestion) (Open, error) {
	q := Open{ID: row.ID, RunID: row.Lineage.ID(), RootID: row.Lineage.Root(), Label: row.Label, Asked: row.Asked, Expires: row.Expires, stored: row}
	body, err := d.store.Questions().Body(ctx, row.ID)
	if err != nil {
		return q, err
	}
	return q, json.Unmarshal(body, &q.Question)
}

// Find returns one of who's open questions by its id, or ErrClosed.
func (d *Desk) Find(ctx context.Context, who grant.Caller, id string) (Open, error) {
	found, _, err := d.Open(ctx, who, id, 1)
	switch {
	case err != nil:
		return Open{}, err
	case len(found) == 0 || found[0].ID != id:
		return Open{}, ErrClosed
	}
	return found[0], nil
}

// Reply answers who's question id. The error matches ErrClosed if that is
// not open, and question.ErrUnfit if the reply is no answer to it.
func (d *Desk) Reply(ctx context.Context, who grant.Caller, id string, reply question.Reply) error {
	q, err := d.Find(ctx, who, id)
	if err != nil {
		return err
	}
	answer, err := q.Read(reply)
	if err != nil {
		return err
	}
	return d.Answer(ctx, who, q, answer)
}

// Answer closes a question that Open or Find has returned to who, unless someone else was first.
func (d *Desk) Answer(ctx context.Context, who grant.Caller, q Open, answer question.Answer) error {
	var keep []store.Approval
	if q.Kind == question.Rights {
		if !who.IsUser() {
			return fmt.Errorf("the token %q cannot give a run more rights; the local user can", who.Name)
		}
		if answer.Always {
			keep = approvalsOf(q.Wanted)
		}
	}
	if d.OnAnswer != nil {
		defer d.OnAnswer()
	}
	return d.store.Questions().Answer(ctx, q.stored, task.Encode(answer), keep)
}
