package client

import (
	"os"

	"golang.org/x/sys/unix"
)

// unreadBytes returns how much of what was written to a pipe is still in it.
func unreadBytes(pipe *os.File) (n int64, known bool) {
	if conn, err := pipe.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { // fails on a closed pipe, of which nothing is known
			if count, err := unix.IoctlGetUint32(int(fd), unix.TIOCINQ); err == nil {
				n, known = int64(count), true
			}
		})
	}
	return n, known
}

// widen lets a pipe hold widePipe bytes, so that its two ends wake each other less often.
func widen(pipe *os.File) {
	if conn, err := pipe.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, widePipe) }) // a narrow one works too
	}
}
