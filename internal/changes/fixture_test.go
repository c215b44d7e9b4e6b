//go:build unix

package changes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"

	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/testenv"
	"mcp-agent-proxy/internal/workspace"
)

type files = map[string]string

// A lab is a real folder and store, and one top-level run in them.
type lab struct {
	t       testing.TB
	log     Log
	folder  workspace.Folder
	state   string
	watcher *Watcher
}

func newLab(t *testing.T, content files) *lab {
	t.Parallel()
	return openLab(t, content)
}

func openLab(t testing.TB, content files) *lab {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	state := t.TempDir()
	db := store.New("", state)
	t.Cleanup(func() { db.Close() })
	l := &lab{t: t, log: Log{Store: db, Workspace: dir}, state: state}
	l.check(err)
	l.folder = workspace.Folder{Root: dir, Rights: grant.Grant{Write: grant.Everywhere()}, Environ: testenv.Env(t)}
	testenv.WriteFiles(t, dir, content)
	return l.anotherRun()
}

// anotherRun starts a top-level run in the same workspace.
func (l *lab) anotherRun(claims ...string) *lab {
	other := *l
	other.log.Run = store.Lineage{uuid.NewString()}
	db, ctx := l.log.Store, l.t.Context()
	l.check(db.Open(ctx, store.Opening{Run: store.Run{Lineage: other.log.Run, Kind: "agent", Holder: db.ID()}, MaxRuns: 10, Spec: []byte("{}"), Claims: claims}))
	row, err := db.Run(ctx, other.log.Run.ID())
	l.check(err)
	_, err = db.Acquire(ctx, row, db.ID(), nil)
	l.check(err)
	other.watcher = NewWatcher(other.log, l.folder.Tree(ctx), l.state)
	l.t.Cleanup(func() { other.watcher.Close() })
	return &other
}

// task returns the lab of a run beneath this one.
func (l *lab) task() *lab {
	task := *l
	task.log.Run = l.log.Run.Child(uuid.NewString())
	return &task
}

func (l *lab) check(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

// sh runs a command line that nothing is told of.
func (l *lab) sh(line string) string {
	l.t.Helper()
	const git = `git() { command git -c user.name=Test -c user.email=test@example.com "$@"; }; `
	return testenv.Run(l.t, l.log.Workspace, l.folder.Environ, "sh", "-ec", git+line)
}

func (l *lab) commit() {
	l.t.Helper()
	testenv.Need(l.t, "git", "install git 2.38 or newer")
	l.sh("git init -qb main; git add -A; git commit -qm first")
}

// begin starts a call that can write in reach, or else anywhere. scope is where its run is meant to.
func (l *lab) begin(reach []string, scope ...string) (end func()) {
	l.t.Helper()
	if reach == nil {
		reach = []string{"."}
	}
	done, err := l.watcher.Begin(l.t.Context(), Call{Run: l.log.Run, Reach: reach, Scope: grant.Scope{Roots: scope}}, nil)
	l.check(err)
	return func() { l.check(done(l.t.Context())) }
}

// call runs a command line as a call of the run.
func (l *lab) call(line string) {
	l.t.Helper()
	defer l.begin(nil, ".")()
	l.sh(line)
}

// recordWrite does what a file tool does before it writes.
func (l *lab) recordWrite(path, content string) (abort func()) {
	l.t.Helper()
	dir, err := l.log.dir()
	l.check(err)
	before, err := readVersion(filepath.Join(dir, path))
	l.check(err)
	abort, err = l.log.Changing(l.t.Context(), Delta{Path: path, Before: before, After: NewVersion(0o644, []byte(content))})
	l.check(err)
	return abort
}

// write does what a file tool does.
func (l *lab) write(path, content string) {
	l.t.Helper()
	l.recordWrite(path, content)
	testenv.WriteFiles(l.t, l.log.Workspace, files{path: content})
	l.check(os.Chmod(filepath.Join(l.log.Workspace, path), 0o644))
}

func (l *lab) wantChanges(want ...string) {
	l.t.Helper()
	changed, err := l.log.Files(l.t.Context())
	l.check(err)
	var got []string
	for _, file := range changed {
		got = append(got, file.String())
	}
	if diff := cmp.Diff(want, got); diff != "" {
		l.t.Errorf("changes (-want +got):\n%s", diff)
	}
}

func (l *lab) undo(except ...string) {
	l.t.Helper()
	_, err := l.log.Undo(l.t.Context(), except)
	l.check(err)
}

// wantRefusal checks that do names these words, and changes nothing.
func (l *lab) wantRefusal(do func() error, words ...string) {
	l.t.Helper()
	defer l.remember()()
	err := do()
	if !errors.As(err, new(*Refusal)) {
		l.t.Fatalf("got %v, want a refusal", err)
	}
	testenv.Mentions(l.t, err.Error(), words...)
}

func (l *lab) tryUndo() error {
	_, err := l.log.Undo(l.t.Context(), nil)
	return err
}

// remember returns a check that the workspace, and the user's part of .git, is again as it is now.
func (l *lab) remember() (check func()) {
	before := l.describe()
	return func() {
		l.t.Helper()
		if diff := cmp.Diff(before, l.describe()); diff != "" {
			l.t.Errorf("the workspace differs (-before +now):\n%s", diff)
		}
	}
}

func (l *lab) describe() files {
	all := files{}
	l.check(filepath.WalkDir(l.log.Workspace, func(path string, entry fs.DirEntry, err error) error {
		l.check(err)
		if strings.HasSuffix(path, ".git/objects") {
			return fs.SkipDir
		}
		info, err := entry.Info()
		content, _ := os.Readlink(path)
		if entry.Type().IsRegular() {
			data, _ := os.ReadFile(path)
			content = string(data)
		}
		all[strings.TrimPrefix(path, l.log.Workspace)] = fmt.Sprint(info.Mode(), " ", content)
		return err
	}))
	return all
}
