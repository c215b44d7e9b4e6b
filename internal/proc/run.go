package proc

import (
	"context"
	"io"
	"sync"
	"time"
)

// RunGrace is how long Run lets a program tidy up once it is stopped. Git, for one, removes its lock files.
const RunGrace = time.Second

// Run runs a program until it exits or ctx ends, and leaves none of its
// processes behind. If a writer fails, the program's pipe to it is closed.
func Run(ctx context.Context, spec Spec, input string, stdout, stderr io.Writer) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	p, err := Start(spec)
	if err != nil {
		return err
	}
	var pipes sync.WaitGroup
	pipes.Go(func() {
		_, _ = io.WriteString(p.Stdin, input) // a program that stops reading says why as it exits
		_ = p.Stdin.Close()
	})
	drain := func(to io.Writer, from io.ReadCloser) {
		_, _ = io.Copy(to, from) // a writer knows of its own failure
		_ = from.Close()
	}
	pipes.Go(func() { drain(stdout, p.Stdout) })
	pipes.Go(func() { drain(stderr, p.Stderr) })
	select {
	case <-p.Done():
		err = p.Err()
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	p.Stop(RunGrace)
	pipes.Wait()
	return err
}
