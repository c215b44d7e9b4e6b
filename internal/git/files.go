package git

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/task"
)

// A FilePair is one file that differs between two commits.
type FilePair struct {
	task.Change
	Before, After File

	fromTop string
}

// A File is one side of a FilePair. The zero File is no file.
type File struct {
	mode, id string
}

const submoduleMode = "160000"

// Exists reports whether there is a file.
func (f File) Exists() bool { return f.id != "" }

// ID names the file's blob.
func (f File) ID() string { return f.id }

// Mode returns the mode that the file usually has on a disk.
func (f File) Mode() fs.FileMode {
	switch f.mode {
	case "120000":
		return fs.ModeSymlink
	case "100755":
		return 0o755
	}
	return 0o644
}

// FilePairs lists the files that differ between two commits, other than the denied ones.
func (r *Repo) FilePairs(ctx context.Context, from, to string) ([]FilePair, error) {
	pairs, err := r.countedPairs(ctx, from, to)
	return slices.DeleteFunc(pairs, func(p FilePair) bool { return !r.canRead(p.fromTop) }), err
}

// filePairs lists the files that differ between two commits, without reading them.
func (r *Repo) filePairs(ctx context.Context, from, to string) ([]FilePair, error) {
	fields, err := r.git.fields(ctx, "diff-tree", "-r", "-z", "--raw", "--no-renames", from, to, "--")
	pairs, _ := r.parsePairs(fields)
	return pairs, err
}

// countedPairs is filePairs with the lines that each file gains and loses.
func (r *Repo) countedPairs(ctx context.Context, from, to string) ([]FilePair, error) {
	fields, err := r.git.fields(ctx, "diff-tree", "-r", "-z", "--raw", "--numstat", "--no-renames", from, to, "--")
	pairs, rest := r.parsePairs(fields)
	stats := parseNumstat(rest)
	for i := range min(len(pairs), len(stats)) { // git lists the same files again, in the same order
		p := &pairs[i]
		p.Added, p.Removed, p.Binary = stats[i].Added, stats[i].Removed, stats[i].Binary
	}
	return pairs, err
}

// parsePairs reads what --raw -z prints, and returns the fields that follow that.
func (r *Repo) parsePairs(fields []string) (pairs []FilePair, rest []string) {
	for ; len(fields) >= 2 && strings.HasPrefix(fields[0], ":"); fields = fields[2:] {
		about := strings.Fields(fields[0][1:]) // :MODE MODE ID ID STATUS
		pair := FilePair{Change: task.Change{Path: r.fromWorkspace(fields[1])}, fromTop: fields[1]}
		if about[4] != "A" {
			pair.Before = File{about[0], about[2]}
		}
		if about[4] != "D" {
			pair.After = File{about[1], about[3]}
		}
		pairs = append(pairs, pair)
	}
	return pairs, fields
}

// Contents returns, by id, the contents of the pairs' files that are no larger than maxBytes.
func (r *Repo) Contents(ctx context.Context, pairs []FilePair, maxBytes int64) (map[string][]byte, error) {
	var ids []string
	for _, p := range pairs {
		for _, file := range []File{p.Before, p.After} {
			if file.Exists() && file.mode != submoduleMode {
				ids = append(ids, file.id)
			}
		}
	}
	return r.git.readBlobs(ctx, ids, maxBytes)
}

// fromWorkspace turns a path from the checkout's top into one from the workspace.
func (r *Repo) fromWorkspace(path string) string {
	rel, _ := filepath.Rel(filepath.Clean(r.prefix), path) // both start at the top
	return filepath.ToSlash(rel)
}

// Span returns the commits between which a branch of the top-level run root holds its changes.
func (r *Repo) Span(ctx context.Context, root string, b task.Branch) (base, tip string, err error) {
	tip, err = r.git.findCommit(ctx, branchRef(b.Name))
	if err != nil {
		return "", "", err
	}
	if tip == "" {
		return "", "", fmt.Errorf("the branch %s is no longer in the repository; restore it, or start a new run", b.Name)
	}
	if b.Base != "" {
		return b.Base, tip, nil
	}
	base, err = r.git.requireCommit(ctx, snapshotRefs+root)
	return base, tip, err
}
