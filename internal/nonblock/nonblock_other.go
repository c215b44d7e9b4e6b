//go:build !linux

package nonblock

import (
	"io"
	"net"
	"os"
)

// Conn returns conn.
func Conn(conn net.Conn) net.Conn { return conn }

// Pipe returns end.
func Pipe(end *os.File) io.ReadWriter { return end }

// Inherited returns f.
func Inherited(f *os.File, _ int) io.ReadWriter { return f }
