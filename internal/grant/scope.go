package grant

import (
	"slices"
	"strings"
)

// A Scope is a set of clean, slash-separated paths relative to the workspace.
type Scope struct {
	Roots []string `json:"roots,omitempty"` // each with everything beneath it; "." is the workspace
	Files []string `json:"files,omitempty"` // each by itself
}

// Everywhere is the scope of the whole workspace.
func Everywhere() Scope { return Scope{Roots: []string{"."}} }

// Empty reports whether s holds no path.
func (s Scope) Empty() bool { return len(s.Roots)+len(s.Files) == 0 }

// Has reports whether s holds the file rel.
func (s Scope) Has(rel string) bool { return slices.Contains(s.Files, rel) || s.HasTree(rel) }

// HasTree reports whether s holds rel and everything beneath it.
func (s Scope) HasTree(rel string) bool {
	return slices.ContainsFunc(s.Roots, func(root string) bool { return Within(root, rel) })
}

// Outside returns the paths of other that s does not wholly hold.
func (s Scope) Outside(other Scope) []string {
	return slices.Concat(
		slices.DeleteFunc(slices.Clone(other.Roots), s.HasTree),
		slices.DeleteFunc(slices.Clone(other.Files), s.Has))
}

// Intersect returns the paths that both scopes hold.
func (s Scope) Intersect(other Scope) Scope {
	keep := func(ours, theirs []string, inOurs, inTheirs func(string) bool) []string {
		both := slices.DeleteFunc(slices.Concat(ours, theirs), func(p string) bool { return !inOurs(p) || !inTheirs(p) })
		slices.Sort(both)
		return slices.Compact(both)
	}
	return Scope{
		Roots: keep(s.Roots, other.Roots, s.HasTree, other.HasTree),
		Files: keep(s.Files, other.Files, s.Has, other.Has),
	}
}

// String lists the paths.
func (s Scope) String() string { return strings.Join(slices.Concat(s.Roots, s.Files), ", ") }

// Within reports whether rel is root or lies beneath it.
func Within(root, rel string) bool {
	rest, ok := strings.CutPrefix(rel, root)
	return root == "." || ok && (rest == "" || rest[0] == '/')
}
