package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"time"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/app"
	"mcp-agent-proxy/internal/auth"
	"mcp-agent-proxy/internal/nonblock"
	"mcp-agent-proxy/internal/proc"
	"mcp-agent-proxy/proxy"
)

// A listener is the listening side of serve --http and of ui.
type listener struct {
	addr   string
	noAuth bool
	token  string      // by default, listen loads the state directory's
	tls    *tls.Config // nil for plain HTTP

	socket *net.TCPListener // set by listen
}

func (l *listener) listen(stateDir string) error {
	if _, err := strconv.ParseUint(l.addr, 10, 16); err == nil {
		l.addr = "127.0.0.1:" + l.addr
	}
	addr, err := net.ResolveTCPAddr("tcp", l.addr)
	if err != nil || l.addr == "" {
		return usagef("--http %q is not an address of this machine; give HOST:PORT, such as 127.0.0.1:8080", l.addr)
	}
	if l.noAuth && !addr.IP.IsLoopback() {
		return usagef("--no-auth on %s would let anyone who reaches it use your servers and models; drop it, or listen on a loopback address such as 127.0.0.1:%d", l.addr, addr.Port)
	}
	if !l.noAuth && l.token == "" {
		l.token, err = auth.LoadToken(stateDir)
		if err != nil {
			return err
		}
	}
	l.socket, err = net.ListenTCP("tcp", addr)
	err = proc.ExplainDescriptors(err)
	if err != nil && !errors.Is(err, proc.ErrNoDescriptors) {
		return fmt.Errorf("%w; choose another address with --http", err)
	}
	return err
}

// An explainingListener logs why connections are not accepted when descriptors
// have run out. The HTTP server retries by itself, and logs only the bare error.
type explainingListener struct {
	net.Listener
	log    *zap.Logger
	warned time.Time
}

func (l *explainingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	explained := proc.ExplainDescriptors(err)
	if errors.Is(explained, proc.ErrNoDescriptors) && time.Since(l.warned) > time.Minute {
		l.warned = time.Now()
		l.log.Error("cannot accept connections; they wait", zap.Error(explained))
	}
	return conn, err
}

// origin is where a browser on this machine finds the listener.
func (l *listener) origin() string {
	addr := *l.socket.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	if l.tls != nil {
		return "https://" + addr.String()
	}
	return "http://" + addr.String()
}

// connections returns what the server accepts from.
func (l *listener) connections() net.Listener {
	socket := nonblock.Listener(l.socket)
	if l.tls != nil {
		return tls.NewListener(socket, l.tls)
	}
	return socket
}

func (l *listener) guardOptions() auth.Options {
	addr := l.addr // as typed, since a name in it is one that clients use
	if l.socket.Addr().(*net.TCPAddr).IP.IsLoopback() {
		addr = l.socket.Addr().String()
	}
	return auth.Options{Addr: addr, Token: l.token, NoAuth: l.noAuth}
}

// tokenField tells the log's reader where the token is, never what it is.
func (l *listener) tokenField(stateDir string) zap.Field {
	if l.noAuth {
		return zap.Skip()
	}
	return zap.String("token_file", filepath.Join(stateDir, "token"))
}

// serveUntilDone answers requests until ctx ends, and then closes the App.
func (c *cli) serveUntilDone(ctx context.Context, a *app.App, socket net.Listener, handler http.Handler) error {
	server := proxy.NewHTTPServer(handler, c.log)
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(&explainingListener{Listener: socket, log: c.log}) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	// Connections stay open meanwhile: closing one would cancel its run, which should be left interrupted.
	c.shutdown.start(a)
	socket.Close()
	err := a.Close()
	lastReplies, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	_ = server.Shutdown(lastReplies) // Close ends what is left
	return err
}
