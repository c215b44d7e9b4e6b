package main

import (
	"context"
	"io"
	"net/http"
	"os"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"golang.org/x/term"
)

func (a *app) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve MCP on standard input and output, or over HTTP (the default command)",
		Example: `  mcp-agent-proxy serve --import ~/.cursor/mcp.json
  mcp-agent-proxy serve --http 127.0.0.1:8080`,
	}
	a.makeServe(cmd)
	return cmd
}

// makeServe gives cmd the flags and the job of serve, which the root command shares.
func (a *app) makeServe(cmd *cobra.Command) {
	var face httpFace
	cmd.Flags().StringVar(&face.addr, "http", "", "serve Streamable HTTP at /mcp, and the status page at /, on `ADDR`, such as 127.0.0.1:8080")
	cmd.Flags().BoolVar(&face.noAuth, "no-auth", false, "ask for no token; allowed only on a loopback address")
	cmd.Annotations = map[string]string{daemon: ""}
	if cmd.Use == "serve" {
		cmd.Args = cobra.NoArgs // the root keeps cobra's own check, which suggests a command
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case cmd.Flags().Changed("http"):
			return a.with(func(sys *system) error { return sys.serveHTTP(cmd.Context(), face) })
		case face.noAuth:
			return usagef("--no-auth applies only with --http")
		}
		return a.with(func(sys *system) error { return sys.serveStdio(cmd.Context()) })
	}
}

func (s *system) serveStdio(ctx context.Context) error {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		s.stderr.printf("Waiting for an MCP client on standard input. Ctrl-C stops; 'mcp-agent-proxy --help' lists the commands.")
	}
	s.startDaemon()
	defer context.AfterFunc(ctx, s.limitExit)()
	return s.proxy.ServeStdio(ctx, endWatcher{os.Stdin, s.limitExit}, os.Stdout)
}

func (s *system) serveHTTP(ctx context.Context, face httpFace) error {
	if err := face.listen(s.cfg.StateDir); err != nil {
		return err
	}
	s.startDaemon()
	mux := http.NewServeMux()
	mux.Handle("/mcp", s.proxy.Guard(face.guardOptions(), s.proxy.Handler()))
	for _, mistake := range []string{"POST /{$}", "/mcp/", "/sse"} {
		mux.HandleFunc(mistake, func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "the MCP endpoint is /mcp, and speaks Streamable HTTP", http.StatusNotFound)
		})
	}
	s.mountPage(mux, face.guardOptions(), s.fleet)
	s.mountMetrics(mux, face.guardOptions())
	s.log.Info("listening", zap.String("url", face.origin()+"/mcp"), face.tokenField(s.cfg.StateDir))
	return face.serve(ctx, mux, s)
}

// An endWatcher calls ended when its reader ends.
type endWatcher struct {
	io.Reader
	ended func()
}

func (w endWatcher) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != nil {
		w.ended()
	}
	return n, err
}
