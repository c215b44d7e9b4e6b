package task

import "encoding/json"

// Options describe one agent's job. The same type serves run_agent, delegate,
// profiles and scripts. Its JSON form is the canonical spelling; Parse reads
// every spelling that users may write. Zero values mean "inherit".
type Options struct {
	Prompt        string `json:"prompt,omitempty"`
	Role          string `json:"role,omitempty"`
	Profile       string `json:"profile,omitempty"`
	Model         string `json:"model,omitempty"`
	ModelStrength string `json:"modelStrength,omitempty"`
	Thinking      string `json:"thinking,omitempty"`

	Cwd      string `json:"cwd,omitempty"`
	Worktree bool   `json:"worktree,omitempty"`
	Base     string `json:"base,omitempty"`

	WriteAuthority string   `json:"writeAuthority,omitempty"`
	WriteRoots     []string `json:"writeRoots,omitempty"`
	ExactFiles     []string `json:"exactFiles,omitempty"`
	Contracts      []string `json:"coordinationContracts,omitempty"`
	// InheritScope gives a task that declares no scope its run's, as agent()
	// does. Parse never sets it.
	InheritScope bool `json:"inheritScope,omitempty"`

	Dependencies []string `json:"dependencies,omitempty"`
	Acceptance   []string `json:"acceptance,omitempty"`
	// AllowedTools is nil to inherit; an empty list grants nothing.
	AllowedTools []string `json:"allowedTools,omitzero"`

	MaxDepth     *int  `json:"maxDepth,omitempty"`
	MaxSteps     int   `json:"maxSteps,omitempty"`
	WallTimeSecs int   `json:"wallTimeSecs,omitempty"`
	TokenBudget  int64 `json:"tokenBudget,omitempty"`

	ResponseSchema json.RawMessage `json:"responseSchema,omitempty"`

	Label string `json:"label,omitempty"`
	Phase string `json:"phase,omitempty"`
}
