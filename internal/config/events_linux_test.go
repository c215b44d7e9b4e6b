package config

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

func TestEveryKindOfSaveIsAnEvent(t *testing.T) {
	const plain, linked = "mkdir -p a/b; echo 1 >a/b/f", "mkdir -p a v1 v2; echo 1 >v1/f; echo 2 >v2/f; ln -s v1 now; ln -s ../now a/b"
	for _, c := range []struct {
		name, before, edit string
		inUse              string // is open meanwhile
		quiet              bool
	}{
		{name: "in place", before: plain, edit: "echo 2 >>a/b/f"},
		{name: "by rename", before: plain, edit: "echo 2 >new; mv new a/b/f", inUse: "a/b/f"},
		{name: "removed", before: plain, edit: "rm a/b/f"},
		{name: "made unreadable", before: plain, edit: "chmod 0 a/b/f"},
		{name: "a folder above is swapped", before: plain, edit: "mv a old"},
		{name: "absent at first", before: "mkdir -p a/b", edit: "echo 1 >a/b/f"},
		{name: "its folders too", edit: plain},
		{name: "its folder is made anew", before: "mkdir -p a/b", edit: "rmdir a/b; " + plain, inUse: "a/b"},
		{name: "behind links", before: linked, edit: "echo 3 >v1/f"},
		{name: "a link on the way is swapped", before: linked, edit: "ln -s v2 next; mv -T next now"},
		{name: "a link leads nowhere yet", before: `mkdir -p a/b c; ln -s "$PWD/c/f" a/b/f`, edit: "echo 1 >c/f"},
		{name: "only its neighbours change", before: plain, edit: "cat a/b/f >a/b/g; mv a/b/g a/h; rm a/h", quiet: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			sh := func(script string) {
				cmd := exec.Command("sh", "-ec", script)
				cmd.Dir = dir
				if out, err := cmd.CombinedOutput(); err != nil {
					t.Fatalf("%s: %v\n%s", script, err, out)
				}
			}
			sh(c.before)
			held, _ := os.Open(filepath.Join(dir, c.inUse))
			defer held.Close()
			await := listen(stamps{filepath.Join(dir, "a/b/f"): nil})
			if await == nil && isLocal(dir) {
				t.Fatal("a local file is polled")
			} else if await == nil {
				t.Skip("the temporary folder is on a mount that is polled")
			}
			sh(c.edit)
			patience := trustFor / 2
			if c.quiet {
				patience = 50 * time.Millisecond
			}
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			if await(ctx); c.quiet != (ctx.Err() != nil) {
				t.Errorf("there was an event: %t", c.quiet)
			}
		})
	}
}

func TestWhatGivesNoEventsIsPolled(t *testing.T) {
	loop := filepath.Join(t.TempDir(), "loop")
	os.Symlink("loop", loop)
	for _, path := range []string{"/proc/version", "/proc/absent", "relative", loop} {
		if listen(stamps{path: nil}) != nil {
			t.Errorf("%s is not polled", path)
		}
	}
}
