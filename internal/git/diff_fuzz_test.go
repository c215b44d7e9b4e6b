package git

import (
	"slices"
	"strings"
	"testing"
)

func FuzzGitsListsKeepAnyFileName(f *testing.F) {
	f.Add("a\tb c", "1\t2\t\n")
	f.Fuzz(func(t *testing.T, from, path string) {
		if from == "" || path == "" || strings.Contains(from+path, "\x00") {
			return
		}
		got := parseNumstat(splitFields("1\t2\t\x00" + from + "\x00" + path + "\x00-\t-\t" + path + "\x00"))
		want := []FileStat{{From: from, Path: path, Added: 1, Removed: 2}, {Path: path, Binary: true}}
		if !slices.Equal(got, want) {
			t.Errorf("the changes are %+v, want %+v", got, want)
		}
		if got := parseIndexEntry("H 100644 0a1b 0\t" + path); got.path != path || got.id != "0a1b" {
			t.Errorf("the entry of %q is %+v", path, got)
		}
	})
}
