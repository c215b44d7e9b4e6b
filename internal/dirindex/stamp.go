package dirindex

import (
	"io/fs"
	"os"
	"time"
)

// A file system's clock moves in steps: of 2 s on FAT, and of well under fineTick where times have fractions of a second.
const (
	coarseTick = 2 * time.Second
	fineTick   = 100 * time.Millisecond
)

// A Stamp tells whether a file or folder may have changed since it was taken.
// The zero Stamp is that of a missing file.
type Stamp struct {
	info  fs.FileInfo
	since time.Time // when the file was first seen like this
	// recent marks a file that had only just changed. Another change in the same
	// tick of the clock would leave its time as it is.
	recent bool
}

// Renew takes the next stamp of path. Take it before reading the file.
func (s Stamp) Renew(path string) Stamp {
	info, err := os.Stat(path)
	if err != nil {
		return Stamp{}
	}
	next := Stamp{info: info, since: time.Now()}
	if s.matches(info) {
		next.since = s.since
	}
	// A server's clock may differ from ours by more than fineTick, so only our own shows that one has passed.
	tickHasPassed := info.ModTime().Nanosecond() != 0 && time.Since(next.since) > fineTick
	next.recent = time.Since(info.ModTime()).Abs() < coarseTick && !tickHasPassed
	return next
}

// Changed reports whether path must be read again.
func (s Stamp) Changed(path string) bool {
	if s.recent {
		return true
	}
	now, err := os.Stat(path)
	if err != nil {
		return s.exists()
	}
	return !s.matches(now)
}

func (s Stamp) matches(now fs.FileInfo) bool {
	return s.exists() && os.SameFile(s.info, now) && now.ModTime().Equal(s.info.ModTime()) && now.Size() == s.info.Size()
}

// IsRegular reports whether the stamp is of a regular file. Reading a pipe could block for good.
func (s Stamp) IsRegular() bool { return s.exists() && s.info.Mode().IsRegular() }

func (s Stamp) exists() bool { return s.info != nil }
