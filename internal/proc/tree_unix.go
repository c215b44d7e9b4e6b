//go:build unix

package proc

import (
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"
)

// surveyEvery is how often a tree is searched for descendants that have left
// its process group, as browsers under automation do. They must be found while
// their parent lives, since nothing ties them to the tree afterwards.
const surveyEvery = 2 * time.Second

// A tree is the process groups of one program and its descendants.
type tree struct {
	mark string // in the environment of its daemons; "" if those may live on

	mu      sync.Mutex
	groups  []int // those that had a member at the last survey
	members []int // the groups' leaders and their descendants, at the last survey
	spent   int64 // their CPU time when hasRun last looked
	daemons []int // the marked processes that were asked to terminate, and live
}

func command(path string, args []string) (*exec.Cmd, error) {
	return &exec.Cmd{Path: path, Args: append([]string{path}, args...)}, nil
}

func startTree(cmd *exec.Cmd, withDaemons bool) (*tree, error) {
	t := new(tree)
	if withDaemons {
		t.mark = newMark()
		cmd.Env = append(append(cmd.Env, inheritedMarks()...), t.mark)
	}
	// A session, not just a group: a background group that prompts on our
	// terminal would be suspended for good, where this one gets an error.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.set([]int{cmd.Process.Pid})
	return t, nil
}

// survey adds the groups of new descendants, drops the empty ones, whose ids
// the system may hand out again, and reports whether any is left.
func (t *tree) survey() bool { return t.surveyWith(childLister()) }

func (t *tree) surveyWith(children func(pid int) []int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	groups := slices.DeleteFunc(slices.Clone(t.groups), func(g int) bool { return syscall.Kill(-g, 0) != nil })
	t.members = withDescendants(groups, children)
	for _, pid := range t.members[len(groups):] {
		if g, err := syscall.Getpgid(pid); err == nil && !slices.Contains(groups, g) {
			groups = append(groups, g)
		}
	}
	t.set(groups)
	t.daemons = slices.DeleteFunc(t.daemons, func(pid int) bool { return syscall.Kill(pid, 0) != nil })
	return len(groups)+len(t.daemons) > 0
}

// hasRun reports whether a member may have run since the last call. A tree that
// has slept has not changed, and this costs far less to find out than a survey.
func (t *tree) hasRun() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	spent, known := cpuTime(t.members)
	slept := known && spent == t.spent && t.members != nil
	t.spent = spent
	return !slept
}

func (t *tree) set(groups []int) {
	if !slices.Equal(groups, t.groups) {
		t.groups = groups
		guardian.watch(t, groups)
	}
}

func (t *tree) terminate() { t.signal(syscall.SIGTERM) }

func (t *tree) kill() {
	for range 3 { // a daemon may fork between the search and the signal
		if !t.signal(syscall.SIGKILL) {
			break
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.groups = nil
	guardian.forget(t)
}

// signal reports whether it reached a daemon.
func (t *tree) signal(sig syscall.Signal) bool {
	t.mu.Lock()
	for _, g := range t.groups {
		_ = syscall.Kill(-g, sig) // fails only for a group that has ended, or is not ours to end
	}
	t.mu.Unlock()
	found := marked(t.mark)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.daemons = nil
	for _, pid := range found {
		// Not its group: a program that was running already may have been handed the environment for a child.
		if g, err := syscall.Getpgid(pid); err == nil && !slices.Contains(t.groups, g) && syscall.Kill(pid, sig) == nil {
			t.daemons = append(t.daemons, pid)
		}
	}
	return len(t.daemons) > 0
}

// withDescendants lists the given processes, and then those below them.
func withDescendants(pids []int, children func(pid int) []int) []int {
	found := slices.Clone(pids)
	for i := 0; i < len(found); i++ {
		for _, child := range children(found[i]) {
			if !slices.Contains(found, child) {
				found = append(found, child)
			}
		}
	}
	return found
}
