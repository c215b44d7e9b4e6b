package symlink

import (
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
)

func resolve(path string) (string, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	switch {
	case err == nil:
		return filepath.Clean(path), unix.Close(fd)
	case err == unix.ENOENT && path != "": // a link before the missing part would have given ELOOP
		return "", &fs.PathError{Op: "lstat", Path: path, Err: err}
	}
	return filepath.EvalSymlinks(path)
}
