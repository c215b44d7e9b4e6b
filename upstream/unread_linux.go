package upstream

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
