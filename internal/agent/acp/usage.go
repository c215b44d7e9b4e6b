package acp

import (
	"encoding/json"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"mcp-agent-proxy/internal/task"
)

const costKind = "agent.external_cost"

// A meter turns what a program reports of its usage into the journal's terms.
type meter struct {
	cost task.USD // journalled so far
}

// addCost returns the entry for a report of the session's total cost, if that has grown. The cost stays
// unknown in another currency, and at 0, which is what some programs say of a model that they cannot price.
func (m *meter) addCost(c *sdk.Cost) (e task.Entry, hasGrown bool) {
	if c == nil || !strings.EqualFold(c.Currency, "USD") {
		return e, false
	}
	more := task.Dollars(max(c.Amount, 0)) - m.cost
	if more <= 0 {
		return e, false
	}
	m.cost += more
	return task.Entry{Kind: costKind, Data: json.RawMessage("{}"), Usage: &task.Usage{Cost: task.Cost{Known: more}}}, true
}

// ofTurn returns the usage of one turn. u may be nil. ACP's schema says both "for this turn"
// and "across all turns", and the adapters for Claude Code and Codex count each turn by itself.
func (m *meter) ofTurn(u *sdk.Usage) *task.Usage {
	usage := &task.Usage{Cost: task.Cost{Unknown: m.cost == 0}}
	if u == nil {
		return usage
	}
	usage.InputTokens = max(u.InputTokens, u.TotalTokens-u.OutputTokens, 0) // some leave cached tokens out of the input
	usage.OutputTokens = max(u.OutputTokens, 0)
	if u.CachedReadTokens != nil {
		usage.CachedInputTokens = max(*u.CachedReadTokens, 0)
	}
	return usage
}
