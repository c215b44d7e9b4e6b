// Package symlink resolves the symbolic links in paths. It remembers nothing, so
// each answer is as the disk is now.
package symlink

// Resolve is filepath.EvalSymlinks, for paths that are resolved at each tool call.
// On Linux, one without links costs two system calls, not one for each of its parts.
func Resolve(path string) (string, error) { return resolve(path) }

// IsReal reports whether a clean, absolute path exists, and no part of it is a link.
func IsReal(path string) bool {
	resolved, err := Resolve(path)
	return err == nil && resolved == path
}
