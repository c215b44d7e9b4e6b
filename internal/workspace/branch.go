package workspace

import (
	"context"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/proc"
	"mcp-agent-proxy/internal/task"
)

// describe reports on a branch as against the snapshot.
func (r *Repo) describe(ctx context.Context, branch, snapshot, label string) (*task.Branch, error) {
	stat, err := r.git.run(ctx, "diff-tree", "-r", "--find-renames", "--stat=100", "--stat-graph-width=10", "--stat-count=20", snapshot, "refs/heads/"+branch, "--")
	if err != nil {
		return nil, err
	}
	b := &task.Branch{Label: label, Name: branch, Diffstat: stat}
	if stat != "" {
		b.Apply = r.applyCommand(snapshot, branch)
	}
	return b, nil
}

// applyCommand is not a merge or a cherry-pick: those refuse a checkout with
// uncommitted changes to the same files, and a merge would commit the snapshot.
func (r *Repo) applyCommand(from, branch string) string {
	return proc.ShellLine("git", "-C", r.git.dir, "diff-tree", "-p", "--binary", from, branch, "--") + " | " +
		proc.ShellLine("git", "-C", r.git.dir, "apply") + " --whitespace=nowarn"
}

// Tip returns a branch's commit, or "" if it cannot be found.
func (r *Repo) Tip(ctx context.Context, branch string) string {
	commit, _ := r.git.commit(ctx, "refs/heads/"+branch)
	return commit
}

// ApplySince returns the command that applies what a branch has gained since it was at tip, if anything.
func (r *Repo) ApplySince(ctx context.Context, branch, tip string) string {
	if same, err := r.sameFiles(ctx, tip, "refs/heads/"+branch); same || err != nil {
		return ""
	}
	return r.applyCommand(tip, branch)
}

// noteStrays names in b's diffstat what it has changed since from, outside its owner's
// write scope. Only the file tools keep to a scope; commands and external agents may not.
func (r *Repo) noteStrays(ctx context.Context, b *task.Branch, from, owner string) error {
	changed, err := r.git.list(ctx, "diff-tree", "-r", "-z", "--name-only", from, "refs/heads/"+b.Name, "--")
	if strays := slices.DeleteFunc(changed, r.inScope); len(strays) > 0 {
		b.Diffstat = withNote(b.Diffstat, "changed outside the %s's write scope: %s", owner, firstOf(strays))
	}
	return err
}

// inScope judges a path from the checkout's top.
func (r *Repo) inScope(path string) bool {
	rel, ok := strings.CutPrefix(path, r.prefix)
	return ok && r.workspace.Rights.CanWrite(rel)
}

func firstOf(paths []string) string { return strings.Join(paths[:min(len(paths), 10)], ", ") }
