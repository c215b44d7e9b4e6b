//go:build unix

package proc

import (
	"cmp"
	"io"
	"maps"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"mcp-agent-proxy/internal/wait"
)

// scanInterval is how often running trees are scanned for new processes.
const scanInterval = 2 * time.Second

// guardianScript keeps the last line that we send it. The kernel closes its stdin
// when we die, even by SIGKILL, and it then passes that line to a new copy of this
// program, which ends the processes that are left. An empty line dismisses it.
//
// The shell itself sends no signal, as it could not check whom a pid belongs to.
// It only does the waiting, in far less memory than a second copy of this program.
const guardianScript = `trap '' HUP INT TERM
while read -r line; do last=$line; done
[ -z "$last" ] || printf '%s\n' "$last" | "$1" ` + cleanupFlag

// guardian watches all trees. Its shell runs only while there is one.
var guardian = watcher{trees: map[*tree][]identity{}}

type watcher struct {
	mu      sync.Mutex // taken after tree.mu, never before
	trees   map[*tree][]identity
	shell   io.WriteCloser // its stdin; nil while none runs
	mark    mark           // matches the daemons of all trees
	scanDue bool           // scanAll is scheduled
}

// watch records t's current members.
func (w *watcher) watch(t *tree, m members) {
	ids := slices.SortedFunc(maps.Keys(m), func(a, b identity) int { return cmp.Compare(a.pid, b.pid) })
	w.mu.Lock()
	defer w.mu.Unlock()
	old, known := w.trees[t]
	if known && slices.Equal(old, ids) && w.shell != nil {
		return
	}
	w.trees[t] = ids
	w.updateShell()
	w.scheduleScan()
}

func (w *watcher) forget(t *tree) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.trees, t)
	w.updateShell()
}

func (w *watcher) scheduleScan() {
	if !w.scanDue && len(w.trees) > 0 {
		w.scanDue = true
		time.AfterFunc(wait.Aligned(scanInterval), w.scanAll)
	}
}

// scanAll takes all trees in one round, so that many wake the process no more often than one.
func (w *watcher) scanAll() {
	w.mu.Lock()
	trees := slices.Collect(maps.Keys(w.trees))
	w.scanDue = false
	w.scheduleScan()
	w.mu.Unlock()

	// The table is made last, so that it has whatever needsScan has noticed.
	trees = slices.DeleteFunc(trees, func(t *tree) bool { return !t.needsScan() })
	table := newProcessTable()
	for _, t := range trees {
		t.scanWith(table)
	}
}

// updateShell sends the shell every known process, and starts or dismisses it as needed.
// A failed write needs no handling: a shell that has been killed is replaced, and told again.
func (w *watcher) updateShell() {
	if len(w.trees) == 0 {
		if w.shell != nil {
			_, _ = io.WriteString(w.shell, "\n")
			closeAll(w.shell)
			w.shell = nil
		}
		return
	}
	if w.shell == nil && w.startShell() != nil {
		return // a system without /bin/sh is a bare container, whose processes all end with it
	}
	ids := slices.Concat(slices.Collect(maps.Values(w.trees))...)
	_, _ = w.shell.Write(formatOrphans(w.mark, ids))
}

func (w *watcher) startShell() error {
	self, files, err := openSelf()
	if err != nil {
		return err
	}
	for _, file := range files {
		defer file.Close()
	}
	cmd := &exec.Cmd{
		Path:        "/bin/sh",
		Args:        []string{"sh", "-c", guardianScript, "guardian", self},
		Dir:         "/",
		Env:         []string{"PATH=/usr/bin:/bin"},
		ExtraFiles:  files,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, // out of reach of a signal to our group
	}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	w.shell = stdin
	w.mark = allMarks()
	go w.replaceIfKilled(cmd, stdin)
	return nil
}

func (w *watcher) replaceIfKilled(shell *exec.Cmd, stdin io.WriteCloser) {
	_ = shell.Wait() // ProcessState says how it ended
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.shell != stdin {
		return // it was dismissed
	}
	w.shell = nil
	killed := shell.ProcessState.ExitCode() < 0
	if killed {
		w.updateShell()
	}
}
