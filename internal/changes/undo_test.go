//go:build unix

package changes

import (
	"strings"
	"testing"

	"mcp-agent-proxy/internal/testenv"
)

func TestUndoIsAllOrNothing(t *testing.T) {
	for name, c := range map[string]struct{ user, want string }{
		"edited":                 {"echo user >> src/b", "src/b: it has been edited since"},
		"deleted":                {"rm src/b", "src/b: it has been edited since"},
		"made executable":        {"chmod +x src/b", "src/b: it has been edited since"},
		"a folder in its place":  {"mkdir z/gone; touch z/gone/mine", "z/gone: a folder"},
		"a symlink on the way":   {"mv z real; ln -s real z", "z is no longer a folder"},
		"a file made once again": {"echo user > z/gone", "z/gone: it has been edited since"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, files{"a": "1\n", "src/b": "1\n", "z/gone": "1\n"})
			l.call("echo 2 >> a; echo 2 >> src/b; rm z/gone; echo new > new")
			l.sh(c.user)
			l.wantRefusal(l.tryUndo, c.want, "!new")
			l.undo("src/b", "z")
			testenv.WantFiles(t, l.log.Workspace, files{"a": "1\n", "new": testenv.Absent})
		})
	}
}

func TestAnExceptionThatMatchesNothingUndoesNothing(t *testing.T) {
	l := newLab(t, files{"src/keep": "1\n", "other": "1\n"})
	l.call("echo 2 >> src/keep; echo 2 >> other")
	for _, path := range []string{"keep", "src/kep", "src/kee", l.log.Workspace + "/src/keep"} {
		_, err := l.log.Undo(t.Context(), []string{"other", path})
		if err == nil {
			t.Fatalf("%s was taken for an exception", path)
		}
		testenv.Mentions(t, err.Error(), path, "nothing was changed")
		testenv.WantFiles(t, l.log.Workspace, files{"src/keep": "1\n2\n"})
	}
	l.undo("src/keep")
	l.undo("src/keep", "other") // one that has been undone is still the run's
	testenv.WantFiles(t, l.log.Workspace, files{"src/keep": "1\n2\n", "other": "1\n"})
}

func TestAnEditByTheUserBetweenTwoOfTheRunsIsKept(t *testing.T) {
	l := newLab(t, files{"a": "1\n"})
	l.write("a", "1\nrun\n")
	l.sh("echo user >> a")
	l.write("a", "1\nrun\nuser\nagain\n")
	l.wantChanges("a (+2 -0)")
	l.wantRefusal(l.tryUndo, "a: someone else edited it")
}

func TestTasksThatWriteOneFileInTurnMakeOneChange(t *testing.T) {
	l := newLab(t, files{"a": "1\n", "restored": "1\n"})
	first, second := l.task(), l.task()
	first.write("a", "2\n")
	first.write("restored", "2\n")
	second.write("a", "3\n")
	second.write("restored", "1\n")
	l.wantChanges("a (+1 -1)")
	second.write("a", "3\n4\n")
	l.wantChanges("a (+2 -1)")
	l.wantRefusal(first.tryUndo, "a: it has been edited since")
	l.sh("echo user >> restored")
	l.undo()
	testenv.WantFiles(t, l.log.Workspace, files{"a": "1\n", "restored": "1\nuser\n"})
}

func TestAWriteThatWasRecordedButNotMade(t *testing.T) {
	l := newLab(t, files{"a": "1\n"})
	asBefore := l.remember()
	abort := l.recordWrite("refused", "")
	abort()
	l.write("a", "2\n")
	l.recordWrite("a", "killed before this\n")
	l.wantChanges("a (+1 -1)")
	l.undo()
	asBefore()
}

func TestAPatchIsOneThatGitApplies(t *testing.T) {
	l := newLab(t, files{"a b": "1\r\n2\r\n", "gone": "1\n", "run": "", "no end": "1"})
	l.commit()
	l.call(`printf '1\r\nb\r\n' > 'a b'; rm gone; chmod +x run; printf 2 > 'no end'; echo 1 > 'line
end'; ln -s run link`)
	changed, err := l.log.Files(t.Context())
	l.check(err)
	var all strings.Builder
	for _, file := range changed {
		deltas, err := l.log.Deltas(t.Context(), file)
		l.check(err)
		patch, _ := deltas[0].Patch(strings.Clone)
		all.WriteString(patch)
	}
	asAfter := l.remember()
	l.undo()
	testenv.WriteFiles(t, l.state, files{"patch": all.String()})
	l.sh("git apply '" + l.state + "/patch'")
	asAfter()
}
