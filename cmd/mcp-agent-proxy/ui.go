package main

import (
	"context"
	"crypto/rand"
	"net/http"
	"sync/atomic"

	"github.com/spf13/cobra"
)

func (a *app) uiCommand() *cobra.Command {
	var face httpFace
	var noBrowser bool
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Open the status page for the proxies that your editors have started",
		Long: `Open the status page for the proxies that your editors have started.

It shows the servers and runs of every proxy that shares the state directory,
and starts no server itself. Its link is good until it stops.`,
		Example: `  mcp-agent-proxy ui
  mcp-agent-proxy ui --http 127.0.0.1:8081 --no-browser`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.with(func(sys *system) error { return sys.ui(cmd.Context(), face, !noBrowser) })
		},
	}
	cmd.Flags().StringVar(&face.addr, "http", "127.0.0.1:0", "serve the page on `ADDR`; port 0 is any free one")
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the link")
	a.addJSONFlag(cmd)
	return cmd
}

func (s *system) ui(ctx context.Context, face httpFace, browser bool) (err error) {
	// Links end up in scrollback and in history, so this one does not carry the token that opens /mcp.
	face.token = rand.Text()
	if err := face.listen(s.cfg.StateDir); err != nil {
		return err
	}
	s.followConfig(s.proxy.Apply) // so that a named token stops working when it is removed
	mux := http.NewServeMux()
	s.mountPage(mux, face.guardOptions(), nil)
	link := "/#token=" + face.token
	if s.json {
		err = printJSON(struct {
			URL string `json:"url"`
		}{face.origin() + link})
	} else {
		s.stderr.printf("Serving the status page. Ctrl-C stops.")
		err = printText(face.origin() + link)
	}
	if err != nil {
		return err
	}
	if browser {
		openBrowser(face.origin() + redirectOnce(mux, link))
	}
	return face.serve(ctx, mux, s)
}

// redirectOnce returns a path that leads to target one time. Other users of the
// machine can read a browser's command line, which must not hold a lasting secret.
func redirectOnce(mux *http.ServeMux, target string) string {
	path := "/open/" + rand.Text()
	var used atomic.Bool
	mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
		if used.Swap(true) {
			http.Redirect(w, r, "/", http.StatusSeeOther)
			return
		}
		http.Redirect(w, r, target, http.StatusSeeOther)
	})
	return path
}
