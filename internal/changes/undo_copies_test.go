//go:build unix

package changes

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"mcp-agent-proxy/internal/testenv"
)

func TestUndoKeepsAFileThatIsTooLargeToBringBack(t *testing.T) {
	l := newLab(t, files{"data": ""})
	l.check(os.Truncate(filepath.Join(l.log.Workspace, "data"), MaxFileBytes+1))
	l.call("mv data moved; echo new > new")

	// The first refusal names data, and says to leave it out. Its only copy is moved.
	l.wantRefusal(func() error {
		_, err := l.log.Undo(t.Context(), []string{"data"})
		return err
	}, "moved: it is larger than 32 MiB")
	l.undo("data", "moved")
	testenv.WantFiles(t, l.log.Workspace, files{"new": testenv.Absent})
}

func TestAPlanHoldsFewContentsInMemory(t *testing.T) {
	l := newLab(t, files{"z": "1\n"})
	asBefore := l.remember()
	var p plan
	defer p.close()
	held := 0
	for i, name := range []string{"a", "b", "c", "d"} {
		l.check(p.add(Delta{Path: name, After: NewVersion(0o644, bytes.Repeat([]byte{0, byte(i)}, batchBytes/5))}))
		held += len(p.steps[i].delta.After.Data)
	}
	if held > batchBytes {
		t.Errorf("it holds %d bytes", held)
	}

	t.Log("what was set aside is taken back after a failure")
	l.check(p.add(Delta{Path: "z", After: NewVersion(0o644, []byte("2\n"))}))
	l.wantRefusal(func() error { return p.write(l.log.Workspace) }, "z: it has just been edited")
	asBefore()
}

func TestMoreThanFitsInMemoryIsAppliedAndUndone(t *testing.T) {
	l := newLab(t, files{"a": "1\n", "b": "2\n", "c": "3\n"})
	l.commit()
	const grow = "for f in a b c; do head -c 17000000 /dev/zero >> $f; echo $f >> $f; done"
	apply := l.branch(grow)
	want := l.sh(grow + "; cksum a b c; git checkout -q .")

	l.check(apply())
	if got := l.sh("cksum a b c"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	l.undo()
	testenv.WantFiles(t, l.log.Workspace, files{"a": "1\n", "b": "2\n", "c": "3\n"})
}

func TestUndoCopiesWhatAScanHadNoRoomFor(t *testing.T) {
	l := newLab(t, files{"moved": "the only copy\n"})
	now, err := readVersion(filepath.Join(l.log.Workspace, "moved"))
	l.check(err)
	pastMaxNewBytes := l.log.newEdit(Delta{Path: "moved", After: now})
	pastMaxNewBytes.Contents.After = nil
	l.check(l.log.Store.Edits().Save(t.Context(), l.log.Workspace, pastMaxNewBytes))
	asAfter := l.remember()

	l.undo()
	testenv.WantFiles(t, l.log.Workspace, files{"moved": testenv.Absent})
	_, err = l.log.Redo(t.Context())
	l.check(err)
	asAfter()
}
