package changes

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"mcp-agent-proxy/internal/git"
)

// A writer replaces the files of a workspace. A branch may also hold files from the rest of its checkout.
type writer struct {
	workspace string
	root      *os.Root // the checkout, or else the workspace
}

// write makes every change or, after a failure, takes back those that it has made.
func (p *plan) write(workspace string) error {
	root, err := os.OpenRoot(cmp.Or(git.Top(workspace), workspace))
	if err != nil {
		return err
	}
	defer root.Close()
	w := writer{workspace, root}

	// Deletions come first, since a folder may have to make way for a file, or a file for a folder.
	var deletions, writes []step
	for _, s := range p.steps {
		if s.delta.After.exists() {
			writes = append(writes, s)
		} else {
			deletions = append(deletions, s)
		}
	}
	ordered := slices.Concat(deletions, writes)
	for i, s := range ordered {
		d, err := p.deltaOf(s)
		if err == nil {
			err = w.write(d)
		}
		if err != nil {
			return p.takeBack(w, ordered[:i], Obstacle{d.Path, err.Error()})
		}
	}
	return nil
}

func (p *plan) takeBack(w writer, made []step, cause Obstacle) error {
	var errs []error
	for _, s := range slices.Backward(made) {
		d, err := p.deltaOf(s)
		if err == nil {
			err = w.write(Delta{Path: d.Path, Before: d.After, After: d.Before})
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", d.Path, err))
		}
	}
	if len(errs) > 0 {
		return fmt.Errorf("%s: %s; and these files, which were already changed, could not be put back: %w", cause.Path, cause.Why, errors.Join(errs...))
	}
	return &Refusal{Obstacles: []Obstacle{cause}}
}

func (w writer) write(d Delta) error {
	path := filepath.Join(w.workspace, d.Path)
	name, err := filepath.Rel(w.root.Name(), path)
	if err != nil {
		return err
	}
	switch err := expectVersion(path, d.Before); {
	case err != nil:
		return err
	case !d.After.kept():
		return errors.New("no copy of it was kept")
	case !d.After.exists():
		return w.remove(name)
	}
	if err := w.makeFolder(filepath.Dir(name)); err != nil {
		return err
	}
	if info, err := w.root.Lstat(name); err == nil && info.IsDir() && w.root.Remove(name) != nil {
		return errors.New("a folder with files in it has taken its place")
	}
	temp := filepath.Join(filepath.Dir(name), "."+rand.Text()+".tmp")
	err = w.create(temp, d.After)
	if err == nil {
		err = expectVersion(path, d.Before) // syncing takes long enough for an editor to save
	}
	if err == nil {
		err = w.root.Rename(temp, name)
	}
	if err != nil {
		_ = w.root.Remove(temp) // the first error is the one to report
	}
	return err
}

func expectVersion(path string, want Version) error {
	now, err := readVersion(path)
	if err == nil && now.ID != want.ID {
		return errors.New("it has just been edited")
	}
	return err
}

// makeFolder makes a folder and those above it. Unlike MkdirAll, it goes through no symlink.
func (w writer) makeFolder(name string) error {
	if name == "." {
		return nil
	}
	if err := w.makeFolder(filepath.Dir(name)); err != nil {
		return err
	}
	info, err := w.root.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return w.root.Mkdir(name, 0o777)
	}
	if err == nil && !info.IsDir() {
		return fmt.Errorf("%s is no longer a folder", filepath.ToSlash(name))
	}
	return err
}

func (w writer) create(name string, v Version) error {
	if v.mode()&fs.ModeSymlink != 0 {
		return w.root.Symlink(string(v.Data), name)
	}
	file, err := w.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(v.Data)
	return errors.Join(err, file.Chmod(v.mode()), file.Sync(), file.Close())
}

// remove deletes a file and, as git does, the folders that this leaves empty.
func (w writer) remove(name string) error {
	if err := w.root.Remove(name); err != nil {
		return err
	}
	for dir := filepath.Dir(name); dir != "." && filepath.Join(w.root.Name(), dir) != w.workspace; dir = filepath.Dir(dir) {
		if w.root.Remove(dir) != nil {
			break // it holds something else
		}
	}
	return nil
}
