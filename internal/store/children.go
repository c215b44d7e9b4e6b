package store

import (
	"context"
	"strings"
	"time"

	"mcp-agent-proxy/internal/task"
)

// ofParent selects the children of run $1. Without the cast, SQLite plans
// a query again for each value, in case a partial index fits it.
const ofParent = `parent = CAST($1 AS TEXT)`

// Children lists the runs that a run has started, oldest first.
func (s *Store) Children(ctx context.Context, id string) ([]Run, error) {
	return s.listRuns(ctx, selectRun+`WHERE `+ofParent+` ORDER BY created_at, id`, id)
}

// ChildrenInPhase lists up to limit of a run's children in one phase, oldest first, after the first skip.
func (s *Store) ChildrenInPhase(ctx context.Context, id, phase string, skip, limit int) ([]Run, error) {
	return s.listRuns(ctx, selectRun+`WHERE id IN (
		SELECT id FROM runs WHERE `+ofParent+` AND phase = $2 ORDER BY created_at, id LIMIT CAST($3 AS BIGINT) OFFSET CAST($4 AS BIGINT)
	) ORDER BY created_at, id`, id, blob(phase), limit, skip)
}

// StartedChildren lists the children of the given runs that are running, and no longer queued.
func (s *Store) StartedChildren(ctx context.Context, parents []string) ([]Lineage, error) {
	return list(ctx, s, func(row scanner) (Lineage, error) {
		lineage, err := column[string](row)
		return strings.Fields(lineage), err
	}, `SELECT lineage FROM runs WHERE parent IN (SELECT value FROM `+s.listTable("$1")+`) AND status = 'running' AND started_at > 0`, jsonList(parents))
}

// A ChildCount counts the children of a run that have one status, and were last opened by one attempt.
type ChildCount struct {
	Status  task.Status
	Attempt int
	Count   int
}

// CountChildren counts the runs that a run has started.
func (s *Store) CountChildren(ctx context.Context, id string) ([]ChildCount, error) {
	return list(ctx, s, func(row scanner) (c ChildCount, err error) {
		err = row.Scan(&c.Status, &c.Attempt, &c.Count)
		return c, err
	}, countChildren, id)
}

const countChildren = `SELECT status, attempt, count(*) FROM runs WHERE ` + ofParent + ` GROUP BY status, attempt`

// A ChildGroup is Count children of a run, which share a phase, status, attempt and holder.
// A child that is at work, or was when it was interrupted, is a group of its own.
//
// Run stands for them all: it has the ID of one, their total Usage, the earliest
// Created, and the latest of the other times. It has no Label, Steps, limits or Error.
type ChildGroup struct {
	Run
	Count int
}

// GroupChildren sums up the runs that a run has started, oldest first. It costs a fraction of what Children does.
func (s *Store) GroupChildren(ctx context.Context, parent Lineage) ([]ChildGroup, error) {
	scan := func(row scanner) (g ChildGroup, err error) {
		var active, created, started, ended, retryAt int64
		err = row.Scan(&g.Count, &g.ID, &g.Kind, &g.Phase, &g.Status, &g.Attempt, &g.Holder, &g.Cancel,
			&g.Usage.InputTokens, &g.Usage.OutputTokens, &g.Usage.CachedInputTokens, &g.Usage.Cost.Known, &g.Usage.Cost.Unknown, &g.Usage.Estimated,
			&active, &created, &started, &ended, &retryAt)
		g.Lineage = parent.Child(g.ID)
		g.Active = time.Duration(active) * time.Millisecond
		g.Created, g.Started, g.Ended = moment(created), moment(started), moment(ended)
		g.retry.Until = moment(retryAt)
		g.Status = s.orphans.statusOf(g.Run)
		return g, err
	}
	return list(ctx, s, scan, `SELECT count(*), min(id), min(kind), phase, status, attempt, holder, max(CAST(cancel AS INTEGER)),
		sum(input_tokens), sum(output_tokens), sum(cached_tokens), sum(cost), max(CAST(unpriced OR open_cost < 0 AS INTEGER)), max(CAST(estimated AS INTEGER)),
		max(active_ms), min(created_at), max(started_at), max(ended_at), max(retry_at)
		FROM runs WHERE `+ofParent+`
		GROUP BY CASE WHEN status IN ('running', 'interrupted') AND started_at > 0 THEN id END, phase, status, attempt, holder
		ORDER BY min(created_at), min(id)`, parent.ID())
}
