package workspace

import (
	"cmp"
	"context"
	"path/filepath"

	"mcp-agent-proxy/internal/git"
)

// OpenRepo opens the repository of the workspace, which may be a subfolder of its
// checkout. What f may not read stays out of snapshots and worktrees.
func (f Folder) OpenRepo(ctx context.Context, worktreesDir string) (*git.Repo, error) {
	v, err := f.open()
	if err != nil {
		return nil, err
	}
	v.close() // the rules only judge paths
	return git.OpenRepo(ctx, git.RepoOptions{Workspace: v.dir, WorktreesDir: worktreesDir, Environ: f.Environ, Rules: repoRules{v}})
}

// repoRules holds a repository to the file tools' rules.
type repoRules struct{ view *view }

func (r repoRules) CanRead(path string) bool  { return r.view.canRead(path) }
func (r repoRules) CanWrite(path string) bool { return r.view.folder.Rights.CanWrite(path) }

// CanReadOutside applies the workspace's rules as if it began at the checkout's top.
func (r repoRules) CanReadOutside(top, path string) bool {
	return r.view.folder.Rights.CanRead(path) && !r.view.isProtected(filepath.Join(top, path))
}

func (v *view) gitEnviron() []string {
	return git.WorkspaceLast(v.folder.Environ, cmp.Or(v.folder.Original, v.folder.Root))
}

// taskDir knows which changes a worktree's branch can carry, if Root is in one.
func (v *view) taskDir() git.TaskDir {
	dir := git.TaskDir{Root: v.dir, Top: v.top, Environ: v.gitEnviron}
	if v.folder.Original != v.folder.Root {
		dir.Original = v.folder.Original
	}
	return dir
}
