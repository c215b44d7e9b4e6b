package nonblock

import (
	"io"
	"io/fs"
	"net"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// A socket is a *net.TCPConn or a *net.UnixConn.
type socket interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

type socketConn struct {
	socket
	stream *stream
}

func (c socketConn) Read(p []byte) (int, error)  { return c.stream.Read(p) }
func (c socketConn) Write(p []byte) (int, error) { return c.stream.Write(p) }

// Conn returns a connection to use in place of conn. It keeps CloseWrite.
func Conn(conn net.Conn) net.Conn {
	s, ok := conn.(socket)
	if !ok {
		return conn
	}
	return socketConn{s, newStream(s, socketCalls)}
}

// Pipe returns a stream on one end of an os.Pipe. Nobody may call that end's Fd, or give it to a process: both make it block.
func Pipe(end *os.File) io.ReadWriter { return newStream(end, pipeCalls) }

// Inherited returns a stream on standard input or output, for the rest of the process's life.
// Mode is os.O_RDONLY or os.O_WRONLY. A terminal or a file is returned as it is.
func Inherited(f *os.File, mode int) io.ReadWriter {
	info, err := f.Stat()
	if err != nil {
		return f
	}
	switch info.Mode().Type() {
	case fs.ModeSocket: // what editors that are written for Node.js give
		if conn, err := net.FileConn(f); err == nil {
			return Conn(conn)
		}
	case fs.ModeNamedPipe:
		// Opening it anew gives it flags that our parent does not share. That fails for another user's pipe.
		if own, err := os.OpenFile(procPath(f), mode|unix.O_NONBLOCK, 0); err == nil {
			return Pipe(own)
		}
	}
	return f
}

func procPath(f *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(f.Fd())) }

// writeOnce is one write to a pipe of ours.
func writeOnce(fd uintptr, p []byte) int {
	n, _ := pipeCalls.write.make(fd, p)
	return n
}
