//go:build unix

package proc

import (
	"maps"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"
)

// maxFreezeRounds bounds the search for processes that were forked while their tree was being killed.
const maxFreezeRounds = 10

// A tree is one program and its descendants. It sends signals in two ways only:
//
//   - to the program's process group. The program is not reaped until the tree
//     has ended, and so the system cannot give that id to anyone else.
//   - to one process, by its identity.
type tree struct {
	leader int // the program's pid, and its group's id; 0 in the guardian, which is not its parent

	mu       sync.Mutex
	mark     mark    // in the environment of its daemons; zero if those may live on
	members  members // the program and its relatives
	daemons  members // processes with the mark, whose relatives need not be ours
	activity activity
	ended    bool
}

func newTree(leader int, m mark) *tree {
	return &tree{leader: leader, mark: m, members: members{}, daemons: members{}}
}

func command(path string, args []string) (*exec.Cmd, error) {
	return &exec.Cmd{Path: path, Args: append([]string{path}, args...)}, nil
}

func startTree(cmd *exec.Cmd, endDaemons bool) (*tree, error) {
	var m mark
	if endDaemons {
		m = newMark()
		cmd.Env = append(cmd.Env, inheritedMarks()...)
		cmd.Env = append(cmd.Env, m.entry)
	}
	// A session, not just a group: a background group that prompts on our
	// terminal would be suspended for good, where this one gets an error.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	t := newTree(cmd.Process.Pid, m)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.addLeader()
	guardian.watch(t, t.members)
	return t, nil
}

// wait calls exited once the program has exited, and then reaps it. By the time that exited returns, end must have.
func (t *tree) wait(cmd *exec.Cmd, exited func()) error {
	awaitExit(t.leader)
	exited()
	return cmd.Wait()
}

func (t *tree) addLeader() {
	if t.leader == 0 {
		return
	}
	if leader, err := statusOf(t.leader); err == nil {
		t.members[leader.identity] = leader
	}
}

// scan records the tree's new processes. One that leaves its group, as a browser under
// automation does, must be found while its parent lives: nothing ties it to the tree afterwards.
func (t *tree) scan() { t.scanWith(newProcessTable()) }

func (t *tree) scanWith(table processTable) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.ended {
		t.update(table)
	}
}

// update needs t.mu.
func (t *tree) update(table processTable) {
	t.members.refresh()
	t.daemons.refresh()
	if len(t.members) == 0 {
		t.addLeader() // its status could not be read at the start
	}
	t.members.addRelatives(table)
	if t.leader != 0 {
		guardian.watch(t, t.members)
	}
}

// needsScan reports whether the tree may have changed since the last call.
func (t *tree) needsScan() bool {
	if !t.mu.TryLock() {
		return false // it is being scanned or ended, and must not hold up the other trees
	}
	defer t.mu.Unlock()
	return t.activity.mayHaveForked(t.members)
}

// end asks the tree's processes to terminate, and kills those that are left after grace.
// It must be called only once.
func (t *tree) end(grace time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.update(newProcessTable())
	t.addDaemons()
	if t.anyRunning() && grace > 0 {
		t.signal(syscall.SIGTERM)
		deadline := time.Now().Add(grace)
		// The first pauses are short, since a process is often on its way out already, as a sandbox's init is.
		for pause := time.Millisecond; t.anyRunning() && time.Now().Before(deadline); pause = min(2*pause, pollInterval) {
			time.Sleep(pause)
			t.update(newProcessTable())
		}
		t.addDaemons() // some are started on the way out
	}
	if t.anyRunning() {
		t.freeze()
	}
	t.signal(syscall.SIGKILL)
	t.ended = true
	guardian.forget(t)
}

// freeze stops every process, so that none can fork between the last scan and the kill.
func (t *tree) freeze() {
	for range maxFreezeRounds {
		t.signal(syscall.SIGSTOP)
		stopped := t.all()
		t.update(newProcessTable())
		t.addDaemons()
		isNew := func(id identity) bool {
			_, known := stopped[id]
			return !known
		}
		if !slices.ContainsFunc(slices.Collect(maps.Keys(t.all())), isNew) {
			return
		}
	}
}

func (t *tree) addDaemons() {
	found, ok := t.mark.find()
	if !ok {
		t.mark = mark{} // the search is stuck, so do not wait for it again
	}
	for _, daemon := range found {
		t.daemons[daemon.identity] = daemon
	}
	t.daemons.refresh()
}

func (t *tree) all() members {
	all := maps.Clone(t.daemons)
	maps.Copy(all, t.members)
	return all
}

func (t *tree) anyRunning() bool { return t.members.anyRunning() || t.daemons.anyRunning() }

// signal sends sig to each process once: many programs take a second SIGTERM as an order to skip their cleanup.
func (t *tree) signal(sig syscall.Signal) {
	others := t.all()
	if t.leader != 0 {
		_ = syscall.Kill(-t.leader, sig) // fails only if nobody in the group can be signalled
		maps.DeleteFunc(others, func(_ identity, s status) bool { return s.pid == t.leader || s.group == t.leader })
	}
	others.signal(sig)
}
