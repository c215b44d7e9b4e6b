package changes

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"mcp-agent-proxy/internal/symlink"
	"mcp-agent-proxy/internal/text"
)

// MaxFileBytes is the size of the largest file whose content is kept.
const MaxFileBytes = 32 << 20

// A Version is one state of a file or symlink. The zero Version is no file.
type Version struct {
	// ID is equal for equal versions. It is the mode in octal, a colon, and a digest of
	// the content or, if that was not read, its size and time. The store keeps it.
	ID string
	// Data is the content, or a symlink's target, if that is kept.
	Data []byte
}

// NewVersion returns the version with this mode and content.
func NewVersion(mode fs.FileMode, data []byte) Version {
	return Version{ID: fmt.Sprintf("%o:%x", essentialMode(mode), sha256.Sum256(data)), Data: data}
}

// unreadVersion stands for a file whose content is not known.
func unreadVersion(s stamp) Version {
	return Version{ID: fmt.Sprintf("%o:%d-%d", s.Mode, s.Size, s.Modified)}
}

// essentialMode leaves out a symlink's permissions, which cannot be restored.
func essentialMode(mode fs.FileMode) fs.FileMode {
	if mode&fs.ModeSymlink != 0 {
		return fs.ModeSymlink
	}
	return mode.Perm()
}

func (v Version) exists() bool { return v.ID != "" }

func (v Version) mode() fs.FileMode {
	octal, _, _ := strings.Cut(v.ID, ":")
	mode, _ := strconv.ParseUint(octal, 8, 32) // 0 for no file
	return fs.FileMode(mode)
}

// kept reports whether v can be written back.
func (v Version) kept() bool { return !v.exists() || NewVersion(v.mode(), v.Data).ID == v.ID }

// isFile reports whether a mode is that of something that has versions.
func isFile(mode fs.FileMode) bool { return mode.IsRegular() || mode&fs.ModeSymlink != 0 }

// readVersion reads the file at an absolute path. It follows no symlink: what lies behind one is no file.
func readVersion(path string) (Version, error) {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return Version{}, nil
	case err != nil:
		return Version{}, err
	case !isFile(info.Mode()) || !symlink.IsReal(filepath.Dir(path)):
		return Version{}, nil
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(path)
		return NewVersion(info.Mode(), []byte(target)), err
	case info.Size() > MaxFileBytes:
		return unreadVersion(stampOf(info)), nil
	}
	data, err := readExactly(path, info)
	return NewVersion(info.Mode(), data), err
}

// readExactly reads the file that info describes, and no other that has taken its place.
func readExactly(path string, info fs.FileInfo) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	opened, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !os.SameFile(info, opened) {
		return nil, fmt.Errorf("%s was replaced while it was read", path)
	}
	return text.ReadRaw(file, info.Size(), MaxFileBytes)
}

// A stamp tells, without reading a file, whether it may have changed.
type stamp struct {
	Mode              fs.FileMode
	Size              int64
	Modified, Changed int64 // Unix nanoseconds; no program can set the second
}

func stampOf(info fs.FileInfo) stamp {
	return stamp{Mode: essentialMode(info.Mode()), Size: info.Size(), Modified: info.ModTime().UnixNano(), Changed: changeTime(info)}
}
