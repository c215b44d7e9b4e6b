package run

import (
	"maps"
	"sync"

	"mcp-agent-proxy/internal/run/record"
	"mcp-agent-proxy/internal/task"
)

// Metrics count the top-level runs that this process has admitted, and their work.
type Metrics struct {
	ActiveRuns int64                 `json:"active_runs"`
	TotalRuns  int64                 `json:"total_runs"` // a resume counts again; a shed run does not count
	ShedRuns   int64                 `json:"shed_runs"`
	Ended      map[task.Status]int64 `json:"ended_runs,omitempty"`
	record.Work
}

// counters are Metrics that are safe for concurrent use.
type counters struct {
	mu sync.Mutex
	m  Metrics
}

func (c *counters) snapshot() Metrics {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.m
	m.Ended, m.Tools = maps.Clone(m.Ended), maps.Clone(m.Tools)
	return m
}

func (c *counters) shed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.m.ShedRuns++
}

func (c *counters) begin() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.m.ActiveRuns++
	c.m.TotalRuns++
}

func (c *counters) end(status task.Status) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.m.Ended == nil {
		c.m.Ended = map[task.Status]int64{}
	}
	c.m.ActiveRuns--
	c.m.Ended[status]++
}

func (c *counters) add(w record.Work) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.m.Add(w)
}

// totals gather what a run and its children add to its result.
type totals struct {
	process *counters

	work             counters
	notes            record.Notes
	checkpointErrors record.Notes
}

// count adds the run's own work, which is this process's too.
func (t *totals) count(w record.Work) {
	t.work.add(w)
	t.process.add(w)
}

// countEntry counts the step and the model call that an agent's entry is of, if any.
func (t *totals) countEntry(e task.Entry) {
	var work record.Work
	if e.Usage != nil {
		work = record.ModelCall(*e.Usage)
	}
	if e.Step {
		work.Steps = 1
	}
	t.count(work)
}

func (t *totals) countCall(tool string, failed bool) {
	count := record.ToolCount{Calls: 1}
	if failed {
		count.Failures = 1
	}
	t.count(record.Work{ToolCalls: 1, ToolFailures: count.Failures, Tools: map[string]record.ToolCount{tool: count}})
}

func (t *totals) addChild(res *record.Result) {
	t.work.add(res.Work)
	t.notes.Add(res.Notes...)
	t.checkpointErrors.Add(res.CheckpointErrors...)
}

func (t *totals) addTo(res *record.Result) {
	res.Work = t.work.snapshot().Work
	res.Notes = append(res.Notes, t.notes.Lines()...)
	res.CheckpointErrors = t.checkpointErrors.Lines()
}
