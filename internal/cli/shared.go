package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/daemon"
)

// serveShared relays standard input and output to the daemon. If there can be none, this process serves by itself.
func (c *cli) serveShared(ctx context.Context) error {
	c.greetTerminal()
	surviveBrokenPipes()
	var alone sync.WaitGroup
	defer alone.Wait()
	relay := daemon.Relay{Log: c.stderr, Connect: func(ctx context.Context) (daemon.Conn, error) {
		conn, err := connectDaemon(ctx, c)
		if err == nil || ctx.Err() != nil {
			return conn, err
		}
		c.log.Warn("cannot use the background process, so this one serves its window by itself", zap.Error(err))
		return serveAlone(ctx, c, &alone)
	}}
	in, out := clientStreams()
	return relay.Run(ctx, in, out)
}

func connectDaemon(ctx context.Context, c *cli) (daemon.Conn, error) {
	flags, err := c.flags.Absolute(c.environ)
	if err != nil {
		return nil, err
	}
	for _, path := range append([]string{flags.Config}, flags.Imports...) {
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return nil, errors.New(path + " is no ordinary file, so no other process can read it")
		}
	}
	places, err := config.Locate(flags, c.environ)
	if err != nil {
		return nil, err
	}
	return daemon.Connect(ctx, places, daemon.Window{Flags: flags, Environ: c.environ, LogLevel: c.logLevel})
}

// serveAlone returns a connection to an App in this process. The App closes when that or ctx ends, which running waits for.
func serveAlone(ctx context.Context, c *cli, running *sync.WaitGroup) (daemon.Conn, error) {
	options := c.appOptions()
	options.ForWindow = true
	a, err := openApp(options)
	if err != nil {
		return nil, err
	}
	a.Fleet.AwaitClient()
	a.StartService()
	serving := a.AnswerCommands(ctx, "stdio", "")

	in, requests := io.Pipe()
	replies, out := io.Pipe()
	stopLimiting := context.AfterFunc(ctx, func() { c.shutdown.start(a) })
	running.Go(func() {
		defer stopLimiting()
		_ = a.Proxy.ServeStdio(serving, in, out) // an error means that the relay has gone
		in.Close()
		out.Close()
		if err := a.Close(); err != nil {
			c.log.Warn("the shutdown was not clean", zap.Error(err))
		}
	})
	return pipeConn{replies, requests}, nil
}

// A pipeConn is a daemon.Conn within this process.
type pipeConn struct {
	replies  *io.PipeReader
	requests *io.PipeWriter
}

func (c pipeConn) Read(p []byte) (int, error)  { return c.replies.Read(p) }
func (c pipeConn) Write(p []byte) (int, error) { return c.requests.Write(p) }
func (c pipeConn) CloseWrite() error           { return c.requests.Close() }
func (c pipeConn) Close() error                { return errors.Join(c.requests.Close(), c.replies.Close()) }
