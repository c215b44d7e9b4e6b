// Package grant decides which tools and paths a caller, run or task may use.
//
// Rights only narrow. A Grant is a stack of layers that must all agree, Narrow
// is the only way to combine two, and a deny in any layer wins. Everything here
// is a pure function of its arguments; a Grant is plain JSON, so it can be
// stored with a run and travel to another process.
package grant

import (
	"path"
	"slices"
)

// Read is the pattern for the read-only tools without openWorldHint.
const Read = "@read"

// Match reports whether a tool fits any of the patterns: names, globs or Read.
// read says whether the tool belongs to Read.
func Match(patterns []string, name string, read bool) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if pattern == Read {
			return read
		}
		ok, _ := path.Match(pattern, name) // a malformed pattern matches nothing
		return ok
	})
}

// Kind says what grants a tool.
type Kind int

// The kinds of tool.
const (
	Upstream Kind = iota // a server's tool; granted by the tool lists
	Reader               // read_file and kin; granted by the tool lists
	Command              // a named command; granted by the tool lists
	Writer               // write_file and kin; granted by a write scope
	Inner                // delegate, memory and tool search, which stay within their caller's own rights
	Starter              // run_agent and kin; granted by a token's list
	Follower             // get_run and cancel_run; granted by a token's list, or with any Starter
	Monitor              // fleet_status; granted by a token's list
	Shell                // granted by the tool lists, to any role: its sandbox enforces the role
	Asker                // ask_user; granted by the tool lists
)

// A Tool is what a Grant needs to know of one.
type Tool struct {
	Name     string
	Written  string // a server's prefix and its own name for the tool, unrepaired: a deny holds for it too
	Wanted   string // the name that a hash has replaced, if any: a deny holds for it too
	Hashed   string // the name that it has while its own is taken: a deny that spells that out holds at all times
	Kind     Kind
	ReadOnly bool // it changes nothing
	Read     bool // it belongs to Read
}

// A Grant is the rights of one run. The zero Grant restricts no tool and no
// reading beyond the built-in rules, and writes nowhere.
type Grant struct {
	// Tools holds one list for each level that named tools: config, call, tasks.
	Tools [][]string `json:"tools,omitempty"`
	// Tokens holds the lists of the tokens that started or resumed the run. Unlike
	// Tools, they bind the file-writing tools too.
	Tokens      [][]string `json:"tokens,omitempty"`
	DeniedTools []string   `json:"deniedTools,omitempty"`
	// AskTools are the tools whose every call needs a person's approval.
	AskTools []string `json:"askTools,omitempty"`
	// DeniedPaths holds the deniedPaths of each config that the run has met.
	DeniedPaths [][]string `json:"deniedPaths,omitempty"`
	Write       Scope      `json:"write,omitzero"`
	// Filters hold the limits of the subagent files of the run and those above it.
	Filters []Filter `json:"filters,omitempty"`

	NoUpstreamChanges bool `json:"noUpstreamChanges,omitempty"`
	NoCommands        bool `json:"noCommands,omitempty"`
}

// Narrow returns the rights that both g and other give.
func (g Grant) Narrow(other Grant) Grant {
	return Grant{
		Tools:             stack(g.Tools, other.Tools),
		Tokens:            stack(g.Tokens, other.Tokens),
		DeniedTools:       union(g.DeniedTools, other.DeniedTools),
		AskTools:          union(g.AskTools, other.AskTools),
		DeniedPaths:       stack(g.DeniedPaths, other.DeniedPaths),
		Write:             g.Write.Intersect(other.Write),
		Filters:           slices.Concat(g.Filters, other.Filters),
		NoUpstreamChanges: g.NoUpstreamChanges || other.NoUpstreamChanges,
		NoCommands:        g.NoCommands || other.NoCommands,
	}
}

func union(a, b []string) []string {
	both := slices.Concat(a, b)
	slices.Sort(both)
	return slices.Compact(both)
}

// stack joins two stacks of layers, without repeats.
func stack(below, above [][]string) [][]string {
	layers := slices.Clone(below)
	for _, layer := range above {
		if !slices.ContainsFunc(layers, func(l []string) bool { return slices.Equal(l, layer) }) {
			layers = append(layers, layer)
		}
	}
	return layers
}

// A Verdict says why a tool is withheld.
type Verdict int

// The verdicts, in the order in which they are tried.
const (
	Allowed      Verdict = iota
	Denied               // a deny list names it
	Filtered             // a subagent file leaves it out
	ReadOnlyTask         // it changes things, and the role or the worktree rules that out
	NoToken              // a token's list leaves it out
	Unlisted             // a tool list leaves it out, or there is no write scope
)

// Judge decides on one tool.
func (g Grant) Judge(t Tool) Verdict {
	switch {
	case t.isNamedIn(g.DeniedTools):
		return Denied
	case g.filters(t):
		return Filtered
	case t.Kind == Inner:
		return Allowed
	case t.Kind == Command && g.NoCommands:
		return ReadOnlyTask
	case t.Kind == Upstream && !t.ReadOnly && g.NoUpstreamChanges:
		return ReadOnlyTask
	case !listedInAll(g.Tokens, t):
		return NoToken
	case t.Kind == Writer && g.Write.Empty():
		return Unlisted
	case t.Kind != Writer && !listedInAll(g.Tools, t):
		return Unlisted
	}
	return Allowed
}

// Asks reports whether each call to t needs a person's approval.
func (g Grant) Asks(t Tool) bool { return len(g.AskTools) > 0 && t.isNamedIn(g.AskTools) }

// isNamedIn reports whether a list that restricts tools has t, under any of its names.
func (t Tool) isNamedIn(patterns []string) bool {
	for _, name := range []string{t.Name, t.Wanted, t.Written} {
		if name != "" && Match(patterns, name, t.Read) {
			return true
		}
	}
	// No glob is tried on the hashed name, since it could fit the hash.
	return t.Hashed != "" && slices.Contains(patterns, t.Hashed)
}

func listedInAll(layers [][]string, t Tool) bool {
	for _, layer := range layers {
		if !Match(layer, t.Name, t.Read) {
			return false
		}
	}
	return true
}

// Allows reports whether the run may call t.
func (g Grant) Allows(t Tool) bool { return g.Judge(t) == Allowed }

// TokensMayRead reports whether g's tokens allow some tool that shows a file of the
// workspace. If not, nothing else may show one either: a prompt, an error or a diff.
func (g Grant) TokensMayRead() bool {
	tokens := Grant{Tokens: g.Tokens}
	return tokens.Allows(Tool{Name: "read_file", Read: true}) || tokens.Allows(Tool{Name: "shell"})
}
