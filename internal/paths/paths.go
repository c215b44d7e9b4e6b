// Package paths finds a user's folders, and compares and completes paths as
// people write them in settings.
//
// An unknown folder is "", and whatever is derived from it is "" too, so that
// nothing falls back on the current directory by accident.
package paths

import (
	"os"
	"path/filepath"
	"strings"
)

// Same reports whether two paths name one file, however they spell it.
func Same(a, b string) bool {
	if a == "" || b == "" {
		return false
	}
	if filepath.Clean(a) == filepath.Clean(b) {
		return true
	}
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// Below joins dir and rel, or returns "" if dir is unknown.
func Below(dir, rel string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, rel)
}

// HasTilde reports whether path starts at the home directory, written as "~".
func HasTilde(path string) bool {
	return path == "~" || strings.HasPrefix(path, "~/") || strings.HasPrefix(path, `~\`)
}

// IsRelative reports whether text is plainly a relative path: it starts with
// "./" or "../", and is more than "./".
func IsRelative(text string) bool {
	text = strings.ReplaceAll(text, `\`, "/")
	return text != "./" && (strings.HasPrefix(text, "./") || strings.HasPrefix(text, "../"))
}

// Exists reports whether there is a file or folder at path.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Repository returns the top folder of the git checkout that holds dir, or "".
func Repository(dir string) string {
	for dir != "" && dir != filepath.Dir(dir) {
		if Exists(filepath.Join(dir, ".git")) {
			return dir
		}
		dir = filepath.Dir(dir)
	}
	return ""
}

// LinkTarget returns the file that a path leads to: dotfiles are often links, which a rename would replace.
func LinkTarget(path string) string {
	for range 40 { // not EvalSymlinks alone: a link may lead to a file that is not there yet
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil && !filepath.IsAbs(target) {
			target = filepath.Join(dir, target)
		}
		path = target
	}
	return path
}

// IsFolder reports whether path leads to a folder.
func IsFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
