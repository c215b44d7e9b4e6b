package workspace

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// committable splits off the changes that no commit of ours may hold: denied
// files, and repositories of their own.
func (r *Repo) committable(all []change) (changes []change, others []string) {
	for _, c := range all {
		if strings.HasSuffix(c.path, "/") || !r.shares(c.path) {
			others = append(others, c.path)
		} else {
			changes = append(changes, c)
		}
	}
	return changes, others
}

// writeTree stores the tree of head ("" for none) with these changes of g's
// checkout made to it. It uses an index of its own.
func (r *Repo) writeTree(ctx context.Context, g git, head string, changes []change) (string, error) {
	temp, err := os.MkdirTemp(r.dir, "index-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(temp) }()
	g = g.withIndex(filepath.Join(temp, "index"))
	if head != "" {
		if err := g.do(ctx, "read-tree", head); err != nil {
			return "", err
		}
	}
	var gone, present []string
	for _, c := range changes {
		if c.gone() {
			gone = append(gone, c.path)
		} else {
			present = append(present, c.path)
		}
	}
	if err := g.feed(gone).do(ctx, "update-index", "--force-remove", "-z", "--stdin"); err != nil {
		return "", err
	}
	if err := g.feed(present).do(ctx, "update-index", "--add", "--remove", "--replace", "-z", "--stdin"); err != nil {
		return "", err
	}
	return g.run(ctx, "write-tree")
}

// commitTree commits a tree on top of parents, of which "" is none. If that
// would add nothing to a sole parent, it returns the parent.
func (r *Repo) commitTree(ctx context.Context, tree, message string, parents ...string) (string, error) {
	args := []string{"commit-tree", "--no-gpg-sign", tree}
	var distinct []string
	for _, parent := range parents {
		if parent != "" && !slices.Contains(distinct, parent) {
			distinct, args = append(distinct, parent), append(args, "-p", parent)
		}
	}
	if len(distinct) == 1 {
		if same, err := r.sameFiles(ctx, tree, distinct[0]); err != nil || same {
			return distinct[0], err
		}
	}
	g := r.git
	g.input = strings.ReplaceAll(message, "\x00", "") + "\n"
	return g.run(ctx, args...)
}

func (r *Repo) sameFiles(ctx context.Context, a, b string) (bool, error) {
	out, err := r.git.run(ctx, "rev-parse", a+"^{tree}", b+"^{tree}")
	treeA, treeB, _ := strings.Cut(out, "\n")
	return treeA == treeB, err
}
