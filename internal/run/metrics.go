package run

import (
	"maps"
	"sync"

	"mcp-agent-proxy/internal/task"
)

// Metrics count the top-level runs that this process has admitted, and their work.
type Metrics struct {
	ActiveRuns int64                 `json:"active_runs"`
	TotalRuns  int64                 `json:"total_runs"` // a resume counts again; a shed run does not count
	ShedRuns   int64                 `json:"shed_runs"`
	Ended      map[task.Status]int64 `json:"ended_runs,omitempty"`
	Work
}

// Work is what agents and scripts have done.
type Work struct {
	Steps         int64                `json:"steps"`
	ToolCalls     int64                `json:"tool_calls"`
	ToolFailures  int64                `json:"tool_failures"`
	Tools         map[string]ToolCount `json:"tools,omitempty"` // only tools that exist
	MemoryRecalls int64                `json:"memory_recalls"`
	Usage         task.Usage           `json:"usage"`
}

// A ToolCount counts the calls that runs made to one tool.
type ToolCount struct {
	Calls    int64 `json:"calls"`
	Failures int64 `json:"failures"`
}

// Metrics returns the counters as they stand.
func (e *Engine) Metrics() Metrics { return e.counters.snapshot() }

// count adds work to the run's counters and the process's.
func (d *driver) count(w Work) {
	d.done.add(w)
	d.counters.add(w)
}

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

func (c *counters) add(w Work) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.m.Steps += w.Steps
	c.m.ToolCalls += w.ToolCalls
	c.m.ToolFailures += w.ToolFailures
	c.m.MemoryRecalls += w.MemoryRecalls
	c.m.Usage.InputTokens += w.Usage.InputTokens
	c.m.Usage.OutputTokens += w.Usage.OutputTokens
	for name, n := range w.Tools {
		if c.m.Tools == nil {
			c.m.Tools = map[string]ToolCount{}
		}
		c.m.Tools[name] = ToolCount{c.m.Tools[name].Calls + n.Calls, c.m.Tools[name].Failures + n.Failures}
	}
}
