package changes

import (
	"io/fs"
	"syscall"
	"time"
)

func changeTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctimespec.Nano() }

func fileNumber(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

func birthTime(path string) (born time.Time, known bool) {
	var stat syscall.Stat_t
	err := syscall.Lstat(path, &stat)
	// Giving a new file an old time, as tar does, sets its time of birth to the same.
	known = err == nil && stat.Birthtimespec.Sec > 0 && stat.Birthtimespec != stat.Mtimespec
	return time.Unix(stat.Birthtimespec.Unix()), known
}
