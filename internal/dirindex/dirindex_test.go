package dirindex

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"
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
		x.Poll()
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

func TestOnlyALargeFolderThatChangesDelaysAPoll(t *testing.T) {
	root := t.TempDir()
	x := New(root, func(string) bool { return false })
	for i := range fewNames + 1 {
		if i == fewNames {
			if x.Refresh(); x.pause() > 0 {
				t.Errorf("%d names delay a poll by %v", i, x.pause())
			}
		}
		if err := os.WriteFile(filepath.Join(root, strconv.Itoa(i)), nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if x.Refresh(); x.pause() != pausePerName {
		t.Errorf("one name more delays a poll by %v", x.pause())
	}

	if err := os.Chtimes(root, time.Time{}, time.Now().Add(-time.Minute)); err != nil {
		t.Fatal(err)
	}
	x.Refresh() // sees the new time
	if x.Refresh(); x.pause() > 0 {
		t.Errorf("a folder at rest delays a poll by %v", x.pause())
	}
}

func TestAChangeWithinOneTickOfTheClockIsSeen(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a")
	if err := os.WriteFile(path, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	// A time in the future is as near as one in the past, and a slow test only comes nearer to it.
	second := time.Now().Add(time.Second).Truncate(time.Second)
	for modified, want := range map[time.Time]bool{
		second:                   true, // as FAT gives it
		second.Add(-time.Minute): false,
		time.Now().Add(-time.Second).Truncate(time.Second).Add(time.Millisecond): false,
	} {
		if err := os.Chtimes(path, time.Time{}, modified); err != nil {
			t.Fatal(err)
		}
		if got := StampOf(path).Changed(path); got != want {
			t.Errorf("a file of %v must be read again: %v, want %v", modified, got, want)
		}
	}
}
