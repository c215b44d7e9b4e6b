package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// SamePath reports whether two paths name one file, however they spell it.
func SamePath(a, b string) bool {
	if a == "" || b == "" {
		return false
	}
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return filepath.Clean(a) == filepath.Clean(b) || errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// below keeps an unknown folder unknown, so that nothing falls into the current one.
func below(dir, rel string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, rel)
}

func hasTilde(path string) bool {
	return path == "~" || strings.HasPrefix(path, "~/") || strings.HasPrefix(path, `~\`)
}

func hasRelativePath(arg string) bool {
	_, value, _ := strings.Cut(arg, "=")
	return isRelative(arg) || isRelative(value)
}

// isRelative reports whether text is plainly a relative path, other than ".".
func isRelative(text string) bool {
	text = strings.ReplaceAll(text, `\`, "/")
	return text != "./" && (strings.HasPrefix(text, "./") || strings.HasPrefix(text, "../"))
}

// anchor makes a path that is not yet expanded start at dir, if it is relative.
func anchor(path, dir string) string {
	if path == "" || filepath.IsAbs(path) || hasTilde(path) || strings.HasPrefix(path, "${") {
		return path
	}
	if path = filepath.ToSlash(filepath.Clean(path)); path == "." {
		return dir
	}
	return dir + "/" + path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// firstExisting falls back on the last path.
func firstExisting(paths ...string) string {
	if i := slices.IndexFunc(paths, exists); i >= 0 {
		return paths[i]
	}
	return paths[len(paths)-1]
}
