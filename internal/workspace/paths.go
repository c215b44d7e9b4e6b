package workspace

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/symlink"
)

// inside returns abs relative to dir, with slashes, if it is dir or below it.
func inside(dir, abs string) (string, bool) {
	rel, err := filepath.Rel(dir, abs)
	return filepath.ToSlash(rel), err == nil && filepath.IsLocal(rel)
}

// foldCase makes paths equal that macOS takes for the same. On Windows,
// filepath.Rel does that itself.
func foldCase(path string) string {
	if runtime.GOOS == "darwin" {
		return strings.ToLower(path)
	}
	return path
}

// realPath resolves the symlinks of a path whose end need not exist yet. A
// dangling link resolves to the file that writing through it would create.
func realPath(path string) string {
	rest := ""
	for links := 0; links < 40; {
		if resolved, err := symlink.Resolve(path); err == nil {
			return filepath.Join(resolved, rest)
		}
		parent := filepath.Dir(path)
		if target, err := os.Readlink(path); err == nil {
			path = target
			if !filepath.IsAbs(target) {
				parent, _ = symlink.Resolve(parent) // it exists: the link is in it
				path = filepath.Join(parent, target)
			}
			links++
		} else if parent == path {
			break
		} else {
			path, rest = parent, filepath.Join(filepath.Base(path), rest)
		}
	}
	return filepath.Join(path, rest) // a loop, which opening will report
}

func realPaths(paths []string) (resolved []string) {
	for i, path := range paths {
		if path != "" && !slices.Contains(paths[:i], path) {
			resolved = append(resolved, realPath(path))
		}
	}
	return resolved
}
