//go:build unix

package symlink

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// Every path of up to four of these parts is tried, both absolute and relative.
func TestResolveAgreesWithTheStandardLibrary(t *testing.T) {
	root := t.TempDir()
	t.Chdir(root)
	if err := errors.Join(
		os.MkdirAll("dir/dir", 0o700), os.WriteFile("file", nil, 0o600), os.WriteFile("dir/file", nil, 0o600),
		os.Symlink("dir/dir", "link"), os.Symlink(root, "dir/link"), os.Symlink("missing", "dangling"), os.Symlink("loop", "loop"),
	); err != nil {
		t.Fatal(err)
	}
	var try func(path string, depth int)
	try = func(path string, depth int) {
		want, wantErr := filepath.EvalSymlinks(path)
		got, err := Resolve(path)
		if got != want || (err == nil) != (wantErr == nil) || errors.Is(err, fs.ErrNotExist) != errors.Is(wantErr, fs.ErrNotExist) {
			t.Errorf("%q: got %q, %v; want %q, %v", path, got, err, want, wantErr)
		}
		if depth == 0 {
			return
		}
		for _, part := range []string{"dir", "file", "link", "dangling", "loop", "missing", "..", ""} {
			try(path+"/"+part, depth-1)
		}
	}
	try(root, 4)
	try(".", 4)
	try("", 0)
}
