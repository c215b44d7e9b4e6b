package run

import (
	"cmp"
	"encoding/json"
	"time"

	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/workflow"
)

// A spec is what a run was asked to do, resolved. It is stored with the run,
// and is all that a driver needs besides the journal.
type spec struct {
	// Options are merged with the profile's, and their limits are filled in.
	// Model is set only if the request or the profile named one.
	Options task.Options `json:"options"`
	// Model is the one to use, and to hand down.
	Model string `json:"model,omitempty"`
	// Budgeted is set if a request, here or above, set a token budget.
	Budgeted bool `json:"budgeted,omitempty"`
	// TimeUsed is the active time that no longer counts against the wall time.
	TimeUsed time.Duration `json:"time_used,omitempty"`

	Grant grant.Grant `json:"grant"`
	// Named are the tool patterns that must find a tool wherever the run is driven.
	Named []string `json:"named,omitempty"`
	// Unchecked is set if Named has yet to be held against the grant.
	Unchecked bool `json:"unchecked,omitempty"`
	// Terminal is set if the user's own flags took the place of the config's ceiling.
	Terminal bool `json:"terminal,omitempty"`
	// Servers are those that the admitting proxy had, if a cluster drives the run.
	Servers []string `json:"servers,omitempty"`

	Workspace string   `json:"workspace,omitempty"`
	Worktrees string   `json:"worktrees"` // the folder that holds them
	Tree      *tree    `json:"tree,omitempty"`
	Claims    []string `json:"claims,omitempty"`

	Instructions string  `json:"instructions,omitempty"`
	External     bool    `json:"external,omitempty"`
	AgentID      string  `json:"agent_id,omitempty"` // memory is on if it is set
	Script       *source `json:"script,omitempty"`
}

// A tree is the worktree that an agent works in.
type tree struct {
	Branch string `json:"branch"`
	Base   string `json:"base,omitempty"` // the branch that it starts from; "" for the run's snapshot
	// Borrowed is set for a delegate in its parent's worktree, which the parent commits.
	Borrowed bool `json:"borrowed,omitempty"`
}

// A source is a workflow's script and its input.
type source struct {
	Name string          `json:"name,omitempty"`
	Text string          `json:"text"`
	Args json.RawMessage `json:"args,omitempty"`
}

func (s *spec) kind() string {
	if s.Script != nil {
		return Workflow
	}
	return Agent
}

// label names the run in lists and progress.
func (s *spec) label() string {
	if s.Script != nil {
		return cmp.Or(s.Script.Name, workflow.NameOf(s.Script.Text), "script")
	}
	return s.Options.Title()
}
