package harness

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"mcp-agent-proxy/internal/testenv"
	"mcp-agent-proxy/internal/wait"
)

// A Process is a running program.
type Process struct {
	Stdin  io.WriteCloser
	Stdout io.ReadCloser

	t      testing.TB
	cmd    *exec.Cmd
	log    lockedBuffer
	done   chan struct{}
	worker *Process // drives its runs, in a Scenario on a cluster
}

// Start starts the product with args.
func (s *Setup) Start(args ...string) *Process {
	s.t.Helper()
	var worker *Process
	if s.cluster != nil {
		worker = s.cluster.staff(s, args)
	}
	p := Start(s.t, s.Command(args...))
	p.worker = worker
	return p
}

// Start starts cmd. When the test ends it is asked to stop, and killed if it does not.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, done: make(chan struct{})}
	// Not StdoutPipe, which Wait would close before the last lines are read.
	stdout, w, err := os.Pipe()
	must(t, err)
	defer w.Close()
	p.Stdout, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = stdout, w, &p.log, 5*time.Second
	p.Stdin, err = cmd.StdinPipe()
	must(t, err)
	must(t, cmd.Start())
	go func() {
		defer close(p.done)
		_ = cmd.Wait() // Process.Wait reports the exit code
	}()
	t.Cleanup(p.end)
	return p
}

func (p *Process) end() {
	p.Stdin.Close()
	if p.cmd.Process.Signal(syscall.SIGTERM) != nil {
		_ = p.cmd.Process.Kill() // it has ended already, or this is Windows
	}
	if !wait.For(context.Background(), p.done, 30*time.Second) {
		p.t.Errorf("%s did not exit on SIGTERM", p.cmd)
		p.Kill()
	}
	p.Stdout.Close()
	log := p.Log()
	if strings.Contains(log, "WARNING: DATA RACE") {
		p.t.Error("the race detector found a data race")
	}
	if p.t.Failed() && log != "" {
		p.t.Logf("stderr of %s:\n%s", p.cmd, log[max(0, len(log)-16<<10):])
	}
}

// Pid returns the process's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal sends sig to the process.
func (p *Process) Signal(sig os.Signal) {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(sig))
}

// Kill is kill -9, of the process and of the worker that drives its runs. It returns when they are gone.
func (p *Process) Kill() {
	if p.worker != nil {
		p.worker.Kill()
	}
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.done
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool { return wait.Ready(p.done) }

// Wait waits for the process to end, and returns its exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	if !wait.For(context.Background(), p.done, testenv.Patience) {
		p.t.Fatalf("%s did not exit", p.cmd)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Log returns what the process has written to standard error so far.
func (p *Process) Log() string { return p.log.String() }

// WaitLog waits for the log to match pattern, and returns the match and its groups.
func (p *Process) WaitLog(pattern string) (match []string) {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	testenv.Eventually(p.t, "a log line that matches "+pattern, func() bool {
		p.t.Helper()
		exited := p.Exited()
		if match = re.FindStringSubmatch(p.Log()); match == nil && exited {
			p.t.Fatalf("the process ended with no log line that matches %s", pattern)
		}
		return match != nil
	})
	return match
}

// Output is what a finished command left.
type Output struct {
	Stdout, Stderr string
	Code           int
}

// Finish closes standard input, reads standard output to its end and waits for the process.
func (p *Process) Finish() Output {
	p.t.Helper()
	p.Stdin.Close()
	defer time.AfterFunc(testenv.Patience, func() { p.Stdout.Close() }).Stop()
	stdout, err := io.ReadAll(p.Stdout)
	if err != nil {
		p.t.Fatalf("%s did not finish: %v\n%s", p.cmd, err, stdout)
	}
	code := p.Wait()
	return Output{string(stdout), p.Log(), code}
}

// Run runs one command of the product to its end.
func (s *Setup) Run(args ...string) Output {
	s.t.Helper()
	return s.Start(args...).Finish()
}

// MustRun is Run for a command that must succeed. It returns standard output.
func (s *Setup) MustRun(args ...string) string {
	s.t.Helper()
	out := s.Run(args...)
	if out.Code != 0 {
		s.t.Fatalf("%q exited with %d:\n%s", args, out.Code, out.Stdout)
	}
	return out.Stdout
}

// A Server is the product serving HTTP on loopback.
type Server struct {
	*Process
	Origin string // http://127.0.0.1:PORT
	URL    string // the MCP endpoint
	Token  string // the generated one, if there is one; Connect sends it
}

// HTTP starts serve --http with more args, and waits until it listens.
func (s *Setup) HTTP(args ...string) *Server {
	s.t.Helper()
	p := s.Start(append([]string{"serve", "--http", "127.0.0.1:0"}, args...)...)
	match := p.WaitLog(`listening .*"(http://[^"/]+)/mcp"`)
	token, _ := os.ReadFile(filepath.Join(s.StateDir, "token")) // absent under --no-auth
	return &Server{p, match[1], match[1] + "/mcp", strings.TrimSpace(string(token))}
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
