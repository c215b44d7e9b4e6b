// Package proc starts child processes that cannot outlive this one.
//
// A Process stands for a whole tree: the program and whatever it starts. The
// tree ends when the program exits, on Stop, and when this process dies, however
// it dies. On Windows a tree is a job object. On Unix it is a process group, the
// descendants that periodic scans find, and on Linux the daemons that carry its
// mark; one guardian process ends them all after our death.
//
// No process gets a signal unless it is proven to be ours. A pid alone is no
// proof, since the system reuses it. The proof is a handle, a child that we have
// not reaped, or a pid together with its start time.
//
// Environ decides what a child may see of our environment.
package proc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"mcp-agent-proxy/internal/wait"
)

const (
	// pollInterval is the longest pause between two checks of a stopping tree.
	pollInterval = 10 * time.Millisecond
	// exitGrace is how long a program's descendants get to terminate after it has exited by itself.
	exitGrace = time.Second
	// drainTime is how long output stays readable after Stop. It bounds the wait
	// of a reader whose pipe is held open by a process outside the tree.
	drainTime = 2 * time.Second
)

// ErrNoFolder is the error for a Spec whose Dir is missing.
var ErrNoFolder = errors.New("does not exist")

// A Spec says what to start.
type Spec struct {
	Command string // a name on Env's PATH, or a path, which may be relative to Dir
	Args    []string
	Dir     string
	Env     []string // the child's whole environment; nil is an empty one
	// EndDaemons extends the tree, on Linux, to the daemons that it starts. That adds
	// a variable to Env, and a search of all processes to Stop. Windows needs neither.
	EndDaemons bool
	// Files become the program's descriptors from 3 on, except on Windows. Start closes them.
	Files []*os.File
}

// A Process is a running program and its descendants. Its owner must call
// Stop, even after the program has exited by itself.
type Process struct {
	Stdin          io.WriteCloser
	Stdout, Stderr *os.File

	cmd    *exec.Cmd
	tree   *tree
	kill   killCheck
	exited chan struct{}
	reaped chan struct{} // closed after exited, once the tree has ended
	err    error         // set before reaped is closed

	grace    atomic.Int64 // the time.Duration between the tree's SIGTERM and its SIGKILL
	endOnce  sync.Once
	stopOnce sync.Once
}

// Start starts the program. If there is none, the error wraps exec.ErrNotFound.
// If descriptors have run out, it wraps ErrNoDescriptors.
func Start(s Spec) (*Process, error) {
	for _, file := range s.Files {
		defer file.Close()
	}
	if s.Dir != "" {
		// Left to exec, a missing folder is reported as a missing program.
		if info, err := os.Stat(s.Dir); err != nil || !info.IsDir() {
			return nil, fmt.Errorf("working folder %s %w", s.Dir, ErrNoFolder)
		}
	}
	path, err := LookPath(s.Command, s.Dir, s.Env)
	if err != nil {
		return nil, err
	}
	cmd, err := command(path, s.Args)
	if err != nil {
		return nil, err
	}
	cmd.Dir, cmd.Env = s.Dir, append([]string{}, s.Env...)
	cmd.ExtraFiles = s.Files

	// The pipes are ours rather than exec's, whose Wait would close them with
	// the program's last output unread.
	inR, inW, inErr := os.Pipe()
	outR, outW, outErr := os.Pipe()
	errR, errW, errErr := os.Pipe()
	defer closeAll(inR, outW, errW)
	p := &Process{Stdin: inW, Stdout: outR, Stderr: errR, cmd: cmd, exited: make(chan struct{}), reaped: make(chan struct{})}
	err = cmp.Or(inErr, outErr, errErr)
	if err == nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = inR, outW, errW
		p.tree, err = startTree(cmd, s.EndDaemons)
	}
	if errors.Is(err, fs.ErrNotExist) { // though LookPath has found it
		err = fmt.Errorf("the first line of %s names an interpreter that is missing, or ends in CRLF", path)
	}
	if err != nil {
		closeAll(inW, outR, errR)
		return nil, ExplainDescriptors(err)
	}
	p.grace.Store(int64(exitGrace))
	go p.reap()
	return p, nil
}

// reap waits for the program to exit, and ends the rest of its tree before giving up its pid.
func (p *Process) reap() {
	p.err = p.tree.wait(p.cmd, func() {
		close(p.exited)
		p.kill.close()
		p.endTree()
	})
	close(p.reaped)
}

// endTree returns once the tree has ended, whichever caller came first.
func (p *Process) endTree() {
	p.endOnce.Do(func() { p.tree.end(time.Duration(p.grace.Load())) })
}

// Pid is the program's process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Done is closed once the program itself has exited.
func (p *Process) Done() <-chan struct{} { return p.exited }

// IsEnding reports whether the program has exited or, on Linux, has been sent SIGKILL.
// Until such a program is next scheduled, a read that it is blocked in can still take its input.
func (p *Process) IsEnding() bool { return p.kill.isKilled(p.Pid()) || wait.Ready(p.exited) }

// Err says how the program exited, as exec.Cmd.Wait does. It is nil until Done.
// After that it waits for the rest of the tree to end, which takes about a
// second if a descendant ignores SIGTERM.
func (p *Process) Err() error {
	if !wait.Ready(p.exited) {
		return nil
	}
	<-p.reaped
	return p.err
}

// Stop ends the whole tree: it closes stdin, asks what is left after half of
// grace to terminate, and kills what is left after all of it. It returns once
// the program has exited, and may be called again. Output that was already
// written stays readable for a moment; then Stdout and Stderr are closed.
func (p *Process) Stop(grace time.Duration) {
	p.stopOnce.Do(func() {
		p.grace.Store(int64(grace / 2))
		p.tree.scan() // while parents still live to tell who their children are
		closeAll(p.Stdin)
		wait.For(context.Background(), p.exited, grace/2)
		p.endTree()
		wait.For(context.Background(), p.reaped, drainTime) // it may be stuck in the kernel, or run as another user
		time.AfterFunc(drainTime, func() { closeAll(p.Stdout, p.Stderr) })
	})
}

func closeAll(pipes ...io.Closer) {
	for _, pipe := range pipes {
		_ = pipe.Close() // a pipe has nothing to flush
	}
}
