package changes

import (
	"io/fs"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func changeTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() }

// fileNumber stays the same when a file is moved.
func fileNumber(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

// birthTime returns when a file was created, if its file system knows.
func birthTime(path string) (born time.Time, known bool) {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &stat)
	known = err == nil && stat.Mask&unix.STATX_BTIME != 0 && stat.Btime.Sec > 0
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)), known
}
