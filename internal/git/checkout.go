package git

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// ErrNoRepository is matched by the error for a folder outside any git repository.
var ErrNoRepository = errors.New("not in a git repository")

// A Checkout reads the state of one folder in a git checkout. Its paths start at
// that folder, have slashes, and never lead above it.
type Checkout struct {
	git    runner
	top    string // of the whole checkout
	prefix string // from top to the folder: "" or a path that ends in a slash
}

// Open finds the checkout that holds dir. Git gets a part of environ.
func Open(ctx context.Context, dir string, environ []string) (*Checkout, error) {
	g, err := newRunner(ctx, dir, environ)
	if err != nil {
		return nil, err
	}
	out, err := g.text(ctx, "rev-parse", "--show-toplevel", "--show-prefix")
	if exitCode(err) == exitFatal && Top(dir) == "" {
		return nil, fmt.Errorf("the workspace %s is %w", dir, ErrNoRepository)
	}
	if err != nil {
		return nil, err
	}
	top, prefix, _ := strings.Cut(out, "\n")
	return &Checkout{g, filepath.FromSlash(top), prefix}, nil
}

// Branch returns the current branch, or "" if HEAD is detached.
func (c *Checkout) Branch(ctx context.Context) (string, error) {
	return c.git.text(ctx, "branch", "--show-current")
}

// Status lists the changed and untracked files, as git status does.
func (c *Checkout) Status(ctx context.Context) ([]Change, error) {
	changes, err := c.git.changes(ctx, c.prefix)
	return slices.DeleteFunc(changes, Change.hidden), err
}

// Tracked lists the files in and below dir that git tracks.
func Tracked(ctx context.Context, dir string, environ []string) ([]string, error) {
	return listIndex(ctx, dir, environ)
}

// TrackedIgnored lists the files in and below dir that git tracks although an
// ignore rule matches them. Git does not ignore those.
func TrackedIgnored(ctx context.Context, dir string, environ []string) ([]string, error) {
	return listIndex(ctx, dir, environ, "--ignored", "--exclude-standard")
}

func listIndex(ctx context.Context, dir string, environ []string, options ...string) ([]string, error) {
	g := runner{dir: dir, env: gitEnviron(environ), limit: maxOutput} // ls-files runs no filter
	return g.fields(ctx, append([]string{"ls-files", "-z", "--cached"}, options...)...)
}

// A Commit is one entry of the log.
type Commit struct {
	ID      string
	ShortID string
	Date    string // the author's, in RFC 3339
	Author  string
	Subject string
}

// Log lists commits, newest first. ref is a commit or a range, by default HEAD.
// Only commits that change path count; "." is the whole folder. A limit of 0 lists all.
func (c *Checkout) Log(ctx context.Context, ref, path string, limit int) ([]Commit, error) {
	revisions, err := c.git.resolveRange(ctx, ref)
	if err != nil || revisions == "" {
		return nil, err
	}
	args := []string{"log", "-z", "--no-show-signature", "--no-follow", "--no-patch", "--encoding=UTF-8", "--format=%H%x00%h%x00%aI%x00%an%x00%s"}
	if limit > 0 {
		args = append(args, "--max-count="+strconv.Itoa(limit))
	}
	args = append(args, revisions, "--")
	if path != "." || c.prefix != "" {
		args = append(args, literal(path))
	}
	fields, err := c.git.fields(ctx, args...)
	if err != nil {
		return nil, err
	}
	var commits []Commit
	for ; len(fields) >= 5; fields = fields[5:] {
		commits = append(commits, Commit{ID: fields[0], ShortID: fields[1], Date: fields[2], Author: fields[3], Subject: fields[4]})
	}
	return commits, nil
}

// literal is the pathspec for a path, whatever glob characters it holds.
func literal(path string) string { return ":(literal)" + path }
