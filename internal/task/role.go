package task

// The roles, by their canonical names.
const (
	General    = "general"
	Builder    = "builder"
	Scout      = "scout"
	Planner    = "planner"
	Reviewer   = "reviewer"
	Verifier   = "verifier"
	Consultant = "consultant"
	Custom     = "custom"
)

// The values of Options.WriteAuthority.
const (
	ReadOnly       = "read_only"
	WorkspaceWrite = "workspace_write"
	WorktreeWrite  = "worktree_write"
)

// Roles lists the canonical role names.
func Roles() []string {
	return []string{General, Builder, Scout, Planner, Reviewer, Verifier, Consultant, Custom}
}

// CanonicalRole resolves a role's alias. It reports false for any other name,
// which may be a profile's.
func CanonicalRole(name string) (string, bool) {
	switch name {
	case General, "worker", "general-purpose":
		return General, true
	case Builder, "implementer", "implement":
		return Builder, true
	case Scout, "explore", "explorer":
		return Scout, true
	case Planner, "plan":
		return Planner, true
	case Reviewer, "review":
		return Reviewer, true
	case Verifier, "verify":
		return Verifier, true
	case Consultant, Custom:
		return name, true
	}
	return name, false
}

// ReadOnlyRole reports whether the canonical role never changes anything.
func ReadOnlyRole(role string) bool {
	switch role {
	case Scout, Planner, Reviewer, Verifier, Consultant:
		return true
	}
	return false
}
