package workspace

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
)

// Seen remembers the state in which one agent last saw each file. It must be
// safe for concurrent use.
type Seen interface {
	Get(rel string) (stamp string, ok bool)
	Put(rel, stamp string)
}

// absent is the stamp of a file that does not exist.
const absent = "absent"

// stampFile identifies a file's content. Times would not do: they are too coarse
// to show a quick change, and a save that changes nothing moves them.
func stampFile(file io.ReaderAt, info fs.FileInfo) (string, error) {
	if info.Size() > maxEditBytes {
		return fmt.Sprint(info.Size(), "@", info.ModTime().UnixNano()), nil
	}
	data, err := io.ReadAll(io.NewSectionReader(file, 0, maxEditBytes))
	return stampOf(data), err
}

func stampOf(data []byte) string {
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:12])
}

func (v *view) saw(rel, stamp string) {
	if v.Seen != nil {
		v.Seen.Put(rel, stamp)
	}
}

// isStale reports whether the agent last saw the file in another state.
func (v *view) isStale(rel, stamp string) bool {
	if v.Seen == nil {
		return false
	}
	seen, ok := v.Seen.Get(rel)
	return ok && seen != stamp
}

// hasChanged is isStale for the file as it is now, if that can be read.
func (v *view) hasChanged(rel string) bool {
	file, info, err := v.openFile(rel)
	if err != nil {
		return false
	}
	defer file.Close()
	stamp, err := stampFile(file, info)
	return err == nil && v.isStale(rel, stamp)
}
