package atomicfile

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

func TestAFileIsWholeAndNoDraftIsLeft(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new folder", "file")
	holds := func(want string) {
		t.Helper()
		got, err := os.ReadFile(path)
		if entries, _ := os.ReadDir(filepath.Dir(path)); string(got) != want || len(entries) != 1 {
			t.Fatalf("the file holds %q (%v), want %q; its folder holds %v", got, err, want, entries)
		}
	}
	for _, text := range []string{"the first", "next"} {
		if err := Write(path, []byte(text)); err != nil {
			t.Fatal(err)
		}
		holds(text)
	}
	if info, _ := os.Stat(path); info.Mode() != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the mode is %v", info.Mode())
	}

	d, err := Prepare(path, []byte("dropped"), 0o644)
	if err != nil {
		t.Fatal(err)
	}
	d.Discard()
	holds("next")

	if err := Write(filepath.Dir(path), nil); err == nil {
		t.Error("a folder was replaced")
	}
	if entries, _ := os.ReadDir(filepath.Dir(filepath.Dir(path))); len(entries) != 1 {
		t.Errorf("a failed write left %v", entries)
	}
}
