// Package daemon is the background process that serves all of a user's editor
// windows, the relay through which a window reaches it, and the socket by which
// commands reach any running proxy.
//
//	editor ─ stdio ─▶ Relay ─ socket ─▶ Server ─▶ Host (package app)
//	status, restart, stop ─ Ask ──────────┘
//
// Every serving process has one socket in its state directory (Directory), which
// only its user can reach. A connection opens with one line of JSON each way: a
// Request and its Reply. For a Window, MCP's stdio transport follows, and the
// daemon adds its log for that window as lines that start with '#'.
//
// A relay may outlive the binary that it was started from, and then meets a newer
// daemon. So members may be added to Request and Reply, but not renamed.
package daemon

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/nonblock"
	"mcp-agent-proxy/upstream"
)

// logPrefix starts a line of the daemon's log. No JSON does.
const logPrefix = '#'

// maxGreeting bounds a Request or a Reply.
const maxGreeting = 16 << 20

// A Request opens a connection. With no member set, it asks for the Status.
type Request struct {
	// Window asks a daemon to serve an editor on this connection.
	Window *Window `json:"window,omitempty"`
	// Restart names a server to restart. The Reply comes once it has started, or failed to.
	Restart string `json:"restart,omitempty"`
	// Stop asks the process to shut down. After the Reply, the connection stays open until it has.
	Stop bool `json:"stop,omitempty"`
}

// A Window is all that a daemon knows of the process that an editor has started.
type Window struct {
	Flags    config.Flags `json:"flags"` // with absolute paths
	Environ  []string     `json:"environ"`
	LogLevel string       `json:"log_level,omitempty"`
}

// A Reply answers a Request.
type Reply struct {
	Error  string `json:"error,omitempty"`
	Status Status `json:"status,omitzero"`
}

// Status describes one running proxy.
type Status struct {
	Process  Process           `json:"process"`
	Servers  []upstream.Status `json:"servers"`
	Sessions []Session         `json:"sessions"`
}

// A Process is one running proxy.
type Process struct {
	PID     int     `json:"pid"`
	Kind    string  `json:"kind"` // daemon, stdio, http or worker
	Version string  `json:"version"`
	URL     string  `json:"url,omitempty"`
	SignIn  *SignIn `json:"sign_in,omitempty"`
}

// SignIn is the provider at which a proxy's users sign in.
type SignIn struct {
	Issuer  string `json:"issuer"`
	Problem string `json:"problem,omitempty"` // why its keys cannot be fetched
}

// A Session is one client of a proxy. That of a closed window lasts as long as its runs.
type Session struct {
	PID       int    `json:"pid"` // of the proxy
	Workspace string `json:"workspace,omitempty"`
	Client    string `json:"client,omitempty"` // the editor that --client names
	Only      string `json:"only,omitempty"`   // the server that --only names
	Token     string `json:"token,omitempty"`  // a named token's name, or a signed-in user's
	// Problem says why its config, or the latest edit of that, is not in force.
	Problem string `json:"problem,omitempty"`
}

// A Conn is a connection to a running proxy.
type Conn interface {
	io.ReadWriteCloser
	// CloseWrite is the end of the editor's input.
	CloseWrite() error
}

// A socketConn reads on from where the greeting ended.
type socketConn struct {
	socket net.Conn
	in     *bufio.Reader
}

func newSocketConn(socket net.Conn) *socketConn {
	socket = nonblock.Conn(socket)
	return &socketConn{socket: socket, in: bufio.NewReader(socket)}
}

func (c *socketConn) Read(p []byte) (int, error)  { return c.in.Read(p) }
func (c *socketConn) Write(p []byte) (int, error) { return c.socket.Write(p) }
func (c *socketConn) Close() error                { return c.socket.Close() }

func (c *socketConn) CloseWrite() error {
	return c.socket.(interface{ CloseWrite() error }).CloseWrite() // Unix sockets and message pipes have it
}

func (c *socketConn) send(greeting any) error { return json.NewEncoder(c.socket).Encode(greeting) }

// receive reads one greeting. If ctx ends first, it closes the connection.
func (c *socketConn) receive(ctx context.Context, greeting any) error {
	stop := context.AfterFunc(ctx, func() { c.Close() })
	line, err := readLine(c.in)
	if !stop() {
		return context.Cause(ctx)
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(line, greeting)
}

func readLine(in *bufio.Reader) (line []byte, err error) {
	for len(line) <= maxGreeting {
		piece, err := in.ReadSlice('\n')
		line = append(line, piece...)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
	return nil, fmt.Errorf("the greeting is longer than %d MiB", maxGreeting>>20)
}

// A refusal is the Error of a Reply.
type refusal string

func (r refusal) Error() string { return string(r) }

// open connects to a socket and exchanges the greetings.
func open(ctx context.Context, socket string, req Request) (*socketConn, Status, error) {
	raw, err := dial(ctx, socket)
	if err != nil {
		return nil, Status{}, err
	}
	conn := newSocketConn(raw)
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var reply Reply
	err = conn.send(req)
	if err == nil {
		err = conn.receive(ctx, &reply)
	}
	if err == nil && reply.Error != "" {
		err = refusal(reply.Error)
	}
	if err != nil {
		conn.Close()
		return nil, Status{}, err
	}
	return conn, reply.Status, nil
}
