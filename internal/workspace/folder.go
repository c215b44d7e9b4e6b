// Package workspace holds the tools that runs have for the user's project: files,
// git's status, diff and log, the shell, and the config's named commands.
//
// A [Folder] confines its tools. Every path is judged both as it was written and
// as its symlinks resolve, and is then opened through os.Root. The shell runs in a
// sandbox. A named command has the user's own rights, unless it asks for the sandbox too.
//
// A model gets pages of numbered lines, with hints on how to read on. A script gets the whole
// answer and its data, or an error that names the limit.
//
// The tools that write lose nothing. A model replaces only a file that it has read
// whole, and deletes only one that it has looked at. No caller replaces or deletes
// a file that has changed since it read it. An edit changes the characters that it
// names and no other byte, whatever the encoding and line ends, or is refused.
package workspace

import (
	"context"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/confine"
)

// Rights judge slash-separated paths relative to the workspace. They must deny all under a .git.
type Rights interface {
	CanRead(rel string) bool
	CanWrite(rel string) bool
}

// A WriteLog is told of each change that a file tool is about to make. After an error
// the tool makes none. If it makes none for another reason, it calls abort.
type WriteLog interface {
	// For a new file, before is nil.
	Writing(rel string, before, after *Content) (abort func(), err error)
	Deleting(rel string) (abort func(), err error)
}

// A Content is one state of a file.
type Content struct {
	Mode fs.FileMode
	Data []byte
}

// A Folder is where one task works, and what it may do there.
type Folder struct {
	Root string // the workspace, or its counterpart in a worktree
	// Original is the workspace itself. What is protected there is protected in its counterpart.
	Original string
	Cwd      string // relative to Root; the paths that tools take start here
	Rights   Rights
	// Protected are the absolute paths of the proxy's own config and state. One
	// that lies above Root does not bar Root, since worktrees live in the state.
	Protected []string
	Seen      Seen     // nil: writes are not checked against earlier reads
	Writes    WriteLog // nil: writes are not recorded
	Environ   []string // the proxy's own; children get a part of it
	// Sandbox runs the shell, and the commands that ask for it. See [Folder.Confine].
	Sandbox *confine.Task
	// ForScript is set if the caller is a program, not a model. Its answers are
	// then whole and structured, where a model's are pages with hints.
	ForScript bool
}

// CheckCwd reports whether Cwd is a usable folder inside Root.
func (f Folder) CheckCwd() error {
	v, err := f.open()
	if err != nil {
		return err
	}
	defer v.close()
	_, err = v.workDir()
	return err
}

// Allows reports whether the file tools' rules let a program read the path name
// or, if write is set, change it. Such a program may act on a symlink or on its
// target, so both must be in the write scope. In a worktree, a file that it may
// change counts as work from then on, even if git ignores it.
func (f Folder) Allows(ctx context.Context, name string, write bool) bool {
	// What ".." and "~" mean depends on who resolves them.
	if slices.Contains(strings.Split(filepath.ToSlash(name), "/"), "..") || strings.HasPrefix(name, "~") {
		return false
	}
	v := f.judge()
	v.forProgram = true
	spelled, _ := v.spell(name) // readable reports its error
	rel, err := v.readable(name)
	if err != nil || !write {
		return err == nil
	}
	return v.folder.Rights.CanWrite(spelled) && v.checkChange(ctx, name, rel) == nil && v.taskDir().RecordWrite(rel) == nil
}
