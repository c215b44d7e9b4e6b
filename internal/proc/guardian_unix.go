//go:build unix

package proc

import (
	"fmt"
	"io"
	"maps"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// guardianScript reads lines that each list every live process group, and end
// in a dot. The kernel closes its stdin when we die, even by SIGKILL, and it then
// ends the groups of the last line, and the daemons that marked would find. An
// empty line dismisses it. Its arguments are markKey and ourStart; without them it ends no daemon.
// A shell does this in about a megabyte, where a second copy of this program would take many.
const guardianScript = `trap '' HUP INT TERM
while read -r line; do last=$line; done
[ -n "$last" ] || exit 0
groups=${last%.} key=$1 since=$2
daemons() {
	signal=$1
	[ -n "$key" ] && [ "$since" -ge 0 ] || return
	for p in /proc/[0-9]*; do
		read -r stat <"$p/stat" && set -- ${stat##*) } && [ "${20}" -ge "$since" ] || continue
		case " $groups" in *" $3 "*) continue ;; esac
		grep -qF "` + markPrefix + `$key=" "$p/environ" && kill "-$signal" "${p#/proc/}"
	done
}
for g in $groups; do kill -TERM "-$g"; done
daemons TERM &
sleep 1
for g in $groups; do kill -KILL "-$g"; done
daemons KILL`

// guardian is shared by all trees. Its shell runs only while there is a tree to watch.
var guardian watcher

type watcher struct {
	mu     sync.Mutex // taken after tree.mu, never before
	groups map[*tree][]int
	input  io.WriteCloser // the shell's stdin; nil while none runs
	due    bool           // a round of surveys is scheduled
}

// watch replaces the groups that are watched for t. A tree without any may still have daemons.
func (w *watcher) watch(t *tree, groups []int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.groups == nil {
		w.groups = map[*tree][]int{}
	}
	w.groups[t] = groups
	w.publish()
	w.schedule()
}

func (w *watcher) forget(t *tree) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.groups, t)
	w.publish()
}

func (w *watcher) schedule() {
	if !w.due && len(w.groups) > 0 {
		w.due = true
		time.AfterFunc(surveyEvery, w.surveyAll)
	}
}

// surveyAll takes every tree in one round, so that many wake the process no more often than one.
func (w *watcher) surveyAll() {
	w.mu.Lock()
	trees := slices.Collect(maps.Keys(w.groups))
	w.due = false
	w.schedule()
	w.mu.Unlock()
	children := childLister()
	for _, t := range trees {
		if t.hasRun() {
			t.surveyWith(children)
		}
	}
}

// publish tells the shell about every group, starting or dismissing it as needed.
func (w *watcher) publish() {
	if w.input == nil && len(w.groups) > 0 {
		w.start()
	}
	if w.input == nil {
		return
	}
	var line []byte
	for _, groups := range w.groups {
		for _, g := range groups {
			line = fmt.Append(line, g, " ")
		}
	}
	if len(w.groups) > 0 {
		line = append(line, '.')
	}
	_, _ = w.input.Write(append(line, '\n')) // a shell that has died is replaced, and told again
	if len(w.groups) == 0 {
		closeAll(w.input)
		w.input = nil
	}
}

// start starts the shell. A system without one is a bare container, whose
// processes all end with it, so children run unguarded there.
func (w *watcher) start() {
	cmd := &exec.Cmd{
		Path: "/bin/sh", Args: []string{"sh", "-c", guardianScript, "guardian", markKey, strconv.FormatInt(ourStart(), 10)},
		Dir: "/", Env: []string{"PATH=/usr/bin:/bin:/run/current-system/sw/bin"},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, // out of reach of a signal to our group
	}
	input, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		return
	}
	w.input = input
	go func() {
		_ = cmd.Wait() // ProcessState says how it ended
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.input != input {
			return // dismissed
		}
		w.input = nil
		if killed := cmd.ProcessState.ExitCode() < 0; killed {
			w.publish()
		}
	}()
}
