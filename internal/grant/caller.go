package grant

import (
	"slices"
	"time"
)

// A Caller is a principal: the local user, a named token, or a user who has signed in.
// The zero Caller may do nothing.
type Caller struct {
	// Name is a named token's or a signed-in user's. It is empty for the local
	// user: stdio, the terminal, --no-auth and the generated token.
	Name string
	// AllTools is set unless AllowedTools limits the caller.
	AllTools     bool
	AllowedTools []string
	// Member is set for a user who has signed in. In all else they are like a named token.
	Member *Membership
	// Terminal marks the user at the command line, whose flags take the place of
	// the config's ceiling on runs, and who sees every run.
	Terminal bool
}

// User returns the local user, as an MCP client.
func User() Caller { return Caller{AllTools: true} }

// Terminal returns the local user, at the command line.
func Terminal() Caller { return Caller{AllTools: true, Terminal: true} }

// Token returns a named token of the config, where no allowedTools means all.
func Token(name string, allowedTools []string) Caller {
	return Caller{Name: name, AllTools: allowedTools == nil, AllowedTools: allowedTools}
}

// IsUser reports whether c is the local user.
func (c Caller) IsUser() bool { return c.Name == "" && c.AllTools }

// IsNobody reports whether c is no principal at all, as the zero Caller is.
func (c Caller) IsNobody() bool { return c.Name == "" && !c.AllTools }

// Sees reports whether c may see what belongs to the principal called owner.
func (c Caller) Sees(owner string) bool {
	if c.IsUser() {
		return owner == "" || c.Terminal
	}
	return c.Name != "" && c.Name == owner
}

// Layers returns the caller's limit in the form of Grant.Tokens.
func (c Caller) Layers() [][]string {
	if c.AllTools {
		return nil
	}
	return [][]string{append([]string{}, c.AllowedTools...)}
}

// A Membership is what an access token says of a user who has signed in. It is immutable.
type Membership struct {
	Groups  []string // sorted; the config need not list them
	Issued  time.Time
	Expires time.Time
}

// IsIn reports whether the token names a group.
func (m *Membership) IsIn(group string) bool {
	_, found := slices.BinarySearch(m.Groups, group)
	return found
}
