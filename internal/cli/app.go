package cli

import (
	"cmp"
	"os"
	"os/signal"
	"syscall"

	"mcp-agent-proxy/internal/app"
)

// withApp calls do with an App whose servers are not started, and closes it afterwards.
func (c *cli) withApp(do func(*app.App) error) error {
	a, err := openApp(c.appOptions())
	if err != nil {
		return err
	}
	surviveBrokenPipes()
	deferSuspend(a)
	err = do(a)
	closeErr := a.Close()
	c.shutdown.cancel()
	return cmp.Or(err, closeErr)
}

func openApp(options app.Options) (*app.App, error) {
	paceCollector()
	return app.Open(options)
}

func (c *cli) appOptions() app.Options {
	return app.Options{
		Flags:       c.flags,
		Environ:     c.environ,
		Version:     c.version,
		Log:         c.log,
		SetRedactor: c.stderr.setRedactor,
	}
}

// surviveBrokenPipes makes a reader that goes away fail a write, not kill the process before it has cleaned up.
func surviveBrokenPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }
