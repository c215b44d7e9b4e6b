package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/text/encoding"
)

// changing makes each read, check and replacement of a file one step. Agents
// that inherit their scope hold no claim, and may edit one file at once.
var changing sync.Mutex

var errStale = errors.New("it has changed since you read it; read it again first")

type writeArgs struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

func (v *view) writeFile(ctx context.Context, a writeArgs) (string, error) {
	switch name := filepath.ToSlash(a.Path); {
	case strings.HasSuffix(name, "/"):
		return "", fmt.Errorf("%s names a folder; write a file in it, and the folder is made", a.Path)
	case strings.HasPrefix(name, "~/"): // or a folder named ~ would appear, which is dangerous to remove
		return "", fmt.Errorf("%s starts at the home folder; give a path relative to the workspace", a.Path)
	}
	err := v.change(ctx, a.Path, func(old original) (string, error) {
		if old.stale {
			return "", errStale
		}
		return old.adapt(a.Content)
	})
	return "Wrote " + a.Path + ".", err
}

type editArgs struct {
	Path string `json:"path"`
	Old  string `json:"old_string" jsonschema:"the exact text to replace, with enough around it to occur only once"`
	New  string `json:"new_string"`
	All  bool   `json:"replace_all,omitempty" jsonschema:"replace every occurrence"`
}

// editFile needs no fresh read: the text that it replaces is its own check.
func (v *view) editFile(ctx context.Context, a editArgs) (string, error) {
	if a.Old == "" {
		return "", errors.New("old_string is empty; to create or replace a file, use write_file")
	}
	var count int
	err := v.change(ctx, a.Path, func(old original) (string, error) {
		if old.info == nil {
			return "", fs.ErrNotExist
		}
		replacement, err := old.adapt(a.New)
		if err != nil {
			return "", err
		}
		// Line ends match in either form.
		text, wanted := strings.ReplaceAll(old.text, "\r\n", "\n"), strings.ReplaceAll(a.Old, "\r\n", "\n")
		first := strings.Index(text, wanted)
		switch count = strings.Count(text, wanted); {
		case count == 0:
			return "", errors.New("old_string does not occur in it; read the file and copy the text exactly, with its indentation")
		case !a.All && strings.Contains(text[first+1:], wanted): // also where two overlap
			return "", fmt.Errorf("old_string occurs %d times in it; add text around it, or set replace_all", max(count, 2))
		case len(text)+count*(len(replacement)-len(wanted)) > maxEditBytes:
			return "", fmt.Errorf("it would grow past %d MiB, the most that can be edited", maxEditBytes>>20)
		}
		var edited strings.Builder
		rest := old.text
		for range count {
			var before, kept string
			before, text, _ = strings.Cut(text, wanted)
			kept, rest = cutText(rest, len(before))
			_, rest = cutText(rest, len(wanted))
			edited.WriteString(kept + replacement)
		}
		return edited.String() + rest, nil
	})
	if count > 1 {
		return fmt.Sprintf("Edited %s in %d places.", a.Path, count), err
	}
	return "Edited " + a.Path + ".", err
}

// cutText splits text after n bytes, counting "\r\n" as one.
func cutText(text string, n int) (before, after string) {
	i := 0
	for range n {
		if strings.HasPrefix(text[i:], "\r\n") {
			i++
		}
		i++
	}
	return text[:i], text[i:]
}

// An original is a file that is about to be replaced.
type original struct {
	document
	info  fs.FileInfo // nil if there is no such file
	stale bool        // the agent last saw it in another state
}

// change replaces the file with the text that edit makes of it.
func (v *view) change(ctx context.Context, name string, edit func(original) (string, error)) error {
	rel, err := v.readable(name)
	if err == nil {
		err = v.checkChange(ctx, name, rel)
	}
	if err != nil {
		return err
	}
	changing.Lock()
	defer changing.Unlock()
	old, err := v.load(rel)
	if err != nil {
		return fileError(name, err)
	}
	text, err := edit(old)
	if err != nil {
		return fileError(name, err)
	}
	data, err := old.encode(text)
	if err == nil {
		err = v.noteWritten(rel)
	}
	if err == nil {
		err = v.replace(rel, data, old.info)
	}
	if err != nil {
		return fileError(name, err)
	}
	if !old.stale { // otherwise the file still holds changes that the agent has not seen
		v.saw(rel, stampOf(data))
	}
	return nil
}

func (v *view) load(rel string) (original, error) {
	file, info, err := v.openFile(rel)
	if errors.Is(err, fs.ErrNotExist) {
		return original{document: document{encoding: encoding.Nop}, stale: v.isStale(rel, absent)}, nil
	} else if err != nil {
		return original{}, err
	}
	defer file.Close()
	switch {
	case info.Size() > maxEditBytes:
		return original{}, fmt.Errorf("it is larger than %d MiB, the most that can be edited", maxEditBytes>>20)
	case info.Mode().Perm()&0o222 == 0:
		return original{}, errors.New("it is marked read-only")
	}
	data, err := io.ReadAll(file)
	if err != nil {
		return original{}, err
	}
	doc, err := parseDocument(data)
	return original{doc, info, v.isStale(rel, stampOf(data))}, err
}

// replace writes a file atomically, with the mode of old if there is one.
func (v *view) replace(rel string, data []byte, old fs.FileInfo) error {
	if err := v.root.MkdirAll(path.Dir(rel), 0o777); err != nil {
		return err
	}
	mode := fs.FileMode(0o666)
	if old != nil {
		mode = old.Mode().Perm()
	}
	temp := path.Join(path.Dir(rel), "."+rand.Text()+".tmp")
	file, err := v.root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil && old != nil {
		err = file.Chmod(old.Mode()) // the umask may have narrowed it
	}
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = v.root.Rename(temp, rel)
	}
	if err != nil {
		_ = v.root.Remove(temp) // the first error is the one to report
	}
	return err
}

type deleteArgs struct {
	Path string `json:"path"`
}

func (v *view) deleteFile(ctx context.Context, a deleteArgs) (string, error) {
	spelled, err := v.spell(a.Path)
	if err != nil {
		return "", err
	}
	// Only the folder is resolved: deleting a symlink removes the link.
	dir, ok := inside(v.dir, realPath(path.Join(v.dir, path.Dir(spelled))))
	rel := path.Join(dir, path.Base(spelled))
	switch {
	case !ok:
		return "", errSymlink(a.Path)
	case !v.canRead(spelled) || !v.canRead(rel):
		return "", errDenied(a.Path)
	}
	if err := v.checkChange(ctx, a.Path, rel); err != nil {
		return "", err
	}
	changing.Lock()
	defer changing.Unlock()
	switch info, err := v.root.Lstat(rel); {
	case err != nil: // Remove reports it
	case info.Mode()&fs.ModeSymlink != 0 && v.leadsToProtected(rel):
		return "", errDenied(a.Path)
	case info.Mode().IsRegular():
		if v.hasChanged(rel) {
			return "", fileError(a.Path, errStale)
		}
	}
	if err := v.root.Remove(rel); err != nil {
		return "", fileError(a.Path, err)
	}
	v.saw(rel, absent)
	return "Deleted " + a.Path + ".", nil
}
