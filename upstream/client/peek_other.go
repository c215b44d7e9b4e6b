//go:build !linux

package client

import (
	"os"
	"runtime"
)

// unreadBytes returns how much of what was written to a pipe is still in it.
// macOS gives that as the size of either end, and 0 once the reader is gone.
func unreadBytes(pipe *os.File) (n int64, known bool) {
	if info, err := pipe.Stat(); err == nil && runtime.GOOS == "darwin" {
		return info.Size(), true
	}
	return 0, false
}

func widen(*os.File) {}
