package cli

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"golang.org/x/term"

	"mcp-agent-proxy/internal/app"
	"mcp-agent-proxy/internal/confine"
	"mcp-agent-proxy/internal/nonblock"
)

func serveCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve MCP on standard input and output, or over HTTP (the default command)",
		Example: `  mcp-agent-proxy serve --import ~/.cursor/mcp.json
  mcp-agent-proxy serve --http 127.0.0.1:8080`,
	}
	c.makeServe(cmd)
	return cmd
}

// makeServe gives cmd the flags and the job of serve, which the root command shares.
func (c *cli) makeServe(cmd *cobra.Command) {
	var l listener
	cmd.Flags().StringVar(&l.addr, "http", "", "serve Streamable HTTP at /mcp, and the status page at /, on `ADDR`, such as 127.0.0.1:8080")
	cmd.Flags().BoolVar(&l.noAuth, "no-auth", false, "ask for no token; allowed only on a loopback address")
	cmd.Flags().StringVar(&c.flags.Only, "only", "", "serve just the `SERVER` of this name, with its own tool names and instructions")
	shared := cmd.Flags().Bool("shared", false, "serve through one background process for all windows, which starts servers at their first use")
	cmd.MarkFlagsMutuallyExclusive("shared", "http")
	cmd.Annotations = map[string]string{serviceAnnotation: ""}
	if cmd.Use == "serve" {
		cmd.Args = cobra.NoArgs // the root keeps cobra's own check, which suggests a command
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case cmd.Flags().Changed("http"):
			return c.withApp(func(a *app.App) error { return serveHTTP(cmd.Context(), c, a, l) })
		case l.noAuth:
			return usagef("--no-auth applies only with --http")
		case confine.InsideExternal(os.Environ()):
			return serveNothing(cmd.Context())
		case *shared:
			return c.serveShared(cmd.Context())
		}
		return c.withApp(func(a *app.App) error { return serveStdio(cmd.Context(), c, a) })
	}
}

func serveStdio(ctx context.Context, c *cli, a *app.App) error {
	c.greetTerminal()
	ctx = a.AnswerCommands(ctx, "stdio", "")
	a.Fleet.AwaitClient()
	a.StartService()
	stopping := func() {
		c.shutdown.start(a)
		// Calls in flight may take most of that time, before any server is asked to stop.
		a.Fleet.StopBy(time.Now().Add(shutdownTimeout - 500*time.Millisecond))
	}
	defer context.AfterFunc(ctx, stopping)()
	defer stopping() // serving also ends when a write to the client fails
	in, out := clientStreams()
	return a.Proxy.ServeStdio(ctx, endWatcher{reader: in, ended: stopping}, out)
}

// clientStreams returns standard input and output, for the messages of an MCP client.
func clientStreams() (io.Reader, io.Writer) {
	return nonblock.Inherited(os.Stdin, os.O_RDONLY), nonblock.Inherited(os.Stdout, os.O_WRONLY)
}

func (c *cli) greetTerminal() {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		c.stderr.printf("Waiting for an MCP client on standard input. Ctrl-C stops; 'mcp-agent-proxy --help' lists the commands.")
	}
}

func serveHTTP(ctx context.Context, c *cli, a *app.App, l listener) (err error) {
	l.tls, err = a.PrepareHTTP()
	if err != nil {
		return err
	}
	if err := l.listen(a.Config.StateDir); err != nil {
		return err
	}
	a.StartService()
	ctx = a.AnswerCommands(ctx, "http", l.origin()+"/mcp")
	c.log.Info("listening", zap.String("url", l.origin()+"/mcp"), l.tokenField(a.Config.StateDir))
	return c.serveUntilDone(ctx, a, l.connections(), a.Routes(l.guardOptions()))
}

// An endWatcher calls ended when its reader ends.
type endWatcher struct {
	reader io.Reader
	ended  func()
}

func (w endWatcher) Read(p []byte) (int, error) {
	n, err := w.reader.Read(p)
	if err != nil {
		w.ended()
	}
	return n, err
}
