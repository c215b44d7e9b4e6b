package client

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"mcp-agent-proxy/internal/nonblock"
	"mcp-agent-proxy/internal/proc"
	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
)

const (
	// stopGrace is how long a healthy server has to exit, and killGrace one that has failed.
	stopGrace = 2 * time.Second
	killGrace = 400 * time.Millisecond
	// busyGrace is for one with calls in flight. A shutdown has waited for those already, and has little time left.
	busyGrace = time.Second
	// pipeLag is how long the pipes and the exit status may lag behind each other.
	pipeLag = 250 * time.Millisecond
	// checkAfter is the pause in requests after which the process is looked at first. It keeps that cost off a busy server.
	checkAfter = time.Millisecond
	tailLines  = 10
	// widePipe is the room for the output of a server that sends large messages. More gains nothing.
	widePipe = 256 << 10
)

// stdio is the transport to a child process.
type stdio struct {
	end        *endpoint
	process    *proc.Process
	cleanUp    func() // ends what the process has left outside its tree
	stdin      *pipeWriter
	broken     chan struct{} // woken when a pipe fails
	stdoutDone chan struct{}
	stderrDone chan struct{}
	lastCall   atomic.Int64 // when it was sent, in Unix nanoseconds

	mu   sync.Mutex
	tail [][]byte // the last lines of stderr
}

func startStdio(end *endpoint) (*stdio, error) {
	cfg := end.cfg
	spec := proc.Spec{Command: cfg.Server.Command, Args: cfg.Server.Args, Dir: cfg.Server.Cwd, Env: cfg.Environ, EndDaemons: true}
	if cfg.Server.Sandbox {
		var err error
		if spec, err = cfg.Confined(end.life.ctx); err != nil {
			return nil, fmt.Errorf("cannot start in the sandbox: %w", err)
		}
	}
	spec.Env = withSiblings(cfg.Server.Command, spec.Env)
	process, cleanUp, err := startProgram(spec)
	if errors.Is(err, proc.ErrNoDescriptors) { // it names the next step itself
		return nil, fmt.Errorf("cannot start: %w", err)
	}
	if err != nil {
		return nil, &Advice{fmt.Errorf("cannot start: %w", err), adviseStart(cfg, err)}
	}
	cfg.Handler.Started(process.Pid())
	broken := make(chan struct{}, 1)
	t := &stdio{
		end:        end,
		process:    process,
		cleanUp:    cleanUp,
		stdin:      &pipeWriter{pipe: process.Stdin.(*os.File), broken: broken, isBusy: end.calls.hasSeveral},
		broken:     broken,
		stdoutDone: make(chan struct{}),
		stderrDone: make(chan struct{}),
	}
	return t, nil
}

func adviseStart(cfg *Config, err error) string {
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return "install it, or set " + cfg.setting("command") + " to its full path"
	case errors.Is(err, fs.ErrPermission):
		return "make it executable, or name its interpreter as " + cfg.setting("command")
	case errors.Is(err, proc.ErrNoFolder):
		return "create it, or correct " + cfg.setting("cwd")
	}
	return "set " + cfg.setting("command") + " to a program, such as the script's interpreter"
}

// read starts the readers. They end with their pipes, which close closes at the latest.
func (t *stdio) read() {
	go t.readStdout()
	go t.readStderr()
	t.end.life.spawn(t.watch)
}

// watch closes the connection when the process exits or a pipe fails.
func (t *stdio) watch() {
	life := t.end.life
	select {
	case <-life.closed:
		return
	case <-t.process.Done():
	case <-t.broken:
	}
	switch {
	case !wait.For(life.ctx, t.process.Done(), pipeLag):
		life.close(errors.New("closed its standard input or output"))
	case t.process.Err() != nil:
		life.close(fmt.Errorf("%w (%w)", ErrExited, t.process.Err()))
	case t.end.server.Load().Revision == "":
		cause := fmt.Errorf("%w (exit status 0) without a handshake", ErrExited)
		life.close(&Advice{cause, "check that " + t.end.cfg.setting("args") + " make it serve on stdio"})
	default:
		life.close(fmt.Errorf("%w (exit status 0)", ErrExited))
	}
}

func (t *stdio) readStdout() {
	defer wait.Wake(t.broken)
	defer close(t.stdoutDone)
	lines := wire.NewLineReader(nonblock.Pipe(t.process.Stdout))
	widened := false
	for {
		line, err := lines.Next()
		if t.end.inbox.tooLarge(err, nil) {
			continue
		}
		if err != nil {
			return
		}
		if !widened && len(line) > widePipe { // only then, as all of a user's pipes share a quota
			widened = true
			widen(t.process.Stdout)
		}
		t.end.inbox.receive(line, nil)
	}
}

func (t *stdio) readStderr() {
	defer close(t.stderrDone)
	in := bufio.NewReaderSize(t.process.Stderr, maxQuoted)
	continued := false
	for {
		line, more, err := in.ReadLine()
		if err != nil {
			return
		}
		if !continued && len(bytes.TrimSpace(line)) > 0 {
			t.mu.Lock()
			t.tail = append(t.tail[max(0, len(t.tail)-tailLines+1):], bytes.Clone(line))
			t.mu.Unlock()
			t.end.cfg.Log.output("stderr", line)
		}
		continued = more
	}
}

// withStderr adds the last lines of stderr to an error.
func (t *stdio) withStderr(err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.tail) == 0 {
		return err
	}
	var lines []string
	for _, line := range t.tail {
		lines = append(lines, t.end.cfg.Log.Quote(line))
	}
	return fmt.Errorf("%w; its last lines on stderr:\n%s", err, strings.Join(lines, "\n"))
}

func (t *stdio) start(c *call, m wire.Message) {
	// A request that a dying process swallows would have an unknown outcome.
	pause := time.Duration(c.sent.UnixNano() - t.lastCall.Swap(c.sent.UnixNano()))
	if pause >= checkAfter && t.process.IsEnding() {
		t.stdin.shut()
		wait.Wake(t.broken)
	}
	t.stdin.write(m, &c.offset)
}

func (t *stdio) send(_ context.Context, m wire.Message) error {
	t.stdin.write(m, nil)
	return nil
}

func (t *stdio) full() <-chan struct{}  { return t.stdin.full() }
func (t *stdio) listen(context.Context) {}
func (t *stdio) dropIdleConnections()   {}
func (t *stdio) drainsAfter(error) bool { return false }

// hasRead reports whether the server has taken any of its input, and whether this system can tell.
func (t *stdio) hasRead() (read, known bool) {
	written := t.stdin.written()
	unread, known := unreadBytes(t.stdin.pipe)
	return unread < written, known
}

func (t *stdio) close(cause error) (int64, error) {
	t.stdin.shut()
	onPurpose := errors.Is(cause, ErrStopped)
	grace := stopGrace
	if len(t.end.calls.forwarded()) > 0 {
		grace = busyGrace
	}
	if !onPurpose {
		// Our end stays open, so that it can tell which requests the server never read.
		grace = killGrace
		t.process.Stdin = nopCloser{t.stdin.pipe}
		defer t.stdin.pipe.Close()
	}
	t.process.Stop(t.withinDeadline(grace))
	t.cleanUp()
	ended := wait.For(context.Background(), t.stdoutDone, pipeLag)
	wait.For(context.Background(), t.stderrDone, pipeLag)

	read := t.stdin.written()
	if ended { // else something that holds the pipes lives on, and may yet read
		unread, _ := unreadBytes(t.stdin.pipe)
		read -= unread
	}
	if onPurpose {
		return read, cause
	}
	return read, t.withStderr(cause)
}

// withinDeadline cuts a grace period short that would outlast the shutdown.
func (t *stdio) withinDeadline(grace time.Duration) time.Duration {
	if t.end.cfg.StopBy == nil {
		return grace
	}
	deadline := t.end.cfg.StopBy()
	if deadline == nil {
		return grace
	}
	return min(grace, max(time.Until(*deadline), 0))
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }
