package workspace

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"mcp-agent-proxy/internal/proc"
)

// stopGrace lets a program tidy up when it is stopped; git removes its lock files.
const stopGrace = time.Second

// execute runs a program to its end, or ctx's, and leaves none of its processes behind.
func execute(ctx context.Context, spec proc.Spec, input string, stdout, stderr io.Writer) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	p, err := proc.Start(spec)
	if err != nil {
		return err
	}
	var pipes sync.WaitGroup
	var outErr error
	pipes.Go(func() {
		_, _ = io.WriteString(p.Stdin, input) // a program that stops reading says why as it exits
		_ = p.Stdin.Close()
	})
	pipes.Go(func() {
		_, outErr = io.Copy(stdout, p.Stdout)
		_ = p.Stdout.Close()
	})
	pipes.Go(func() {
		_, _ = io.Copy(stderr, p.Stderr) // only ever shown
		_ = p.Stderr.Close()
	})
	select {
	case <-p.Done():
		err = p.Err()
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	p.Stop(stopGrace)
	pipes.Wait()
	if errors.Is(outErr, errTooLong) {
		return outErr
	}
	return err
}

// How much of a command's output is kept. Verdicts come last.
const (
	outputHead = 8 << 10
	outputTail = 16 << 10
)

// clippedOutput keeps the start and the end of what is written to it.
type clippedOutput struct {
	mu         sync.Mutex
	head, tail []byte
	total      int64
}

func (c *clippedOutput) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.total += int64(len(p))
	n := min(len(p), outputHead-len(c.head))
	c.head = append(c.head, p[:n]...)
	c.tail = append(c.tail, p[n:]...)
	c.tail = c.tail[max(0, len(c.tail)-outputTail):]
	return len(p), nil
}

func (c *clippedOutput) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if lost := c.total - int64(len(c.head)+len(c.tail)); lost > 0 {
		return withNote(string(c.head), "%d bytes left out", lost) + "\n" + string(c.tail)
	}
	return string(c.head) + string(c.tail)
}
