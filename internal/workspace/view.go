package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"mcp-agent-proxy/internal/git"
)

// A view is a Folder opened for one call. It turns the names that a caller gives into
// paths that it may use. In this package, rel is such a path: from Root, with slashes.
type view struct {
	folder    Folder
	reads     reads
	root      *os.Root
	dir       string   // Root, with its symlinks resolved
	top       string   // of the checkout that holds dir, or ""
	protected []string // Protected and the checkout's git folder, resolved too
	// forProgram is set if another program will open the names as they are given.
	forProgram bool
}

// judge returns a view that can judge paths, but not open them.
func (f Folder) judge() *view {
	v := &view{folder: f, reads: reads{f.Seen, f.ForScript}}
	if f.Root == "" {
		v.protected = realPaths(f.Protected)
		return v
	}
	v.dir = realPath(f.Root)
	v.protected = f.ownFiles(v.dir)
	if v.top = git.Top(v.dir); v.top != "" {
		v.protected = append(v.protected, realPath(git.Dir(v.top)))
	}
	return v
}

// ownFiles returns the real paths of Protected, and of their counterparts if dir is in a worktree.
func (f Folder) ownFiles(dir string) []string {
	paths := realPaths(f.Protected)
	if f.Original == "" || f.Original == f.Root {
		return paths
	}
	original := realPath(f.Original)
	for _, path := range slices.Clone(paths) {
		if rel, ok := inside(original, path); ok {
			paths = append(paths, filepath.Join(dir, rel))
		}
	}
	return paths
}

func (f Folder) open() (*view, error) {
	if f.Root == "" {
		return nil, errors.New("there is no workspace; start the proxy in a project's folder, or with --workspace")
	}
	v := f.judge()
	root, err := os.OpenRoot(v.dir)
	if err != nil {
		return nil, fmt.Errorf("open the workspace: %w", err)
	}
	v.root = root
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
	return "", fmt.Errorf("cwd %q is not a folder inside the workspace that this task may read", v.folder.Cwd)
}

// spell returns name relative to Root, without looking at the disk.
func (v *view) spell(name string) (string, error) {
	abs := name
	if !filepath.IsAbs(name) {
		abs = filepath.Join(v.dir, v.folder.Cwd, name)
	}
	roots := []string{v.dir, v.folder.Root}
	if filepath.IsAbs(name) && v.folder.Original != "" && !v.forProgram {
		// Prompts and servers name the checkout's files. In a worktree, such a path means its counterpart.
		roots = append(roots, v.folder.Original)
	}
	for _, root := range roots {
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
	if !v.canRead(spelled) || rel != spelled && !v.canRead(rel) {
		return "", errDenied(name)
	}
	return rel, nil
}

// checkChange says why the task may not change rel, which it knows as name and may read.
func (v *view) checkChange(ctx context.Context, name, rel string) error {
	if !v.folder.Rights.CanWrite(rel) {
		return errScope(name, rel)
	}
	if err := v.taskDir().CheckChange(ctx, rel); err != nil {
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
	return rel == "." || v.folder.Rights.CanRead(rel) && !v.isProtected(filepath.Join(v.dir, rel))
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
	return v.holdsProtected(realPath(filepath.Join(v.dir, rel)))
}

// holdsProtected reports whether a protected path is abs, or lies beneath it.
func (v *view) holdsProtected(abs string) bool {
	return slices.ContainsFunc(v.protected, func(p string) bool {
		_, ok := inside(foldCase(abs), foldCase(p))
		return ok
	})
}

// show turns a path relative to Root into one that the tools take.
func (v *view) show(rel string) string {
	shown, err := filepath.Rel(filepath.Clean(v.folder.Cwd), rel)
	if err != nil {
		return filepath.Join(v.dir, rel)
	}
	return filepath.ToSlash(shown)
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
