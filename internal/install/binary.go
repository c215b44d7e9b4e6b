package install

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/semver"

	"mcp-agent-proxy/internal/atomicfile"
	"mcp-agent-proxy/internal/editors"
	"mcp-agent-proxy/internal/lazy"
	"mcp-agent-proxy/internal/paths"
	"mcp-agent-proxy/internal/wire"
)

// An editor must not be given a binary that will vanish, so it gets a copy. All
// editors share one, and so are upgraded together: an older version refuses a store
// that a newer one has migrated. It is not in the state directory, which sandboxed
// programs cannot read.

// copyPath returns where the copy is kept, or "" if there is no home directory.
func copyPath(env paths.Env) string {
	if runtime.GOOS == "windows" {
		return paths.Below(env.ProgramsDir(), "mcp-agent-proxy/mcp-agent-proxy.exe")
	}
	return paths.Below(env.ProgramsDir(), "mcp-agent-proxy/mcp-agent-proxy")
}

// managedFolder matches the folders whose content a tool deletes as it likes: the
// packages of npx, npm and the like, and what 'go run' builds and caches.
var managedFolder = lazy.Regexp(`/(node_modules|go-build\d*|[0-9a-f]{64}-d)/`)

// willVanish reports whether binary is in a place that lasts less long than the home directory.
func willVanish(binary string, env paths.Env) bool {
	for _, temporary := range []string{os.TempDir(), "/tmp", "/var/tmp"} { // on macOS, TMPDIR is another folder
		if isBelow(binary, temporary) && !isBelow(env.Home(), temporary) {
			return true
		}
	}
	return managedFolder().MatchString(filepath.ToSlash(binary))
}

func isBelow(path, folder string) bool {
	for dir := path; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if paths.Same(dir, folder) {
			return true
		}
	}
	return false
}

// planCopy makes the entries name the copy if the binary will vanish, and notes whether that must be written.
func (j *job) planCopy(ctx context.Context) error {
	env := paths.Env(j.opts.Environ)
	if !willVanish(j.opts.Binary, env) {
		return nil
	}
	path := copyPath(env)
	if path == "" {
		return fmt.Errorf("%s will not last, and there is no home directory for a copy; set HOME, or move it to a lasting folder", j.opts.Binary)
	}
	content, err := os.ReadFile(j.opts.Binary)
	if err != nil {
		return err
	}
	j.opts.Binary = path
	old, err := os.ReadFile(path)
	if bytes.Equal(old, content) {
		return nil
	}
	if version := versionOf(ctx, path, env); isNewer(version, j.opts.Version) {
		j.note("The editor runs the copy in %s, which stays, since its version %s is newer than this one. To go back to %s, delete the copy and install again.",
			filepath.Dir(path), version, j.opts.Version)
		return nil
	}
	j.newBinary = content
	if errors.Is(err, fs.ErrNotExist) {
		j.report.Changed = append(j.report.Changed, Change{Path: path, Action: "create"})
		j.note("The editor runs a copy of this binary, in %s. To upgrade it, run install with a newer version.", filepath.Dir(path))
	} else {
		j.report.Changed = append(j.report.Changed, Change{Path: path, Action: "edit"})
		j.note("Every editor that runs the copy in %s now gets this version. Open windows keep the old one until they restart.", filepath.Dir(path))
	}
	return nil
}

// versionOf asks a binary of the proxy for its version. One that is missing or broken has none.
func versionOf(ctx context.Context, binary string, env paths.Env) string {
	ctx, cancel := context.WithTimeout(ctx, time.Minute) // a virus scanner may read it first
	defer cancel()
	cmd := exec.CommandContext(ctx, binary, "version", "--json")
	cmd.Env = env
	cmd.WaitDelay = time.Second
	out, _ := cmd.Output()
	return wire.String(wire.Get(out, "version"))
}

// isNewer compares two versions. A build without a number, such as "dev", is neither newer nor older.
func isNewer(a, b string) bool {
	a, b = "v"+strings.TrimPrefix(a, "v"), "v"+strings.TrimPrefix(b, "v")
	return semver.IsValid(b) && semver.Compare(a, b) > 0
}

// writeBinary replaces the program at path, and leaves alone the processes that run the old one.
func writeBinary(path string, content []byte) error {
	draft, err := atomicfile.Prepare(path, content, 0o755)
	if err != nil {
		return err
	}
	defer draft.Discard()
	if runtime.GOOS != "windows" || !paths.Exists(path) {
		return draft.Commit()
	}
	// Windows lets a running program be moved, but not replaced or deleted.
	old := filepath.Join(filepath.Dir(path), asidePrefix+rand.Text())
	if err := os.Rename(path, old); err != nil {
		return err
	}
	if err := draft.Commit(); err != nil {
		return errors.Join(err, os.Rename(old, path))
	}
	removeAside(filepath.Dir(path))
	return nil
}

const asidePrefix = "old-"

// removeAside deletes the earlier versions in dir that no longer run.
func removeAside(dir string) {
	entries, _ := os.ReadDir(dir) // without the folder there are none
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), asidePrefix) {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // it still runs; the next upgrade or uninstall tries again
		}
	}
}

// dropCopy deletes the copy, if this job took away the last entry that runs it. The editor's files are written by now.
func (j *job) dropCopy() {
	path := copyPath(j.opts.Environ)
	// This editor has stopped using the copy after a full uninstall, or an install of a lasting binary.
	// An uninstall that has no receipt leaves the servers' own entries as they are.
	leftCopy := j.receipts.own.undone || j.opts.Binary != "" && !paths.Same(j.opts.Binary, path)
	if !leftCopy || !paths.Exists(path) || !paths.Same(j.formerBinary, path) || j.isStillRun(path) {
		return
	}
	if !j.opts.DryRun {
		dir := filepath.Dir(path)
		removeAside(dir)
		if err := os.Remove(path); err != nil {
			j.note("No editor needs %s now, but it could not be deleted, as on Windows while it runs. Delete it once the editor is closed.", dir)
			return
		}
		_ = os.Remove(dir) // it stays if it holds anything else
	}
	j.report.Changed = append(j.report.Changed, Change{Path: path, Action: "delete"})
}

// isStillRun reports whether the settings of any editor start binary after this job, or cannot be read and so might.
func (j *job) isStillRun(binary string) bool {
	for _, client := range editors.Names() {
		files := editors.UserFiles(client, j.opts.Environ)
		if client == j.opts.Client {
			files = slices.Concat(files, j.targets, j.receipts.own.editorFiles())
		}
		for _, r := range j.receipts.others {
			if r.client == client {
				files = append(files, r.editorFiles()...)
			}
		}
		if slices.ContainsFunc(files, func(path string) bool { return j.mayStart(client, path, binary) }) {
			return true
		}
	}
	return false
}

// editorFiles returns the files with the proxy's entry, and those where an adopted server may have an entry of its own.
func (r *receipt) editorFiles() []string {
	files := slices.Clone(r.Targets)
	for _, m := range r.Moved {
		files = append(files, m.File)
	}
	return files
}

func (j *job) mayStart(client, path, binary string) bool {
	data, err := os.ReadFile(path)
	if j.files.isOpen(path) { // a dry run has not written it
		data, err = j.files.openText(path).bytes(), nil
	}
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	editor, err := editors.Parse(path, client, data, j.opts.Environ)
	return err != nil || slices.ContainsFunc(editor.Servers, func(s editors.Server) bool { return paths.Same(s.Entry.Command, binary) })
}

// isOtherBuild reports whether command is the copy, and differs from the program that is running.
func isOtherBuild(command string, env paths.Env) bool {
	self, err := os.Executable()
	if err != nil || !paths.Same(command, copyPath(env)) || paths.Same(command, self) {
		return false
	}
	ours, ourErr := os.ReadFile(self)
	theirs, theirErr := os.ReadFile(command)
	return ourErr == nil && theirErr == nil && !bytes.Equal(ours, theirs)
}
