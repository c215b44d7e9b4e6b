package store

import (
	"strings"
	"time"

	"mcp-agent-proxy/internal/task"
)

const (
	// listedColumns are what a list of runs shows.
	listedColumns = `lineage, kind, label, phase, status, holder, cancel, steps, error,
		input_tokens, output_tokens, cached_tokens, cost, unpriced OR open_cost < 0, estimated,
		active_ms, created_at, started_at, ended_at, retry_at, retry_reason`

	selectListed = `SELECT ` + listedColumns + ` FROM runs `
	selectRun    = `SELECT ` + listedColumns + `, owner, opening, attempt, budget, max_cost, reserved, unread FROM runs `
)

// A runScanner scans the rows of one query. They share its fields, since Scan moves those to the heap.
type runScanner struct {
	run                                      Run
	lineage                                  string
	failure, retryReason                     []byte
	active, created, started, ended, retryAt int64

	columns []any
}

// newListedScanner returns a scanner for selectListed.
func newListedScanner() *runScanner {
	s := new(runScanner)
	r, u := &s.run, &s.run.Usage
	s.columns = []any{&s.lineage, &r.Kind, &r.Label, &r.Phase, &r.Status, &r.Holder, &r.Cancel, &r.Steps, &s.failure,
		&u.InputTokens, &u.OutputTokens, &u.CachedInputTokens, &u.Cost.Known, &u.Cost.Unknown, &u.Estimated,
		&s.active, &s.created, &s.started, &s.ended, &s.retryAt, &s.retryReason}
	return s
}

// newRunScanner returns a scanner for selectRun.
func newRunScanner() *runScanner {
	s := newListedScanner()
	r := &s.run
	s.columns = append(s.columns, &r.Owner, &r.Opening, &r.Attempt, &r.Budget, &r.MaxCost, &r.Reserved, &r.Unread)
	return s
}

func (s *runScanner) scan(row scanner) (Run, error) {
	if err := row.Scan(s.columns...); err != nil {
		return Run{}, notFound(err)
	}
	r := s.run
	r.Lineage = strings.Fields(s.lineage)
	r.ID = r.Lineage.ID()
	r.Error = string(s.failure)
	r.Active = time.Duration(s.active) * time.Millisecond
	r.Created = moment(s.created)
	r.Started = moment(s.started)
	r.Ended = moment(s.ended)
	r.retry = task.Retry{Until: moment(s.retryAt), Reason: string(s.retryReason)}
	return r, nil
}

// moment reads a stored time, of which 0 means none.
func moment(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}
