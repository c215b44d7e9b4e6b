package nonblock

import "os"

// WriteNow writes as much to an end of an os.Pipe as that takes without waiting. A failure is left for a plain Write to meet.
func WriteNow(end *os.File, p []byte) (n int) {
	if raw, err := end.SyscallConn(); err == nil {
		_ = raw.Write(func(fd uintptr) bool {
			n = writeOnce(fd, p)
			return true
		})
	}
	return n
}
