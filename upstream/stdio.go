package upstream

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
	"runtime"
	"strings"
	"sync"
	"time"

	"mcp-agent-proxy/internal/proc"
	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
)

const (
	// stopGrace is how long a healthy server has to exit, and killGrace one that has failed.
	stopGrace = 2 * time.Second
	killGrace = 400 * time.Millisecond
	// lastOutput is how long the pipes and the exit status may lag behind each other.
	lastOutput = 250 * time.Millisecond
	// checkAfter is the pause in requests after which the process is looked at first. It keeps that cost off a busy server.
	checkAfter = time.Millisecond
	tailLines  = 10
	// widePipe is the room for the output of a server that sends large messages. More gains nothing.
	widePipe = 256 << 10
)

// stdio is the transport to a child process. It has no writing goroutine while
// the pipe has room: a request goes out from its caller's.
type stdio struct {
	c          *conn
	process    *proc.Process
	stdin      *os.File
	broken     chan struct{} // woken when a pipe fails
	stdoutDone chan struct{}
	stderrDone chan struct{}

	mu           sync.Mutex
	queue, spare []byte
	taken        int64 // bytes that have left the queue
	unwritten    int64 // of those, the ones that a failed write left over
	lastSent     time.Time
	writing      bool
	shut         bool

	tailMu sync.Mutex
	tail   [][]byte // the last lines of stderr
}

func startStdio(c *conn) (*stdio, error) {
	s := c.s
	spec := s.settings()
	process, err := proc.Start(proc.Spec{Command: spec.Command, Args: spec.Args, Dir: spec.Cwd, Env: s.environ, EndDaemons: true})
	if err != nil {
		next := "set %s.command to a program, such as the script's interpreter"
		switch {
		case errors.Is(err, exec.ErrNotFound):
			next = "install it, or set %s.command to its full path"
		case errors.Is(err, fs.ErrPermission):
			next = "make it executable, or name its interpreter as %s.command"
		case errors.Is(err, proc.ErrNoFolder):
			next = "create it, or correct %s.cwd"
		}
		return nil, s.advise(fmt.Errorf("cannot start: %w", err), next)
	}
	return &stdio{
		c: c, process: process, stdin: process.Stdin.(*os.File),
		broken: make(chan struct{}, 1), stdoutDone: make(chan struct{}), stderrDone: make(chan struct{}),
	}, nil
}

// run starts to read. The readers end with their pipes, which Stop closes at the latest.
func (t *stdio) run() {
	go t.readStdout()
	go t.readStderr()
	t.c.spawn(t.watch)
}

func (t *stdio) watch() {
	select {
	case <-t.c.closed:
		return
	case <-t.process.Done():
	case <-t.broken:
	}
	if !wait.For(t.c.ctx, t.process.Done(), lastOutput) {
		t.c.lose(errors.New("closed its standard input or output"))
	} else if err := t.process.Err(); err != nil {
		t.c.lose(fmt.Errorf("exited (%w)", err))
	} else if t.c.agreed.Load().revision == "" {
		t.c.lose(t.c.s.advise(errors.New("exited (exit status 0) without a handshake"), "check that %s.args make it serve on stdio"))
	} else {
		t.c.lose(errors.New("exited (exit status 0)"))
	}
}

func (t *stdio) readStdout() {
	defer wait.Wake(t.broken)
	defer close(t.stdoutDone)
	for lines, wide := wire.NewLineReader(t.process.Stdout), false; ; {
		if line, err := lines.Next(); err == nil {
			if !wide && len(line) > widePipe { // only then, as all of a user's pipes share a quota
				wide = true
				widen(t.process.Stdout)
			}
			t.c.receive(line, nil)
		} else if !t.c.receiveTooLarge(err, nil) {
			return
		}
	}
}

func (t *stdio) readStderr() {
	defer close(t.stderrDone)
	in := bufio.NewReaderSize(t.process.Stderr, maxQuoted)
	for continued := false; ; {
		line, more, err := in.ReadLine()
		if err != nil {
			return
		}
		if !continued && len(bytes.TrimSpace(line)) > 0 {
			t.tailMu.Lock()
			t.tail = append(t.tail[max(0, len(t.tail)-tailLines+1):], bytes.Clone(line))
			t.tailMu.Unlock()
			t.c.s.noise("stderr", line)
		}
		continued = more
	}
}

func (t *stdio) withLastWords(err error) error {
	t.tailMu.Lock()
	defer t.tailMu.Unlock()
	if len(t.tail) == 0 {
		return err
	}
	var lines []string
	for _, line := range t.tail {
		lines = append(lines, t.c.s.quote(line))
	}
	return fmt.Errorf("%w; its last lines on stderr:\n%s", err, strings.Join(lines, "\n"))
}

var errBacklog = fmt.Errorf("is not reading its input, of which %d MiB are waiting", wire.MaxMessage>>20)

func (t *stdio) start(k *call, m wire.Message) {
	if err := t.send(k, m); err != nil {
		t.c.settle(k.id, nil, undelivered(err).forGood())
	}
}

func (t *stdio) tell(_ context.Context, m wire.Message) error { return t.send(nil, m) }

// send never blocks. What it drops because the pipe has failed is settled when the conn ends.
func (t *stdio) send(k *call, m wire.Message) error {
	t.mu.Lock()
	if k != nil {
		// A request that a dying process swallows would have an unknown outcome.
		if !k.crowded && k.sent.Sub(t.lastSent) >= checkAfter && (wait.Ready(t.process.Done()) || isBeingKilled(t.process.Pid())) {
			t.shut = true
			wait.Wake(t.broken)
		}
		t.lastSent = k.sent
	}
	if t.shut {
		t.mu.Unlock()
		return nil
	}
	if len(t.queue) > wire.MaxMessage {
		t.mu.Unlock()
		return errBacklog
	}
	t.queue = append(m.Append(t.queue), '\n')
	if k != nil {
		k.offset.Store(t.taken + int64(len(t.queue)) - 1) // a server could act without the line end
	}
	if t.writing {
		t.mu.Unlock()
		return nil
	}
	if k != nil && k.crowded {
		// Requests that are ready to run can join this write, which spares both processes a wake-up each.
		t.writing = true
		t.mu.Unlock()
		runtime.Gosched()
		t.mu.Lock()
	}
	batch := t.next(nil)
	t.mu.Unlock()

	n := writeNow(t.stdin, batch)
	if n == len(batch) {
		t.mu.Lock()
		batch, n = t.next(batch), 0
		t.mu.Unlock()
	}
	if batch != nil {
		go t.writeOn(batch, n)
	}
	return nil
}

// next trades a written buffer for all that is queued, or for nil. The caller holds mu.
func (t *stdio) next(written []byte) (batch []byte) {
	if written != nil && cap(written) <= 2<<20 {
		t.spare = written[:0]
	}
	if t.writing = len(t.queue) > 0 && !t.shut; t.writing {
		batch, t.queue, t.spare = t.queue, t.spare, nil
		t.taken += int64(len(batch))
	}
	return batch
}

// writeOn writes until the queue is empty, or the pipe fails or is closed.
func (t *stdio) writeOn(batch []byte, from int) {
	for ; batch != nil; from = 0 {
		n, err := t.stdin.Write(batch[from:])
		t.mu.Lock()
		if err != nil {
			t.shut, t.unwritten = true, int64(len(batch)-from-n)
			wait.Wake(t.broken)
		}
		batch = t.next(batch)
		t.mu.Unlock()
	}
}

// hasRead reports whether the server has taken any of its input, and whether this system can tell.
func (t *stdio) hasRead() (read, known bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	unread, known := unreadBytes(t.stdin)
	return unread < t.taken, known
}

func (t *stdio) close(gently bool) (read int64) {
	t.mu.Lock()
	t.shut = true
	t.mu.Unlock()
	grace := stopGrace
	if !gently {
		// Our end stays open, so that it can tell which requests the server never read.
		t.process.Stdin, grace = nopCloser{t.stdin}, killGrace
		defer t.stdin.Close()
	}
	t.process.Stop(grace)
	ended := wait.For(context.Background(), t.stdoutDone, lastOutput)
	wait.For(context.Background(), t.stderrDone, lastOutput)

	t.mu.Lock()
	defer t.mu.Unlock()
	read = t.taken - t.unwritten
	if unread, _ := unreadBytes(t.stdin); ended { // else something that holds the pipes lives on, and may yet read
		read -= unread
	}
	return read
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }
