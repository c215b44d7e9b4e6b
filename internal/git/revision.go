package git

import (
	"cmp"
	"context"
	"fmt"
	"strings"
)

// Commit returns the id of the commit that a revision names.
func (r *Repo) Commit(ctx context.Context, revision string) (string, error) {
	return r.git.requireCommit(ctx, revision)
}

// findCommit returns the id of the commit that rev names, or "" if it names none.
// A file or folder, such as HEAD:.env, is not a commit.
func (g runner) findCommit(ctx context.Context, rev string) (string, error) {
	if strings.HasPrefix(rev, "-") || strings.HasPrefix(rev, "^") {
		return "", nil
	}
	id, err := g.text(ctx, "rev-parse", "--quiet", "--verify", rev+"^{commit}")
	if exitCode(err) == exitNo {
		return "", nil
	}
	return id, err
}

// requireCommit is findCommit for a rev that has to exist.
func (g runner) requireCommit(ctx context.Context, rev string) (string, error) {
	id, err := g.findCommit(ctx, rev)
	if err == nil && id == "" {
		err = fmt.Errorf("%q is not a commit, branch or tag of this repository", rev)
	}
	return id, err
}

// resolveRange turns a caller's commit or range into commit ids, which git cannot
// take for an option or a file. With no ref and no commit yet, it returns "".
func (g runner) resolveRange(ctx context.Context, ref string) (string, error) {
	if ref == "" || ref == "HEAD" {
		return g.findCommit(ctx, "HEAD")
	}
	for _, dots := range []string{"...", ".."} {
		if from, to, ok := strings.Cut(ref, dots); ok {
			from, fromErr := g.requireCommit(ctx, cmp.Or(from, "HEAD"))
			to, toErr := g.requireCommit(ctx, cmp.Or(to, "HEAD"))
			return from + dots + to, cmp.Or(fromErr, toErr)
		}
	}
	return g.requireCommit(ctx, ref)
}

// findObjects returns the id that each of our own revisions names, or "" if it names nothing.
// It asks one git for them all, since starting git takes far longer than a look-up.
func (g runner) findObjects(ctx context.Context, revs ...string) ([]string, error) {
	out, err := g.withLines(revs).text(ctx, "cat-file", "--batch-check=%(objectname)")
	if err != nil {
		return nil, err
	}
	ids := strings.Split(out, "\n")
	if len(ids) != len(revs) {
		return nil, fmt.Errorf("git cat-file: %d answers for %q", len(ids), revs)
	}
	for i, id := range ids {
		if strings.Contains(id, " ") { // as in "REV missing"
			ids[i] = ""
		}
	}
	return ids, nil
}

// sameFiles reports whether two commits or trees hold the same files.
func (g runner) sameFiles(ctx context.Context, a, b string) (bool, error) {
	out, err := g.text(ctx, "rev-parse", a+"^{tree}", b+"^{tree}")
	treeA, treeB, _ := strings.Cut(out, "\n")
	return treeA == treeB, err
}

func branchRef(branch string) string { return "refs/heads/" + branch }
