package workflow

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
)

// sandboxFlag makes this binary a sandbox.
const sandboxFlag = "--workflow-sandbox"

// A process is the host's end of a sandbox.
type process struct {
	cmd    *exec.Cmd
	limits Limits
	in     io.Writer
	out    *os.File
	lines  *bufio.Scanner
	stderr headBuffer

	// alive ends with the context of startProcess, or when the process does.
	alive  context.Context
	exited chan struct{}
}

// startProcess starts a sandbox. It is killed when ctx ends, and exits by
// itself when this process dies, since its input then closes.
func startProcess(ctx context.Context, limits Limits) (*process, error) {
	self, err := os.Executable()
	if runtime.GOOS == "linux" {
		self, err = "/proc/self/exe", nil // still this program after an upgrade
	}
	if err != nil {
		return nil, err
	}
	p := &process{cmd: exec.CommandContext(ctx, self, sandboxFlag), limits: limits, exited: make(chan struct{})}
	p.cmd.Args[0] = os.Args[0]
	p.cmd.Env = []string{}
	p.cmd.Stderr = &p.stderr

	// Not StdoutPipe: Wait would close it before the last lines are read.
	out, childOut, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childOut.Close()
	p.out = out
	p.cmd.Stdout = childOut
	p.in, err = p.cmd.StdinPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, out.Close())
	}
	p.lines = bufio.NewScanner(out)
	p.lines.Buffer(nil, maxMessage+1)

	alive, died := context.WithCancel(ctx)
	p.alive = alive
	go func() {
		_ = p.cmd.Wait() // exitError reads ProcessState
		close(p.exited)
		died()
	}()
	return p, nil
}

func (p *process) send(v any) error {
	line, err := encodeLine(v)
	if err != nil {
		return fmt.Errorf("pass data to the script: %w", err)
	}
	if _, err := p.in.Write(line); err != nil {
		return p.exitError()
	}
	return nil
}

func (p *process) receive() (request, error) {
	var r request
	if !p.lines.Scan() {
		if err := p.lines.Err(); err != nil {
			return r, fmt.Errorf("read from the script: %w", err)
		}
		return r, p.exitError()
	}
	if err := json.Unmarshal(p.lines.Bytes(), &r); err != nil {
		if !p.lines.Scan() {
			return r, p.exitError() // it died in the middle of a line
		}
		return r, fmt.Errorf("read from the script: %w", err)
	}
	return r, nil
}

// exitError waits for a process that is exiting, and says why it did.
func (p *process) exitError() error {
	<-p.exited
	if code := breach(p.cmd.ProcessState.ExitCode()); code == memoryBreach || code == cpuBreach {
		return p.limits.explain(code)
	}
	stderr := p.stderr.String()
	if b, ok := breachIn(stderr); ok {
		return p.limits.explain(b)
	}
	reason, _, _ := strings.Cut(stderr, "\n")
	return errors.New(strings.TrimSpace(fmt.Sprintf("the script's process ended unexpectedly (%v) %s", p.cmd.ProcessState, reason)))
}

func (p *process) stop() {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	<-p.exited
	_ = p.out.Close()
}

// A headBuffer keeps the start of what is written to it.
type headBuffer struct{ kept bytes.Buffer }

func (b *headBuffer) Write(p []byte) (int, error) {
	b.kept.Write(p[:min(len(p), maxCause-b.kept.Len())])
	return len(p), nil
}

func (b *headBuffer) String() string { return b.kept.String() }
