package git

import (
	"os"
	"path/filepath"
	"strings"
)

// Top returns the nearest folder at or above dir that has a .git, or "". It does not run git.
func Top(dir string) string {
	for !isCheckout(dir) {
		parent := filepath.Dir(dir)
		if parent == dir {
			return ""
		}
		dir = parent
	}
	return dir
}

// Dir returns the git folder of the checkout at top: its .git or, if that is a
// file, the folder that it names. Symlinks are not resolved.
func Dir(top string) string {
	dotGit := filepath.Join(top, ".git")
	content, _ := os.ReadFile(dotGit) // fails for a folder
	named, ok := strings.CutPrefix(strings.TrimSpace(string(content)), "gitdir: ")
	switch {
	case !ok:
		return dotGit
	case filepath.IsAbs(named):
		return named
	}
	return filepath.Join(top, named)
}

func isCheckout(dir string) bool { return exists(filepath.Join(dir, ".git")) }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
