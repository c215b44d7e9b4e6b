package config

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// This is inotify itself, since fsnotify cannot watch a symlink, or leave out
// the events of a folder's other files, each of which would wake the proxy.

// trustFor bounds a wait for an event, since there is none when a disk is mounted over a path.
const trustFor = time.Minute

// listen returns a function that waits until one of the files may have changed,
// and must be called once. It returns nil if the system might not tell.
func listen(files stamps) func(context.Context) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil
	}
	events := os.NewFile(uintptr(fd), "inotify")
	for path := range files {
		if !inotify(fd).follow(path) {
			events.Close()
			return nil
		}
	}
	return func(ctx context.Context) {
		defer events.Close()
		ctx, cancel := context.WithTimeout(ctx, trustFor)
		defer cancel()
		defer context.AfterFunc(ctx, func() { events.Close() })()
		_, _ = events.Read(make([]byte, 4096)) // whatever ends the wait, the files are looked at
	}
}

type inotify int

// follow watches each folder and link on the way to a file, and the file or the
// place where it is missing. It reports whether that covers every edit.
func (in inotify) follow(path string) bool {
	const (
		gone    = unix.IN_MOVE_SELF | unix.IN_DELETE_SELF
		edited  = unix.IN_MODIFY | unix.IN_ATTRIB // the latter also if it is replaced while open
		arrived = unix.IN_CREATE | unix.IN_MOVED_TO
	)
	dir, rest := "/", strings.Split(path, "/")
	for links := 0; filepath.IsAbs(path) && len(rest) > 0 && links < 40; {
		next := filepath.Join(dir, rest[0])
		rest = rest[1:]
		// Each watch comes before the look that relies on it, so nothing slips in between.
		if err := in.add(next, gone); errors.Is(err, fs.ErrNotExist) {
			// A folder that is in use is not yet gone when it is removed, so its parent must tell.
			err = errors.Join(in.add(dir, arrived), in.add(filepath.Dir(dir), unix.IN_DELETE|unix.IN_MOVED_TO))
			return err == nil && errors.Is(in.add(next, gone), fs.ErrNotExist)
		} else if err != nil {
			return false
		}
		if target, err := os.Readlink(next); err == nil {
			if links++; filepath.IsAbs(target) {
				dir = "/"
			}
			rest = append(strings.Split(target, "/"), rest...)
			continue
		}
		if dir = next; !isLocal(next) {
			return false
		}
		if len(rest) == 0 {
			return in.add(next, edited) == nil
		}
	}
	return false
}

func (in inotify) add(path string, events uint32) error {
	_, err := unix.InotifyAddWatch(int(in), path, events|unix.IN_DONT_FOLLOW|unix.IN_MASK_ADD)
	return err
}

// isLocal reports whether every change at path passes through this kernel. One
// on a network mount, or in a folder that a virtual machine shares, need not.
func isLocal(path string) bool {
	const zfs = 0x2fc12fc1
	var mount unix.Statfs_t
	if unix.Statfs(path, &mount) != nil {
		return false
	}
	switch uint32(mount.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfs:
		return true
	}
	return false
}
