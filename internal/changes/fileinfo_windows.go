package changes

import (
	"io/fs"
	"os"
	"syscall"
	"time"
)

func changeTime(info fs.FileInfo) int64 { return info.ModTime().UnixNano() }

// fileNumber is the time of creation, since a folder's list has no file's id.
func fileNumber(info fs.FileInfo) uint64 {
	return uint64(info.Sys().(*syscall.Win32FileAttributeData).CreationTime.Nanoseconds())
}

func birthTime(path string) (born time.Time, known bool) {
	info, err := os.Lstat(path)
	if err != nil {
		return time.Time{}, false
	}
	return time.Unix(0, int64(fileNumber(info))), true
}
