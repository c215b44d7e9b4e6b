// Package atomicfile replaces files in one step. Other processes, and this one
// after a crash, find the old content or the new, and never a part of either.
//
// The libraries for this either leave out Windows, or fail there while another
// process is reading the file, as proxies that share a state directory do.
package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"
)

// Write replaces the file at path with one that only its owner can read. It makes the folders on the way.
func Write(path string, data []byte) error {
	d, err := Prepare(path, data, 0o600)
	if err != nil {
		return err
	}
	defer d.Discard()
	return d.Commit()
}

// A Draft is a file's next content, on disk beside it. Its owner must call Discard.
type Draft struct{ path, temp string }

// Prepare is the half of a write that can run out of space. It leaves the file at path alone.
func Prepare(path string, data []byte, mode fs.FileMode) (*Draft, error) {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	f, err := os.CreateTemp(dir, "."+filepath.Base(path)+"-*")
	if err != nil {
		return nil, err
	}
	d := &Draft{path, f.Name()}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Chmod(mode), f.Sync(), f.Close()); err != nil {
		d.Discard()
		return nil, err
	}
	return d, nil
}

// Commit puts the draft in the file's place.
func (d *Draft) Commit() error {
	err := os.Rename(d.temp, d.path)
	for tries := 0; err != nil && runtime.GOOS == "windows" && tries < 50; tries++ { // it refuses while the file is open
		time.Sleep(10 * time.Millisecond)
		err = os.Rename(d.temp, d.path)
	}
	return err
}

// Discard removes a draft that was not committed.
func (d *Draft) Discard() { _ = os.Remove(d.temp) } // Commit has moved it, or nobody reads it
