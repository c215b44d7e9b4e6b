package install

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"mcp-agent-proxy/internal/atomicfile"
	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/paths"
)

var errChanged = errors.New("another program keeps changing it; close the editor, and try again")

// A file is one settings file, as it was and as it will be.
type file struct {
	path    string
	existed bool
	before  []byte
	doc     *configfile.Doc
	text    []byte // in place of doc, for a file that is edited by lines

	deleted bool
	private bool // it gains secrets, so only its owner may read it
	order   order

	backup string
	draft  *atomicfile.Draft // set by stage
}

// An order says when a file is written, so that a crash between two files loses nothing. The higher goes first.
type order int

const (
	gainsServers order = iota + 1 // before the file that loses them
	gainsKeys                     // before the config that names it
)

func (f *file) bytes() []byte {
	if f.doc == nil {
		return f.text
	}
	return f.doc.Bytes()
}

func (f *file) changed() bool { return f.deleted || !bytes.Equal(f.before, f.bytes()) }

func (f *file) target() string { return paths.LinkTarget(f.path) }

// files holds edits until they are written together. It keeps the first error,
// after which edits do nothing.
type files struct {
	all []*file
	err error
}

// open reads a file once. A missing one is empty, and so is one after an error.
func (s *files) open(path string) *file {
	f := s.openText(path)
	if f.doc != nil {
		return f
	}
	var err error
	f.doc, err = configfile.Parse(path, f.text)
	if err != nil {
		s.fail(err)
		f.doc, _ = configfile.Parse(path, nil) // an empty file parses
	}
	return f
}

// openText is open for a file that is not parsed.
func (s *files) openText(path string) *file {
	if i := s.index(path); i >= 0 {
		return s.all[i]
	}
	data, err := configfile.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.fail(err)
	}
	f := &file{path: path, existed: err == nil, before: data, text: data}
	s.all = append(s.all, f)
	return f
}

func (s *files) index(path string) int {
	return slices.IndexFunc(s.all, func(f *file) bool { return paths.Same(f.path, path) })
}

func (s *files) isOpen(path string) bool { return s.index(path) >= 0 }

func (s *files) fail(err error) { s.err = cmp.Or(s.err, err) }

func (s *files) edit(f *file, change func(*configfile.Doc) (*configfile.Doc, error)) {
	if s.err != nil {
		return
	}
	next, err := change(f.doc)
	if err != nil {
		s.err = err
		return
	}
	f.doc = next
}

func (s *files) set(f *file, keys []string, value any, comments ...string) {
	s.edit(f, func(d *configfile.Doc) (*configfile.Doc, error) { return d.Set(keys, value, comments...) })
}

func (s *files) remove(f *file, keys []string) (cut configfile.Cut) {
	s.edit(f, func(d *configfile.Doc) (next *configfile.Doc, err error) {
		next, cut, err = d.Remove(keys)
		return next, err
	})
	return cut
}

// peek returns what remove would, and leaves the member in its place.
func (s *files) peek(f *file, keys []string) configfile.Cut { return s.remove(&file{doc: f.doc}, keys) }

func (s *files) restore(f *file, keys []string, cut configfile.Cut) {
	s.edit(f, func(d *configfile.Doc) (*configfile.Doc, error) { return d.Restore(keys, cut) })
}

// pending lists the changed files in the order of writing.
func (s *files) pending() []*file {
	changed := slices.DeleteFunc(slices.Clone(s.all), func(f *file) bool { return !f.changed() })
	slices.SortStableFunc(changed, func(a, b *file) int { return cmp.Compare(b.order, a.order) })
	return changed
}

func (s *files) changes() []Change {
	changes := []Change{}
	for _, f := range s.pending() {
		action := "edit"
		if f.deleted {
			action = "delete"
		} else if !f.existed {
			action = "create"
		}
		changes = append(changes, Change{Path: f.path, Action: action, Backup: f.backup})
	}
	return changes
}

// stage writes each new text beside its file, so that a full disk or a
// read-only file shows before anything is replaced.
func (s *files) stage() error {
	for _, f := range s.pending() {
		mode := fs.FileMode(0o600)
		if info, err := os.Stat(f.path); err == nil {
			mode = info.Mode().Perm()
		}
		if mode&0o200 == 0 {
			return fmt.Errorf("%s is read-only; make it writable, or add the entry that --dry-run shows by hand", f.path)
		}
		if f.private {
			mode &= 0o700
		}
		var err error
		if f.draft, err = atomicfile.Prepare(f.target(), f.bytes(), mode); err != nil {
			return fmt.Errorf("cannot write %s: %w\nNothing was changed.", f.path, err)
		}
	}
	for _, f := range s.pending() {
		now, err := configfile.ReadFile(f.path)
		exists := err == nil
		if exists != f.existed || !bytes.Equal(now, f.before) {
			return fmt.Errorf("%s: %w", f.path, errChanged)
		}
	}
	return nil
}

// backUp copies the files into a new folder below dir. Beside the original, a
// copy of a project's file would escape .gitignore with its secrets.
func (s *files) backUp(dir, client string) error {
	folder := ""
	for i, f := range s.pending() {
		if !f.existed {
			continue
		}
		if folder == "" {
			err := os.MkdirAll(dir, 0o700)
			if err == nil {
				folder, err = os.MkdirTemp(dir, time.Now().Format("2006-01-02-150405-")+client+"-")
			}
			if err != nil {
				return err
			}
		}
		f.backup = filepath.Join(folder, fmt.Sprintf("%d-%s", i+1, filepath.Base(f.path)))
		if err := atomicfile.Write(f.backup, f.before); err != nil {
			return err
		}
	}
	return nil
}

func (s *files) replace() error {
	for _, f := range s.pending() {
		var err error
		if f.deleted {
			err = os.Remove(f.target())
		} else {
			err = f.draft.Commit()
		}
		if err != nil {
			return fmt.Errorf("%w; close the program that holds the file, and run this again", err)
		}
	}
	return nil
}

// discard removes what was staged and not used.
func (s *files) discard() {
	for _, f := range s.all {
		if f.draft != nil {
			f.draft.Discard()
		}
	}
}
