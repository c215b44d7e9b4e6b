package dirindex

import (
	"io/fs"
	"os"
	"time"
)

// clockTick returns the most by which the clock of a file system that gave t may step.
// FAT's takes 2 s. Those that have fractions of a second take 16 ms or less.
func clockTick(t time.Time) time.Duration {
	if t.Nanosecond() == 0 {
		return 2 * time.Second
	}
	return 100 * time.Millisecond
}

// A Stamp tells whether a file or folder may have changed since it was taken.
// The zero Stamp is that of a missing file.
type Stamp struct {
	info fs.FileInfo
	// recent marks a file that had only just changed. Another change in the same
	// tick of the clock would leave its time as it is.
	recent bool
}

// StampOf takes the stamp of path. Take it before reading the file.
func StampOf(path string) Stamp {
	info, err := os.Stat(path)
	if err != nil {
		return Stamp{}
	}
	return Stamp{info, time.Since(info.ModTime()).Abs() < clockTick(info.ModTime())}
}

// Changed reports whether path must be read again.
func (s Stamp) Changed(path string) bool {
	if s.recent {
		return true
	}
	now, err := os.Stat(path)
	if err != nil || !s.exists() {
		return (err == nil) != s.exists()
	}
	return !os.SameFile(s.info, now) || !now.ModTime().Equal(s.info.ModTime()) || now.Size() != s.info.Size()
}

// IsRegular reports whether the stamp is of a regular file. Reading a pipe could block for good.
func (s Stamp) IsRegular() bool { return s.exists() && s.info.Mode().IsRegular() }

func (s Stamp) exists() bool { return s.info != nil }
