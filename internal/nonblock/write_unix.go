//go:build unix && !linux

package nonblock

import "syscall"

func writeOnce(fd uintptr, p []byte) int {
	n, _ := syscall.Write(int(fd), p)
	return max(n, 0)
}
