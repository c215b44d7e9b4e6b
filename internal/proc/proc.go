// Package proc starts child processes that cannot outlive this one.
//
// A Process stands for a whole tree: the program and whatever it starts. The
// tree ends on Stop, and also when this process dies, however it dies. On Unix
// that takes process groups, marks for daemons, and one guardian for all trees;
// on Windows, a job object for each. Environ decides what a child may see of
// our environment.
package proc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"sync"
	"time"

	"mcp-agent-proxy/internal/wait"
)

const (
	// pollEvery is how often Stop looks whether a tree has ended.
	pollEvery = 10 * time.Millisecond
	// drainTime is how long output stays readable after Stop. It bounds the wait
	// of a reader whose pipe is held open by a process outside the tree.
	drainTime = 2 * time.Second
)

// ErrNoFolder is the fault of a Spec whose Dir is missing.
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
}

// A Process is a running program and its descendants. Its owner must call
// Stop, even after the program has exited by itself.
type Process struct {
	Stdin          io.WriteCloser
	Stdout, Stderr *os.File

	cmd  *exec.Cmd
	tree *tree
	done chan struct{}
	err  error // set before done is closed
	stop sync.Once
}

// Start starts the program. If there is none, the error wraps exec.ErrNotFound.
func Start(s Spec) (*Process, error) {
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

	// The pipes are ours rather than exec's, whose Wait would close them with
	// the program's last words unread.
	inR, inW, err1 := os.Pipe()
	outR, outW, err2 := os.Pipe()
	errR, errW, err3 := os.Pipe()
	defer closeAll(inR, outW, errW)
	p := &Process{Stdin: inW, Stdout: outR, Stderr: errR, cmd: cmd, done: make(chan struct{})}
	if err = errors.Join(err1, err2, err3); err == nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = inR, outW, errW
		p.tree, err = startTree(cmd, s.EndDaemons)
	}
	if errors.Is(err, fs.ErrNotExist) { // though LookPath has found it
		err = fmt.Errorf("the first line of %s names an interpreter that is missing, or ends in CRLF", path)
	}
	if err != nil {
		closeAll(inW, outR, errR)
		return nil, err
	}
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	return p, nil
}

// Pid is the program's process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Done is closed once the program itself has exited. Its descendants may live
// on until Stop.
func (p *Process) Done() <-chan struct{} { return p.done }

// Err says how the program exited, as exec.Cmd.Wait does. It is nil until Done.
func (p *Process) Err() error {
	if !wait.Ready(p.done) {
		return nil
	}
	return p.err
}

// Stop ends the whole tree: it closes stdin, asks what is left after half of
// grace to terminate, and kills what is left after all of it. It returns once
// the program has exited, and may be called again. Output that was already
// written stays readable for a moment; then Stdout and Stderr are closed.
func (p *Process) Stop(grace time.Duration) {
	p.stop.Do(func() {
		p.tree.survey() // while parents still live to tell who their children are
		closeAll(p.Stdin)
		if grace > 0 {
			wait.For(context.Background(), p.done, grace/2)
			p.tree.terminate()
			for end := time.Now().Add(grace / 2); p.tree.survey() && time.Now().Before(end); {
				time.Sleep(pollEvery)
			}
		}
		p.tree.kill()
		wait.For(context.Background(), p.done, drainTime) // it may be stuck in the kernel, or run as another user
		time.AfterFunc(drainTime, func() { closeAll(p.Stdout, p.Stderr) })
	})
}

func closeAll(pipes ...io.Closer) {
	for _, pipe := range pipes {
		_ = pipe.Close() // a pipe has nothing to flush
	}
}
