// Package workspace gives runs their hands: file and git tools, the operator's
// named commands, and git worktrees.
//
// A Folder confines its tools. Every path is judged both as it was written and
// as its symlinks resolve, and is then opened through os.Root. Commands are
// programs with the user's own rights, and are not confined.
//
// A Repo makes snapshots, worktrees and merges. It adds objects, refs and
// worktree entries to the repository, but never changes the user's files, index
// or branch. Git runs no hook or merge driver, and no filter that could be an agent's code.
package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Rights judge slash-separated paths relative to the workspace.
type Rights interface {
	CanRead(rel string) bool
	CanWrite(rel string) bool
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
	Environ   []string // the proxy's own; children get a part of it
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
	spelled, _ := v.spell(name) // readable reports its error
	rel, err := v.readable(name)
	if err != nil || !write {
		return err == nil
	}
	return v.Rights.CanWrite(spelled) && v.Rights.CanWrite(rel) && v.checkCarried(ctx, rel) == nil && v.noteWritten(rel) == nil
}

// A view is a Folder opened for one call.
type view struct {
	Folder
	root      *os.Root
	dir       string   // Root, with its symlinks resolved
	top       string   // of the checkout that holds dir, or ""
	protected []string // Protected and the checkout's git folder, resolved too
}

// judge returns a view that can judge paths, but not open them.
func (f Folder) judge() *view {
	v := &view{Folder: f, protected: realPaths(f.Protected)}
	if f.Root != "" {
		v.dir = realPath(f.Root)
		if f.Original != "" && f.Original != f.Root {
			original := realPath(f.Original)
			for _, path := range slices.Clone(v.protected) {
				if rel, ok := inside(original, path); ok {
					v.protected = append(v.protected, filepath.Join(v.dir, rel))
				}
			}
		}
		if v.top = checkoutTop(v.dir); v.top != "" {
			v.protected = append(v.protected, gitFolder(v.top))
		}
	}
	return v
}

func (f Folder) open() (*view, error) {
	if f.Root == "" {
		return nil, errors.New("there is no workspace; start the proxy in a project's folder, or with --workspace")
	}
	v := f.judge()
	var err error
	if v.root, err = os.OpenRoot(v.dir); err != nil {
		return nil, fmt.Errorf("open the workspace: %w", err)
	}
	return v, nil
}

func (v *view) close() { _ = v.root.Close() } // a folder has nothing to flush

// workDir returns the absolute form of Cwd.
func (v *view) workDir() (string, error) {
	rel, err := v.readable(".")
	if err == nil {
		if info, statErr := v.root.Stat(rel); statErr == nil && info.IsDir() {
			return filepath.Join(v.dir, rel), nil
		}
	}
	return "", fmt.Errorf("cwd %q is not a folder inside the workspace that this task may read", v.Cwd)
}

// spell returns name relative to Root, without looking at the disk.
func (v *view) spell(name string) (string, error) {
	abs := name
	if !filepath.IsAbs(name) {
		abs = filepath.Join(v.dir, v.Cwd, name)
	}
	for _, root := range []string{v.dir, v.Root} {
		if rel, ok := inside(root, abs); ok {
			return rel, nil
		}
	}
	return "", fmt.Errorf("%s is outside the workspace; give a path inside it", name)
}

// readable returns the file that name leads to, relative to Root, if the task
// may read it. The file need not exist.
func (v *view) readable(name string) (string, error) {
	spelled, err := v.spell(name)
	if err != nil {
		return "", err
	}
	rel, ok := inside(v.dir, realPath(filepath.Join(v.dir, spelled)))
	if !ok {
		return "", errSymlink(name)
	}
	if !v.canRead(spelled) || !v.canRead(rel) {
		return "", errDenied(name)
	}
	return rel, nil
}

// checkChange says why the task may not change rel, which it knows as name and may read.
func (v *view) checkChange(ctx context.Context, name, rel string) error {
	if !v.Rights.CanWrite(rel) {
		return errScope(name, rel)
	}
	if err := v.checkCarried(ctx, rel); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func errSymlink(name string) error {
	return fmt.Errorf("%s leads outside the workspace through a symlink", name)
}

func errDenied(name string) error {
	return fmt.Errorf("%s is a denied path: runs may not use .git, .env or key files, the proxy's own files, or what deniedPaths lists", name)
}

func errScope(name, rel string) error {
	if filepath.ToSlash(name) != rel {
		name += " (" + rel + " in the workspace)"
	}
	return fmt.Errorf("%s is outside this task's write scope; leave it, and say in your answer what should change there", name)
}

func (v *view) canRead(rel string) bool {
	return rel == "." || !underGit(rel) && v.Rights.CanRead(rel) && !v.isProtected(filepath.Join(v.dir, rel))
}

func (v *view) isProtected(abs string) bool {
	_, inRoot := inside(v.dir, abs)
	return slices.ContainsFunc(v.protected, func(p string) bool {
		if _, ok := inside(foldCase(p), foldCase(abs)); !ok {
			return false
		}
		rel, holdsRoot := inside(p, v.dir)
		return !inRoot || !holdsRoot || rel == "."
	})
}

// leadsToProtected reports whether a protected file may be reached by way of the symlink rel.
func (v *view) leadsToProtected(rel string) bool {
	target := foldCase(realPath(filepath.Join(v.dir, rel)))
	return slices.ContainsFunc(v.protected, func(p string) bool {
		_, ok := inside(target, foldCase(p))
		return ok
	})
}

// show turns a path relative to Root into one that the tools take.
func (v *view) show(rel string) string {
	shown, err := filepath.Rel(filepath.Clean(v.Cwd), rel)
	if err != nil {
		return filepath.Join(v.dir, rel)
	}
	return filepath.ToSlash(shown)
}

// underGit reports whether rel passes through a .git, in any spelling that some
// file system takes for it.
func underGit(rel string) bool {
	for part := range strings.SplitSeq(rel, "/") {
		part, _, _ = strings.Cut(part, ":")
		if strings.EqualFold(strings.TrimRight(part, ". "), ".git") || strings.EqualFold(part, "git~1") {
			return true
		}
	}
	return false
}

// inside returns abs relative to dir, with slashes, if it is dir or below it.
func inside(dir, abs string) (string, bool) {
	rel, err := filepath.Rel(dir, abs)
	return filepath.ToSlash(rel), err == nil && filepath.IsLocal(rel)
}

// foldCase makes paths equal that macOS takes for the same. On Windows,
// filepath.Rel does that itself.
func foldCase(path string) string {
	if runtime.GOOS == "darwin" {
		return strings.ToLower(path)
	}
	return path
}

// realPath resolves the symlinks of a path whose end need not exist yet. A
// dangling link resolves to the file that writing through it would create.
func realPath(path string) string {
	rest := ""
	for links := 0; links < 40; {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			return filepath.Join(resolved, rest)
		}
		parent := filepath.Dir(path)
		if target, err := os.Readlink(path); err == nil {
			if path = target; !filepath.IsAbs(target) {
				parent, _ = filepath.EvalSymlinks(parent) // it exists: the link is in it
				path = filepath.Join(parent, target)
			}
			links++
		} else if parent == path {
			break
		} else {
			path, rest = parent, filepath.Join(filepath.Base(path), rest)
		}
	}
	return filepath.Join(path, rest) // a loop, which opening will report
}

func realPaths(paths []string) (resolved []string) {
	for i, path := range paths {
		if path != "" && !slices.Contains(paths[:i], path) {
			resolved = append(resolved, realPath(path))
		}
	}
	return resolved
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isCheckout(dir string) bool { return exists(filepath.Join(dir, ".git")) }

// checkoutTop returns the nearest folder at or above dir that has a .git, or "".
func checkoutTop(dir string) string {
	for ; ; dir = filepath.Dir(dir) {
		if isCheckout(dir) {
			return dir
		}
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
}

// gitFolder returns the folder that a checkout's .git is, links to or, as a file, names.
func gitFolder(top string) string {
	dir := filepath.Join(top, ".git")
	text, _ := os.ReadFile(dir) // fails for a folder
	if named, ok := strings.CutPrefix(strings.TrimSpace(string(text)), "gitdir: "); ok {
		if dir = named; !filepath.IsAbs(named) {
			dir = filepath.Join(top, named)
		}
	}
	return realPath(dir)
}

// fileError words a file system error in terms of the name that the caller gave.
func fileError(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s does not exist; list_files shows what does", name)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", name, err)
}
