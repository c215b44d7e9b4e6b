//go:build unix

package workspace

import (
	"os"
	"testing"
)

// meddler is a WriteLog that runs between a tool's reading of a file and its replacing it.
type meddler struct {
	meddle  func()
	aborted bool
}

func (m *meddler) Writing(string, *Content, *Content) (func(), error) {
	m.meddle()
	return func() { m.aborted = true }, nil
}

func (m *meddler) Deleting(string) (func(), error) { return func() {}, nil }

func TestAChangeOfModeDuringAnEditIsKept(t *testing.T) {
	p := newProject(t, files{"run.sh": "one\n"})
	log := &meddler{meddle: func() { p.check(os.Chmod(p.path("run.sh"), 0o711)) }}
	p.Writes = log
	p.refuses("edit_file", args{"path": "run.sh", "old_string": "one", "new_string": "two"}, "has changed")
	info, err := os.Stat(p.path("run.sh"))
	p.check(err)
	if info.Mode().Perm() != 0o711 || !log.aborted {
		t.Errorf("the mode is %v, and the record was withdrawn: %v", info.Mode(), log.aborted)
	}
}
