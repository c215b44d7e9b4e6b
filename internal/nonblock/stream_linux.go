package nonblock

import (
	"io"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A call is a system call that moves bytes.
type call struct{ number, flags uintptr }

type calls struct{ read, write call }

var (
	pipeCalls   = calls{call{number: unix.SYS_READ}, call{number: unix.SYS_WRITE}}
	socketCalls = calls{call{unix.SYS_RECVFROM, unix.MSG_DONTWAIT}, call{unix.SYS_SENDTO, unix.MSG_DONTWAIT}}
)

// make returns how many bytes of p were moved.
func (c call) make(fd uintptr, p []byte) (int, syscall.Errno) {
	for {
		n, _, errno := unix.RawSyscall6(c.number, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), c.flags, 0, 0)
		if errno == 0 {
			return int(n), 0
		}
		if errno != unix.EINTR {
			return 0, errno
		}
	}
}

// A stream is safe for concurrent use, and keeps the bytes of one Write together.
type stream struct{ reading, writing direction }

func newStream(conn syscall.Conn, c calls) *stream {
	raw, _ := conn.SyscallConn() // fails only for a nil file or connection
	s := &stream{
		reading: direction{name: "read", call: c.read, await: raw.Read},
		writing: direction{name: "write", call: c.write, await: raw.Write},
	}
	s.reading.try = s.reading.tryCall
	s.writing.try = s.writing.tryCall
	return s
}

func (s *stream) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	s.reading.mu.Lock()
	defer s.reading.mu.Unlock()
	n, err := s.reading.move(p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (s *stream) Write(p []byte) (written int, err error) {
	s.writing.mu.Lock()
	defer s.writing.mu.Unlock()
	for written < len(p) && err == nil {
		var n int
		n, err = s.writing.move(p[written:])
		written += n
	}
	return written, err
}

// A direction is the reading or the writing half of a stream. It holds what a closure would, so that a call allocates nothing.
type direction struct {
	name  string
	call  call
	await func(try func(fd uintptr) bool) error // repeats try whenever the descriptor is ready, until it returns true
	try   func(fd uintptr) bool                 // tryCall, bound once

	mu     sync.Mutex
	buffer []byte
	moved  int
	errno  syscall.Errno
}

// move waits until some of p has been moved. The caller holds mu.
func (d *direction) move(p []byte) (int, error) {
	d.buffer = p
	err := d.await(d.try)
	d.buffer = nil
	switch {
	case err != nil:
		return 0, err
	case d.errno != 0:
		return 0, os.NewSyscallError(d.name, d.errno)
	}
	return d.moved, nil
}

func (d *direction) tryCall(fd uintptr) bool {
	d.moved, d.errno = d.call.make(fd, d.buffer)
	return d.errno != unix.EAGAIN
}
