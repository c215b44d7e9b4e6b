package proc

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
)

// LookPath finds the program that Start would run. A name is sought on env's
// PATH, or on ours if env has none. PATH's relative entries are skipped: they
// would let the files of a workspace stand in for a program.
func LookPath(command, dir string, env []string) (string, error) {
	if filepath.Base(command) != command {
		if !filepath.IsAbs(command) {
			command = filepath.Join(dir, command)
		}
		command, err := filepath.Abs(command)
		if err != nil {
			return "", err
		}
		path, err := exec.LookPath(command)
		if errors.Is(err, fs.ErrNotExist) {
			err = &exec.Error{Name: command, Err: missingFile{}}
		}
		return path, err
	}
	folders, _ := LookupEnv(env, "PATH")
	for _, folder := range filepath.SplitList(cmp.Or(folders, os.Getenv("PATH"))) {
		if !filepath.IsAbs(folder) {
			continue
		}
		// Given a path, exec checks the mode on Unix and tries PATHEXT on Windows.
		if path, err := exec.LookPath(filepath.Join(folder, command)); err == nil {
			return path, nil
		}
	}
	return "", &exec.Error{Name: command, Err: exec.ErrNotFound}
}

// missingFile is exec.ErrNotFound without its mention of PATH.
type missingFile struct{}

func (missingFile) Error() string { return "executable file not found" }
func (missingFile) Unwrap() error { return exec.ErrNotFound }
