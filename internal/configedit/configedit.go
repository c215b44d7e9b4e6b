// Package configedit adds, removes, enables and disables the servers of the user's config.
//
// An edit changes only our own file, keeps its comments and layout, and creates it if
// there is none. It is checked by loading its result, and made in one step or not at
// all. Edits of one file take turns, also across processes. A server is the one that
// its name means in the current workspace, wherever its entry is.
package configedit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"mcp-agent-proxy/internal/atomicfile"
	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/paths"
)

const lockTimeout = 30 * time.Second

// An Editor edits the config that Flags and Environ select.
type Editor struct {
	Flags   config.Flags
	Environ []string
}

// The values of Change.Action.
const (
	Added           = "added"
	Removed         = "removed"
	Enabled         = "enabled"
	Disabled        = "disabled"
	AlreadyEnabled  = "already enabled"
	AlreadyDisabled = "already disabled"
)

// A Change says what an edit did.
type Change struct {
	Server  string   `json:"server"`
	Action  string   `json:"action"`
	Config  string   `json:"config"`
	Project string   `json:"project,omitempty"`  // set if it holds for that project only
	KeyFile string   `json:"key_file,omitempty"` // that was written or deleted
	Notes   []string `json:"notes,omitempty"`
}

// A draft is a text of the config, and what it means in the workspace.
type draft struct {
	doc      *configfile.Doc
	cfg      *config.Config
	resolver *config.Resolver // shared with the drafts that are made from it
}

// revise returns the draft that has doc in place of d's text.
func (e Editor) revise(d draft, doc *configfile.Doc) (draft, error) {
	cfg, err := d.resolver.Resolve(doc, e.Flags, e.Environ)
	return draft{doc, cfg, d.resolver}, err
}

func (e Editor) path() (string, error) {
	places, err := config.Locate(e.Flags, e.Environ)
	if err == nil && places.Config == "" {
		err = &config.Error{Message: "there is no home directory to keep a config in; set HOME, or pass --config"}
	}
	return places.Config, err
}

// readFile returns nil for a missing file.
func readFile(path string) ([]byte, error) {
	data, err := configfile.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

func (e Editor) parse(path string, data []byte) (draft, error) {
	doc, err := configfile.Parse(path, data)
	if err != nil {
		return draft{}, err
	}
	return e.revise(draft{resolver: new(config.Resolver)}, doc)
}

// edit replaces the config with what change makes of it.
func (e Editor) edit(ctx context.Context, change func(draft) (draft, error)) error {
	path, err := e.path()
	if err != nil {
		return err
	}
	target := paths.LinkTarget(path)
	unlock, err := lock(ctx, target)
	if err != nil {
		return fmt.Errorf("cannot edit %s: %w", path, err)
	}
	defer unlock()

	data, err := readFile(path)
	if err != nil {
		return err
	}
	before, err := e.parse(path, data)
	if err != nil {
		return err
	}
	after, err := change(before)
	if err != nil || after.doc == before.doc {
		return err
	}
	if err := replace(target, data, after.doc.Bytes()); err != nil {
		return fmt.Errorf("cannot edit %s: %w", path, err)
	}
	return nil
}

// replace keeps the file's mode, and refuses if a program that takes no lock has saved it meanwhile.
func replace(path string, old, next []byte) error {
	mode := fs.FileMode(0o600)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
	}
	if mode&0o200 == 0 {
		return errors.New("it is read-only; make it writable, or make the change by hand")
	}
	staged, err := atomicfile.Prepare(path, next, mode)
	if err != nil {
		return err
	}
	defer staged.Discard()
	now, err := readFile(path)
	if err != nil {
		return err
	}
	if !bytes.Equal(now, old) {
		return errors.New("another program has just changed it; run this again")
	}
	return staged.Commit()
}

// lock keeps other edits of a file out. The lock is beside the file, since
// two commands need not share a state directory, and unlock removes it again.
func lock(ctx context.Context, path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, lockTimeout, errors.New("another command is editing it, and does not finish"))
	defer cancel()
	l := flock.New(filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".lock"))
	for {
		if _, err := l.TryLockContext(ctx, 5*time.Millisecond); err != nil {
			if ctx.Err() != nil {
				err = context.Cause(ctx)
			}
			return nil, err
		}
		held, heldErr := l.Stat()
		named, namedErr := os.Stat(l.Path())
		if heldErr == nil && namedErr == nil && os.SameFile(held, named) {
			return func() {
				_ = os.Remove(l.Path()) // Windows refuses, and a lock file that stays does no harm
				l.Close()
			}, nil
		}
		l.Close() // its last holder has removed the file that we locked
	}
}
