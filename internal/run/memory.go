package run

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"

	"mcp-agent-proxy/internal/agent"
	"mcp-agent-proxy/internal/memory"
	"mcp-agent-proxy/internal/task"
)

// A mind is an agent's memory, with its use counted in the journal.
type mind struct {
	d      *driver
	memory *memory.Memory
	asked  string // what the run's answer will be to

	mu            sync.Mutex
	hits, lookups int // counted so far
}

func (d *driver) newMind() *mind {
	limits := d.config.Load().Limits
	return &mind{d: d, asked: cmp.Or(agent.LastFollowUp(d.history), d.spec.Options.Prompt), memory: memory.New(d.store,
		memory.Scope{Owner: d.row.Owner, Workspace: d.spec.Workspace, AgentID: d.spec.AgentID},
		memory.Limits{RecallCount: limits.RecallCount, RecallTokens: limits.RecallTokens, MaxEpisodes: limits.MaxEpisodes})}
}

func (m *mind) briefing(ctx context.Context) (text string, err error) {
	defer m.count(1)
	err = patiently(ctx, func(ctx context.Context) error {
		text, err = m.memory.Briefing(ctx, m.d.spec.Options.Prompt)
		return err
	})
	return text, err
}

func (m *mind) tools() []task.Func {
	tools := m.memory.Tools()
	for i, tool := range tools {
		var recalls int64
		if tool.Name == "recall" {
			recalls = 1
		}
		tools[i].Call = func(ctx context.Context, args json.RawMessage) (task.ToolResult, error) {
			defer m.count(recalls)
			return tool.Call(ctx, args)
		}
	}
	return tools
}

func (m *mind) count(recalls int64) {
	m.d.count(Work{MemoryRecalls: recalls})
	m.mu.Lock()
	defer m.mu.Unlock()
	if hits, lookups := m.memory.Counts(); hits > m.hits || lookups > m.lookups {
		m.d.later(entry(factsKind, facts{MemoryHits: hits - m.hits, GraphLookups: lookups - m.lookups}))
		m.hits, m.lookups = hits, lookups
	}
}

func (m *mind) remember(end task.Completion) {
	d := m.d
	if err := d.write(func(ctx context.Context) error { return m.memory.Remember(ctx, d.row.ID, m.asked, end) }); err != nil {
		d.notes.add("this run could not be added to the agent's memory: " + err.Error())
	}
}
