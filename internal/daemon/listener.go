package daemon

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"mcp-agent-proxy/internal/wait"
)

// renewInterval is how often a listener checks that its socket is still there.
const renewInterval = 2 * time.Second

// Listen creates the socket called name, in place of any that has that name. If that is deleted,
// as with the state directory, the listener makes another. Closing the listener removes it.
func (d Directory) Listen(name string) (net.Listener, error) {
	first, err := d.bind(name)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &listener{dir: d, name: name, stop: stop, socket: first}
	l.renewing.Go(func() {
		for wait.Sleep(ctx, wait.Aligned(renewInterval)) {
			l.renew()
		}
	})
	return l, nil
}

// A listener keeps its process within reach of commands and new windows.
type listener struct {
	dir      Directory
	name     string
	stop     context.CancelFunc
	renewing sync.WaitGroup

	mu     sync.Mutex
	socket *boundSocket
}

func (l *listener) current() *boundSocket {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.socket
}

func (l *listener) renew() {
	old := l.current()
	if old.isInPlace() {
		return
	}
	name := l.name
	if _, err := os.Lstat(l.dir.socket(name)); err == nil {
		// Another daemon has started meanwhile. New windows go to that one, and commands reach both.
		name = fmt.Sprintf("%s-%d", name, os.Getpid())
	}
	next, err := l.dir.bind(name)
	if err != nil {
		return // there will be another try
	}
	l.mu.Lock()
	l.socket = next
	l.mu.Unlock()
	old.listener.Close()
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		socket := l.current()
		conn, err := socket.listener.Accept()
		if err == nil || socket == l.current() {
			return conn, err
		}
	}
}

func (l *listener) Addr() net.Addr { return l.current().listener.Addr() }

func (l *listener) Close() error {
	l.stop()
	l.renewing.Wait()
	socket := l.current()
	if socket.isInPlace() {
		_ = os.Remove(socket.path) // a later process removes what is left
	}
	return socket.listener.Close()
}

// A boundSocket is a socket and the file that leads to it.
type boundSocket struct {
	listener net.Listener
	path     string
	file     fs.FileInfo
}

func (s *boundSocket) isInPlace() bool {
	now, err := os.Lstat(s.path)
	return err == nil && os.SameFile(now, s.file)
}

func (d Directory) bind(name string) (*boundSocket, error) {
	if err := d.create(); err != nil {
		return nil, err
	}
	// It gets its name only once it takes connections, or it could pass for a stale one.
	path := d.socket(name)
	temporary := filepath.Join(d.path, fmt.Sprintf("new-%d", os.Getpid()))
	_ = os.Remove(temporary) // left by a process that had this id
	socket, err := listen(temporary)
	if err != nil {
		return nil, err
	}
	file, err := os.Lstat(temporary)
	if err == nil {
		os.SameFile(file, file) // Windows reads a file's identity on first use, which must be now
		err = os.Rename(temporary, path)
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	return &boundSocket{listener: socket, path: path, file: file}, nil
}
