//go:build !linux && !darwin && !windows

package changes

import (
	"io/fs"
	"time"
)

func changeTime(info fs.FileInfo) int64 { return info.ModTime().UnixNano() }

func fileNumber(fs.FileInfo) uint64 { return 0 }

func birthTime(string) (born time.Time, known bool) { return time.Time{}, false }
