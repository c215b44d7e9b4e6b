// Package assets finds and reads the files in which a project and its user tell
// coding agents how to work: AGENTS.md and CLAUDE.md, subagent files, skills, and
// the scripts in .claude/workflows.
//
// A project's files may come from a stranger. They are read only through the
// file system that the caller gives, which decides what is denied and where a link
// may lead. Nothing in them is run or expanded, and every read has a bound.
// Where the user and the project use one name, the user's file counts, so a cloned
// repository cannot stand in for it.
//
// Nothing is cached or watched: each call reads the files as they are.
package assets

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"unicode"

	"mcp-agent-proxy/internal/paths"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/text"
)

const (
	// maxFileBytes bounds a subagent file, a skill, or a file of a skill.
	maxFileBytes = 1 << 20
	// maxEntries bounds the entries that are looked at in one place for one kind of asset.
	maxEntries   = 5000
	maxNameBytes = 64
)

// A Library is the assets that one run can use.
type Library struct {
	// Project is the workspace, or nil. It must refuse to open a pipe or a device.
	Project fs.FS
	// User locates the user's own assets. It is nil if the run is not to have them.
	User paths.Env
}

// A UserDir is a folder of the user's own as a file system, whose links may lead anywhere.
type UserDir string

// Open implements fs.FS. It opens only a folder or a regular file, since a pipe could block forever.
func (d UserDir) Open(name string) (fs.File, error) {
	files := os.DirFS(string(d))
	info, err := fs.Stat(files, name)
	switch {
	case errors.Is(err, syscall.ENOTDIR):
		return nil, fs.ErrNotExist
	case err != nil:
		return nil, err
	case !info.IsDir() && !info.Mode().IsRegular():
		return nil, errNotFile
	}
	return files.Open(name)
}

// A place is a folder that holds one kind of asset.
type place struct {
	files fs.FS
	dir   string // in files
	home  string // the absolute path of files if they are the user's, else ""
}

// show returns the path of a file of the place as people know it.
func (p place) show(name string) string {
	if p.home == "" {
		return name
	}
	return filepath.Join(p.home, name)
}

// places returns the folders named kind in each tool's folder, such as .claude, with the user's first.
func (l Library) places(kind string, tools ...string) (all []place) {
	for _, tool := range tools {
		home := paths.Below(l.User.Home(), tool)
		if moved := l.User.Get("CLAUDE_CONFIG_DIR"); tool == ".claude" && moved != "" {
			home = l.User.Abs(moved)
		}
		if l.User != nil && home != "" {
			all = append(all, place{files: UserDir(home), dir: kind, home: home})
		}
	}
	for _, tool := range tools {
		if l.Project != nil {
			all = append(all, place{files: l.Project, dir: path.Join(tool, kind)})
		}
	}
	return all
}

// list returns the paths of what is in the place, and in its folders down to depth more levels.
// It follows links to folders, as people keep their assets in a repository of dotfiles.
func (p place) list(depth int) []string {
	var found []string
	dirs := []string{p.dir}
	for range depth + 1 {
		var below []string
		for _, dir := range dirs {
			entries, _ := fs.ReadDir(p.files, dir) // what cannot be listed holds no assets
			for _, entry := range entries {
				if len(found) == maxEntries {
					return found
				}
				name := path.Join(dir, entry.Name())
				found = append(found, name)
				if entry.IsDir() || entry.Type() == fs.ModeSymlink {
					below = append(below, name)
				}
			}
		}
		dirs = below
	}
	return found
}

var (
	errNotFile = errors.New("it is not a regular file")
	errNotText = errors.New("it is not text; save it as UTF-8")
)

// readStart returns at most maxBytes of a file's text, and whether there is more.
func readStart(files fs.FS, name string, maxBytes int) (data []byte, more bool, err error) {
	file, err := files.Open(name)
	if err != nil {
		return nil, false, withoutPath(err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.IsDir() {
		return nil, false, errNotFile
	}
	limit := 2*int64(maxBytes) + 4 // in UTF-16: the mark, and a character more than fits
	saved, err := text.ReadRaw(file, info.Size(), limit)
	if err != nil {
		return nil, false, withoutPath(err)
	}
	decoded := text.Decode(saved)
	data = decoded[:min(len(decoded), maxBytes)]
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, false, errNotText
	}
	return data, len(decoded) > maxBytes, nil
}

// withoutPath leaves it to the caller to name the file, as people know it.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// prose returns text for a model to read. A stray byte of another encoding is no reason to lose the rest.
func prose(data []byte) string {
	return text.UnixLines(strings.ToValidUTF8(string(data), "\uFFFD"))
}

// lostCharacters is the note on a file for which isGarbled holds.
const lostCharacters = "has characters that are not UTF-8, which the agent did not get; save it as UTF-8"

// isGarbled reports whether prose had to replace bytes of text. One at its end may be only where a read stopped.
func isGarbled(text string) bool {
	return strings.Contains(strings.TrimSuffix(text, "\uFFFD"), "\uFFFD")
}

// ReadText returns the whole text of a file that a model is to read.
func ReadText(files fs.FS, name string) (string, error) {
	data, more, err := readStart(files, name, maxFileBytes)
	if more {
		return "", fmt.Errorf("it is larger than the limit of %d MiB", maxFileBytes>>20)
	}
	return prose(data), err
}

// Name returns the form in which an asset's name is compared and shown: one short
// word in lower case. So a list of names carries no other text of a repository's.
func Name(written string) string {
	words := strings.FieldsFunc(strings.ToLower(written), func(r rune) bool {
		return !unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) && !strings.ContainsRune("_.:", r)
	})
	name := strings.Join(words, "-")
	return strings.ToValidUTF8(name[:min(len(name), maxNameBytes)], "")
}

// Suggest ends a message on an unknown name with the nearest of known, or else with the first few.
func Suggest(name string, known []string) string {
	if near := task.Suggest(name, known); near != "" || len(known) == 0 {
		return near
	}
	return "; there are: " + task.Clip(strings.Join(known, ", "), 1000)
}

// stem is a file's name without its folder and extension.
func stem(name string) string { return strings.TrimSuffix(path.Base(name), path.Ext(name)) }
