package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"sync"

	"mcp-agent-proxy/internal/text"
)

// changing makes each read, check and replacement of a file one step. Agents
// that inherit their scope hold no claim, and may edit one file at once.
var changing sync.Mutex

var errTooLargeToEdit = fmt.Errorf("it is larger than %d MiB, the most that can be edited", maxFileBytes>>20)

// An original is a file that is about to be changed.
type original struct {
	rel     string
	doc     document
	version string
	info    fs.FileInfo // nil if there is no such file
	content *Content    // likewise
}

// change checks that the task may change a file, and calls do with the file as it
// is. No other tool of this process changes a file meanwhile.
func (v *view) change(ctx context.Context, name string, do func(original) error) error {
	rel, err := v.readable(name)
	if err != nil {
		return err
	}
	if err := v.checkChange(ctx, name, rel); err != nil {
		return err
	}
	changing.Lock()
	defer changing.Unlock()
	old, err := v.load(rel)
	if err == nil {
		err = do(old)
	}
	if err != nil {
		return fileError(name, err)
	}
	return nil
}

func (v *view) load(rel string) (original, error) {
	file, info, err := v.openFile(rel)
	if errors.Is(err, fs.ErrNotExist) {
		empty, err := parseDocument(nil)
		return original{rel: rel, doc: empty, version: absent}, err
	}
	if err != nil {
		return original{}, err
	}
	defer file.Close()
	switch {
	case info.Size() > maxFileBytes:
		return original{}, errTooLargeToEdit
	case info.Mode().Perm()&0o222 == 0:
		return original{}, errors.New("it is marked read-only")
	}
	data, err := text.ReadRaw(file, info.Size(), maxFileBytes+1)
	switch {
	case err != nil:
		return original{}, err
	case len(data) > maxFileBytes: // it has grown meanwhile
		return original{}, errTooLargeToEdit
	}
	doc, err := parseDocument(data)
	return original{rel, doc, versionOf(data), info, &Content{info.Mode(), data}}, err
}

// save replaces a file in one step, keeping its encoding and mode, and returns its new version.
// Every text that a tool writes passes through here.
func (v *view) save(old original, content string) (version string, err error) {
	if err := v.reads.checkCopy(old.doc.text, content); err != nil {
		return "", err
	}
	data := text.Encode(old.doc.encoding, []byte(content))
	if err := v.taskDir().RecordWrite(old.rel); err != nil {
		return "", err
	}
	if err := v.root.MkdirAll(path.Dir(old.rel), 0o777); err != nil {
		return "", err
	}
	temp := path.Join(path.Dir(old.rel), "."+rand.Text()+".tmp")
	err = writeNew(v.root, temp, data, old.info)
	if err == nil {
		err = v.replace(old, temp, data)
	}
	if err != nil {
		_ = v.root.Remove(temp) // the first error is the one to report
		return "", err
	}
	return versionOf(data), nil
}

// replace puts the file temp, which holds data, in the place of old.
func (v *view) replace(old original, temp string, data []byte) error {
	abort := func() {}
	if v.folder.Writes != nil {
		info, err := v.root.Stat(temp)
		if err != nil {
			return err
		}
		abort, err = v.folder.Writes.Writing(old.rel, old.content, &Content{info.Mode(), data})
		if err != nil {
			return err
		}
	}
	err := errStale
	if old.isUntouched(v.root) { // syncing takes long enough for an editor to save
		err = v.root.Rename(temp, old.rel)
	}
	if err != nil {
		abort()
	}
	return err
}

// remove deletes a file, a symlink or an empty folder.
func (v *view) remove(rel string) error {
	if v.folder.Writes == nil {
		return v.root.Remove(rel)
	}
	abort, err := v.folder.Writes.Deleting(rel)
	if err != nil {
		return err
	}
	err = v.root.Remove(rel)
	if err != nil {
		abort()
	}
	return err
}

// writeNew creates a file, with the mode of like if that is not nil.
func writeNew(root *os.Root, name string, data []byte, like fs.FileInfo) error {
	mode := fs.FileMode(0o666)
	if like != nil {
		mode = like.Mode().Perm()
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err == nil && like != nil {
		err = file.Chmod(like.Mode()) // the umask may have narrowed it
	}
	return errors.Join(err, file.Sync(), file.Close())
}

// isUntouched reports whether no other program has saved the file, or changed its mode, since it was loaded.
func (o original) isUntouched(root *os.Root) bool {
	now, err := root.Stat(o.rel)
	if o.info == nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	return err == nil && os.SameFile(now, o.info) && now.Mode() == o.info.Mode() &&
		now.Size() == o.info.Size() && now.ModTime().Equal(o.info.ModTime())
}
