//go:build unix

package changes

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"mcp-agent-proxy/bench/stats"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/testenv"
)

func TestEveryKindOfChangeIsUndoneAndRedone(t *testing.T) {
	for name, prepare := range map[string]func(*lab){
		"no repository": func(*lab) {},
		"a repository":  (*lab).commit,
		"a repository that converts line ends, and whose files are old": func(l *lab) {
			l.sh(`echo '* text=auto' > .gitattributes`)
			l.commit()
			time.Sleep(clockTick) // so that they are known by their stamps, and not read
		},
	} {
		t.Run(name, func(t *testing.T) {
			content := files{
				"plain": "1\n2\n", "crlf": "1\r\n2\r\n", "mixed": "1\r\n2\n", "pic.bin": "\x00\x01", "run.sh": "", "old/é name": "moves\n", "gone": "1\n",
				"was-file": "1\n", "was-dir/x": "1\n", "touched": "1\n", "dirty": "1\n", ".gitignore": "*.log\n", ".env": "KEY=hunter2\n",
			}
			for i := range gitFrom {
				content[fmt.Sprint("more/", i)] = "unchanged\n"
			}
			l := newLab(t, content)
			l.sh("ln -s plain link; chmod 600 gone")
			prepare(l)
			l.sh("echo 2 >> dirty; echo 1 > untracked")
			asBefore := l.remember()

			l.call(`echo 3 >> plain; printf '1\r\nb\r\n' > crlf; echo 3 >> mixed; printf '\0' > pic.bin; chmod +x run.sh; mv old new; rm gone
				rm -r was-file was-dir link; mkdir was-file; echo 2 > was-file/x; echo 2 > was-dir; ln -s crlf link
				touch touched; echo 3 >> dirty; echo 2 > untracked; touch -r plain dirty; echo > brief; echo out > build.log`)
			l.call(`rm brief; echo 4 >> plain; rm build.log`)
			l.wantChanges("crlf (+1 -1)", "dirty (+1 -0)", "gone (+0 -1)", "link (+1 -1)", "mixed (+1 -0)", "new/é name (+1 -0)", "old/é name (+0 -1)",
				"pic.bin (binary)", "plain (+2 -0)", "run.sh (+0 -0)", "untracked (+1 -1)", "was-dir (+1 -0)", "was-dir/x (+0 -1)", "was-file (+0 -1)", "was-file/x (+1 -0)")
			copies, err := os.ReadFile(filepath.Join(l.watcher.baseline.dir, copiesFile))
			l.check(err)
			testenv.Mentions(t, string(copies), "!hunter2")
			if copied := strings.Contains(string(copies), "unchanged"); copied != (name == "no repository") {
				t.Errorf("unchanged files were copied: %t", copied)
			}

			asAfter := l.remember()
			for range 2 {
				l.undo()
				asBefore()
			}
			for range 2 {
				_, err := l.log.Redo(t.Context())
				l.check(err)
				asAfter()
			}
		})
	}
}

func TestWhatTheUserTypesIsNotTheRuns(t *testing.T) {
	l := newLab(t, files{"src/a": "1\n", "src/mine": "1\n", "notes": "1\n"})
	l.call("echo run >> src/a")
	l.sh("echo user >> src/mine")
	end := l.begin([]string{"src"}, "src")
	l.sh("echo run >> src/mine; echo user >> notes")
	end()
	l.wantChanges("src/a (+1 -0)", "src/mine (+1 -0)")
	l.undo()
	testenv.WantFiles(t, l.log.Workspace, files{"src/a": "1\n", "src/mine": "1\nuser\n", "notes": "1\nuser\n"})
}

func TestWhatChangesWhileAnExternalAgentThinksIsTheUsers(t *testing.T) {
	l := newLab(t, files{"mine": "1\n", "both": "1\n"})
	activity := new(Activity)
	end, err := l.watcher.Begin(t.Context(), Call{Run: l.log.Run, Reach: []string{"."}}, activity)
	l.check(err)
	activity.SetBusy(false) // it has read a file
	l.sh("echo user >> mine; echo user >> both")
	typed := time.Now()
	testenv.Eventually(t, "a look at the workspace", func() bool {
		l.check(l.watcher.turn.Acquire(t.Context(), 1))
		defer l.watcher.turn.Release(1)
		return l.watcher.baseline.scanned.After(typed)
	})
	activity.SetBusy(true)
	l.sh("echo agent >> both")
	activity.SetBusy(false)
	l.check(end(t.Context()))
	l.wantChanges("both (+1 -0)")
	l.undo()
	testenv.WantFiles(t, l.log.Workspace, files{"mine": "1\nuser\n", "both": "1\nuser\n"})
}

func TestAFileThatStartsOrCeasesToBeIgnoredHasNotChanged(t *testing.T) {
	l := newLab(t, files{".gitignore": "private/\nlocal.txt\n", "private/a": "1\n", "local.txt": "1\n", "shown/a": "1\n"})
	asBefore := l.remember()
	l.call("echo shown/ > .gitignore")
	l.wantChanges(".gitignore (+1 -2)")
	l.undo()
	asBefore()
}

func TestATrackedFileIsWatchedWhateverIsIgnoredLater(t *testing.T) {
	l := newLab(t, files{".gitignore": "*.log\n", "old.log": "", "a/gone": "1\n", "a/b/edited": "1\n"})
	l.commit()
	asBefore := l.remember()
	l.call("echo a/ >> .gitignore; echo 2 >> a/b/edited")
	l.call("rm a/gone")
	l.wantChanges(".gitignore (+1 -0)", "a/b/edited (+1 -0)", "a/gone (+0 -1)")
	l.undo()
	asBefore()
}

func TestUndoKeepsTheOnlyCopyOfAFileThatWasIgnored(t *testing.T) {
	l := newLab(t, files{".gitignore": "data/\nmore/\n*.log\n", "data/a": "1\n", "more/b": "2\n", "more/c": "3\n", "more/d": "4\n", "x.log": "5\n",
		".env": "KEY=1\n", "replaced": "6\n", "renamed": "7\n", "edited": "8\n"})
	if _, known := birthTime(filepath.Join(l.log.Workspace, "x.log")); !known {
		t.Skip("the temp folder's file system does not record when files are created; name another in TMPDIR")
	}
	time.Sleep(clockTick + 100*time.Millisecond)
	l.call("mv data shown; mv more/b b; echo more >> b; mv more/c replaced; mv x.log x; mv .env env")
	l.call("mv x y; mv renamed new-name; echo more >> new-name; echo more >> edited; echo built > more/out; mv more/out out")
	if runtime.GOOS == "linux" {
		l.call("cp -p more/d copy")
	}
	l.wantRefusal(l.tryUndo, "shown/a: the run moved it here", "b: the run moved", "replaced: the run moved", "y: the run moved", "env: the run moved",
		"!new-name", "!edited", "!out:", "!copy:")

	l.sh("mv shown data; mv b more/b; mv y x.log; mv env .env")
	l.undo("replaced")
	testenv.WantFiles(t, l.log.Workspace, files{".gitignore": "data/\nmore/\n*.log\n", "data/a": "1\n", "more/b": "2\nmore\n", "more/d": "4\n", "x.log": "5\n",
		".env": "KEY=1\n", "replaced": "3\n", "renamed": "7\n", "edited": "8\n"})
}

func TestGitTakesEveryPatch(t *testing.T) {
	l := newLab(t, files{"to-link": "1\n", "esc\x1b\"é\t\\": "1\n"})
	l.sh("ln -s to-link to-file")
	l.commit()
	l.call("for name in esc*; do echo 2 >> \"$name\"; done; rm to-link to-file; ln -s elsewhere to-link; echo 2 > to-file")
	changed, err := l.log.Files(t.Context())
	l.check(err)
	var patches string
	for _, file := range changed {
		deltas, err := l.log.Deltas(t.Context(), file)
		l.check(err)
		patch, _ := deltas[0].Patch(func(text string) string { return text })
		patches += patch
	}
	testenv.WriteFiles(t, l.state, files{"patch": patches})
	if left := l.sh("git stash -q; git apply " + filepath.Join(l.state, "patch") + "; git diff stash"); left != "" || len(changed) != 3 {
		t.Errorf("the patches of %d files leave out:\n%s", len(changed), left)
	}
}

func TestParallelWorkIsKeptApart(t *testing.T) {
	l := newLab(t, files{"a/x": "1\n", "b/x": "1\n"})
	first, second, writer := l.task(), l.task(), l.task()
	otherRun := l.anotherRun(grant.Fold(l.log.Workspace) + "/claimed/")

	endFirst, endSecond := first.begin(nil, "a"), second.begin(nil, "b")
	l.sh("echo 2 >> a/x; echo 2 >> b/x; echo 1 > anyones; mkdir claimed; echo 1 > claimed/x")
	writer.write("a/written", "1\n")
	otherRun.write("a/others", "1\n")
	otherRun.write("a/both", "other\n")
	l.sh("echo first >> a/both")
	endFirst()
	endSecond()

	first.wantChanges("a/both (+1 -0)", "a/x (+1 -0)")
	second.wantChanges("b/x (+1 -0)")
	writer.wantChanges("a/written (+1 -0)")
	l.wantChanges("a/both (+1 -0)", "a/written (+1 -0)", "a/x (+1 -0)", "anyones (+1 -0)", "b/x (+1 -0)")
	l.undo()
	testenv.WantFiles(t, l.log.Workspace, files{"a/others": "1\n", "a/both": "other\n", "claimed/x": "1\n", "a/x": "1\n"})
}

func TestACallThatWasKilledIsRecovered(t *testing.T) {
	l := newLab(t, files{"a": "1\n", "later": "1\n", "dir/gone": "1\n"})
	recoverCalls := func() { l.check(l.log.Recover(t.Context(), l.folder.Tree(t.Context()), l.state)) }
	l.begin(nil, ".")
	l.sh("echo run >> a; rm dir/gone")
	recoverCalls()
	l.wantChanges() // its process still lives

	l.watcher.baseline.touch()
	l.check(l.watcher.Close())
	time.Sleep(2 * heartbeat)
	l.sh("echo user >> later")
	recoverCalls()
	l.wantChanges("a (+1 -0)", "dir/gone (+0 -1)")
	if left, _ := filepath.Glob(filepath.Join(l.state, "baseline*")); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

func TestAFileThatIsTooLargeIsListedButNotPutBack(t *testing.T) {
	l := newLab(t, files{"old": "", "small": "1\n"})
	grow := func(name string, size int64) { l.check(os.Truncate(filepath.Join(l.log.Workspace, name), size)) }
	grow("old", MaxFileBytes+1)
	end := l.begin(nil, ".")
	l.sh("echo 2 >> small; touch new")
	grow("old", MaxFileBytes+2)
	grow("new", MaxFileBytes+1)
	end()
	l.wantChanges("new (binary)", "old (binary)", "small (+1 -0)")
	testenv.Mentions(t, fmt.Sprint(l.tryUndo()), "old: no copy", "new: it is larger")
	l.sh("rm new")
	l.undo("old")
	testenv.WantFiles(t, l.log.Workspace, files{"small": "1\n"})
}

// BenchmarkWatchedCall sets a watched call, in a repository of 100,000 files, against one with git status before and after it.
func BenchmarkWatchedCall(b *testing.B) {
	content := files{".gitignore": "*.log\n/build\n"}
	for i := range 100_000 {
		content[fmt.Sprintf("pkg%d/dir%d/file%d.go", i/500, i/20, i)] = fmt.Sprintln("package p //", i%1000)
	}
	l := openLab(b, content)
	l.commit()
	time.Sleep(clockTick)
	l.sh("git status --short")
	began := time.Now()
	l.call("echo >> pkg0/dir0/file0.go")
	first := time.Since(began)
	var ours, gits []time.Duration
	for b.Loop() {
		began := time.Now()
		l.call("echo >> pkg0/dir0/file0.go")
		ours = append(ours, time.Since(began))
		began = time.Now()
		l.sh("git status --short; echo >> pkg0/dir0/file0.go; git status --short")
		gits = append(gits, time.Since(began))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(stats.Median(ours).Milliseconds()), "ms")
	b.ReportMetric(float64(stats.Median(gits).Milliseconds()), "git-ms")
	b.ReportMetric(stats.MedianRatio(ours, gits), "ratio")
	b.ReportMetric(float64(first.Milliseconds()), "first-call-ms")
}
