package git

import (
	"context"
	"fmt"
	"strings"

	"mcp-agent-proxy/internal/proc"
	"mcp-agent-proxy/internal/task"
)

// Tip returns a branch's commit, or "" if it cannot be found.
func (r *Repo) Tip(ctx context.Context, branch string) string {
	commit, _ := r.git.findCommit(ctx, branchRef(branch))
	return commit
}

// ApplySince returns the command that applies what a branch has gained since it was at tip, if anything.
func (r *Repo) ApplySince(ctx context.Context, branch, tip string) string {
	same, err := r.git.sameFiles(ctx, tip, branchRef(branch))
	if same || err != nil {
		return ""
	}
	return r.applyCommand(tip, branch)
}

// applyCommand is not a merge or a cherry-pick: those refuse a checkout with
// uncommitted changes to the same files, and a merge would commit the snapshot.
func (r *Repo) applyCommand(from, branch string) string {
	return proc.ShellLine("git", "-C", r.git.dir, "diff-tree", "-p", "--binary", from, branch, "--") + " | " +
		proc.ShellLine("git", "-C", r.git.dir, "apply") + " --whitespace=nowarn"
}

// describe reports on a branch as against the snapshot. Its diffstat also names what has changed since from,
// outside the owner's write scope: only the file tools keep to a scope, and commands and external agents may not.
func (r *Repo) describe(ctx context.Context, branch, snapshot, from, label, owner string) (*task.Branch, error) {
	tip := branchRef(branch)
	stat, err := r.git.text(ctx, "diff-tree", "-r", "--find-renames", "--stat=100", "--stat-graph-width=10", "--stat-count=20", snapshot, tip, "--")
	if err != nil {
		return nil, err
	}
	b := &task.Branch{Label: label, Name: branch, Diffstat: stat}
	if stat != "" {
		b.Apply = r.applyCommand(snapshot, branch)
	}
	pairs, err := r.countedPairs(ctx, snapshot, tip)
	if err != nil {
		return nil, err
	}
	for _, p := range pairs {
		b.Changes = append(b.Changes, p.Change)
	}
	if from != snapshot {
		if pairs, err = r.filePairs(ctx, from, tip); err != nil {
			return nil, err
		}
	}
	var outOfScope []string
	for _, p := range pairs {
		if !r.canWrite(p.fromTop) {
			outOfScope = append(outOfScope, p.fromTop)
		}
	}
	notePaths(b, "changed outside the "+owner+"'s write scope", outOfScope)
	return b, nil
}

// notePaths adds a line about some paths, if there are any, to b's diffstat.
func notePaths(b *task.Branch, what string, paths []string) {
	const most = 10
	if len(paths) == 0 {
		return
	}
	list := strings.Join(paths[:min(len(paths), most)], ", ")
	if len(paths) > most {
		list += fmt.Sprintf(", and %d more", len(paths)-most)
	}
	if b.Diffstat != "" {
		b.Diffstat += "\n"
	}
	b.Diffstat += "[" + what + ": " + list + "]"
}
