package dirindex

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"mcp-agent-proxy/internal/testenv"
)

func TestIndexFollowsTheTree(t *testing.T) {
	root := t.TempDir()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	write := func(name string) {
		check(os.MkdirAll(filepath.Join(root, path.Dir(name)), 0o755))
		check(os.WriteFile(filepath.Join(root, name), nil, 0o644))
	}
	x := New(root, func(rel string) bool { return path.Base(rel) == ".env" })
	want := func(files ...string) {
		t.Helper()
		x.Poll(time.Now())
		if !slices.Equal(x.Files(), files) {
			t.Errorf("got %q, want %q", x.Files(), files)
		}
		if holders := x.Holders(".ENV"); len(holders) != len(files) {
			t.Errorf("the holders of %q are %q", files, holders)
		}
	}

	write("a/b/.env")
	write("node_modules/c/.env")
	check(os.Symlink(".", filepath.Join(root, "loop")))
	want("a/b/.env")

	write(".env")
	check(os.Rename(filepath.Join(root, "a"), filepath.Join(root, "moved")))
	want(".env", "moved/b/.env")

	check(os.RemoveAll(root))
	want()
	write("a/b/.env")
	want("a/b/.env")
}

func TestAPollIsSparedOnlyByALaterCheck(t *testing.T) {
	root := t.TempDir()
	x := New(root, func(string) bool { return true })
	earlier := time.Now().Add(-time.Second)
	x.Refresh()
	testenv.WriteFiles(t, root, map[string]string{"a": ""})
	if x.Poll(earlier); len(x.Files()) != 0 {
		t.Error("the tree was checked again for an earlier time")
	}
	if x.Poll(time.Now()); len(x.Files()) != 1 {
		t.Error("the new file is missing")
	}
}

func TestAFileIsReadAgainUntilItsClockHasTicked(t *testing.T) {
	dir := t.TempDir()
	testenv.WriteFiles(t, dir, map[string]string{"a": ""})
	path := filepath.Join(dir, "a")
	// The file's clock is ahead of ours, so a slow test only comes nearer to its time.
	ahead := time.Now().Add(coarseTick).Truncate(time.Second)
	fine := ahead.Add(-time.Millisecond)
	for _, c := range []struct {
		name     string
		modified time.Time
		watched  time.Duration
		want     bool
	}{
		{"just seen", fine, 0, true},
		{"seen a fine tick ago", fine, 2 * fineTick, false},
		{"the same on FAT", ahead, 2 * fineTick, true},
		{"old", ahead.Add(-time.Minute), 0, false},
	} {
		if err := os.Chtimes(path, time.Time{}, c.modified); err != nil {
			t.Fatal(err)
		}
		stamp := Stamp{}.Renew(path)
		if c.watched > 0 {
			stamp.since = stamp.since.Add(-c.watched)
			stamp = stamp.Renew(path)
		}
		if got := stamp.Changed(path); got != c.want {
			t.Errorf("%s: must be read again: %v, want %v", c.name, got, c.want)
		}
	}
}
