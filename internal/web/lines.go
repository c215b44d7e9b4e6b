package web

import (
	"context"
	"time"

	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

// The page tells these apart among the runs whose status is running.
const (
	queued   = "queued"
	waiting  = "waiting"  // for the answer to a question
	retrying = "retrying" // a model call, after a rate limit or an outage
	stopping = "stopping"
	silent   = "not_responding" // its process lives, but is suspended or stuck
)

// superseded is the state of a task that did not complete in an earlier attempt, and that the present one has not asked for.
const superseded = "earlier_attempt"

// A runLine is a run in a list or a timeline. Times are in Unix milliseconds.
type runLine struct {
	ID      string `json:"id"`
	Kind    string `json:"kind"`
	Label   string `json:"label"`
	Phase   string `json:"phase"`
	State   string `json:"state"`
	Live    bool   `json:"live"`
	Created int64  `json:"created"`
	Started int64  `json:"started,omitempty"`
	// Until is when it ended or, if it has not or was killed, when it was last known to work.
	Until int64 `json:"until"`
	Steps int   `json:"steps"`
	Usage usage `json:"usage"`
}

type usage struct {
	Input     int64  `json:"input"`
	Output    int64  `json:"output"`
	Cached    int64  `json:"cached"`
	Cost      string `json:"cost"`
	Estimated bool   `json:"estimated"`
}

func usageOf(u task.Usage) usage {
	return usage{Input: u.InputTokens, Output: u.OutputTokens, Cached: u.CachedInputTokens, Cost: u.CostText(), Estimated: u.Estimated}
}

// A describer makes the lines of one answer, with what the store knows of the runs' questions and processes.
type describer struct {
	store    *store.Store
	now      time.Time
	asking   map[string]bool      // by run
	lastSeen map[string]time.Time // by holder, of those read so far
}

func (a API) newDescriber(ctx context.Context) (describer, error) {
	asking, err := a.Engine.Reports.Asking(ctx)
	return describer{store: a.Store, now: time.Now(), asking: asking, lastSeen: map[string]time.Time{}}, err
}

func (d describer) line(ctx context.Context, row store.Run) (_ runLine, err error) {
	_, known := d.lastSeen[row.Holder]
	if !known && (row.Status == task.Running || row.Status == task.Interrupted) {
		d.lastSeen[row.Holder], err = d.store.LastSeen(ctx, row.Holder)
	}
	return lineOf(row, d.asking[row.ID], d.lastSeen[row.Holder], d.now), err
}

func (d describer) lines(ctx context.Context, rows []store.Run) (_ []runLine, err error) {
	all := make([]runLine, len(rows))
	for i, row := range rows {
		if all[i], err = d.line(ctx, row); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// lineOf describes a run whose process was last seen at a time that may be unknown.
func lineOf(row store.Run, isAsking bool, lastSeen, now time.Time) runLine {
	line := runLine{
		ID: row.ID, Kind: row.Kind, Label: row.Label, Phase: row.Phase, State: string(row.Status), Live: row.Status == task.Running,
		Created: millis(row.Created), Started: millis(row.Started), Until: millis(now), Steps: row.Steps, Usage: usageOf(row.Usage),
	}
	begun := max(line.Created, line.Started)
	switch {
	case row.Status == task.Interrupted:
		// Its stored end is when someone noticed, which may be days later.
		line.Until = max(begun+row.Active.Milliseconds(), millis(lastSeen))
		if !row.Ended.IsZero() {
			line.Until = min(line.Until, millis(row.Ended))
		}
	case !line.Live:
		line.Until = max(begun, millis(row.Ended))
	case isSilent(lastSeen, now):
		line.State, line.Until = silent, max(begun, millis(lastSeen))
	case row.Cancel:
		line.State = stopping
	case row.Started.IsZero():
		line.State = queued
	case isAsking:
		line.State = waiting
	case row.Kind == spec.Agent && row.Retrying() != nil:
		line.State = retrying
	}
	return line
}

func isSilent(lastSeen, now time.Time) bool {
	return !lastSeen.IsZero() && now.Sub(lastSeen) > store.SilentAfter
}

func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}
