package config

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/paths"
)

// A project is one member of "projects".
type project struct {
	node     configfile.Node
	dir      string // "" if its key cannot be expanded
	settings settings
}

// applyProject lays the settings of the workspace's project over the file's.
func (l *loader) applyProject(f *file) {
	projects := l.readProjects(f)
	// Editors offer a repository's servers in its subfolders and git worktrees too.
	// Rights and paths are relative to a workspace, and so are not inherited.
	above := foldersAbove(l.cfg.Workspace, l.in.env)
	for _, folder := range append(above, l.cfg.Workspace) {
		original := paths.InMainWorktree(folder)
		for _, p := range projects {
			if paths.Same(p.dir, original) {
				l.inherit(&f.settings, p.forWorktree(folder), folder)
			}
		}
		for _, p := range projects {
			if folder != l.cfg.Workspace && paths.Same(p.dir, folder) {
				l.inherit(&f.settings, &p.settings, folder)
			}
		}
	}
	for _, p := range projects {
		if paths.Same(p.dir, l.cfg.Workspace) {
			l.check(strict.Decode(p.node, &f.settings))
		}
	}
}

// projectOf returns the key of the project that holds a server's entry, or "" for one at the file's top.
func projectOf(server configfile.Node) string {
	rest, inProject := strings.CutPrefix(server.Path(), "projects.")
	if !inProject {
		return ""
	}
	return strings.TrimSuffix(rest, ".mcpServers."+server.Key)
}

// readProjects checks every project's settings, so that a typo shows wherever the proxy starts.
func (l *loader) readProjects(f *file) []project {
	var projects []project
	for _, key := range slices.Sorted(maps.Keys(f.Projects)) {
		p := project{node: f.Projects[key].Node}
		l.check(strict.Decode(p.node, &p.settings))
		for _, n := range p.settings.MCPServers {
			_, _, err := readOwnEntry(n)
			l.check(err)
		}
		x := l.expander()
		dir := x.path(key)
		if x.problem() == "" {
			p.dir = dir
			l.cfg.Projects = append(l.cfg.Projects, dir)
		}
		projects = append(projects, p)
	}
	return projects
}

// inherit adds the env files, servers, deniedTools and askTools of the project in folder.
func (l *loader) inherit(into, from *settings, folder string) {
	into.EnvFile = append(into.EnvFile, from.EnvFile...)
	into.MCPServers = append(into.MCPServers, from.MCPServers...)
	into.DeniedTools = append(into.DeniedTools, from.DeniedTools...)
	into.AskTools = append(into.AskTools, from.AskTools...)
	for _, n := range from.EnvFile {
		l.inherited[n.Node] = folder
	}
	for _, n := range from.MCPServers {
		l.inherited[n] = folder
	}
}

// forWorktree returns the project's settings without the servers that are for its own checkout alone.
func (p project) forWorktree(folder string) *settings {
	s := p.settings
	if strings.HasPrefix(folder, p.dir+string(filepath.Separator)) { // as Claude Code's are; there it finds the project's files
		return &s
	}
	s.MCPServers = slices.DeleteFunc(slices.Clone(s.MCPServers), func(n configfile.Node) bool {
		return n.Get("worktrees").Text() == "false"
	})
	return &s
}

// workspaceOf returns what ${workspaceFolder} means in a setting.
func (l *loader) workspaceOf(n configfile.Node) string {
	return cmp.Or(l.inherited[n], l.cfg.Workspace)
}

// ProjectDir returns the folder that a key of "projects" names, in the config at path.
func ProjectDir(key, path string, environ []string) string {
	x := expander{in: newInputs(environ), dir: filepath.Dir(path)}
	return x.path(key)
}

// foldersAbove lists those that hold a workspace within its checkout, outermost first.
func foldersAbove(workspace string, env paths.Env) []string {
	top := paths.Repository(workspace)
	if top == "" {
		return nil
	}
	var folders []string
	dir := workspace
	for dir != top && !env.HoldsHome(filepath.Dir(dir)) {
		dir = filepath.Dir(dir)
		folders = slices.Insert(folders, 0, dir)
	}
	return folders
}

// ProjectKey returns the key of "projects" that names the folder dir in a config, or else dir.
func ProjectKey(d *configfile.Doc, dir string, environ []string) string {
	projects := d.Root().Get("projects")
	if projects.Get(dir).Exists() {
		return dir
	}
	for _, project := range projects.Members() {
		if paths.Same(ProjectDir(project.Key, d.Path, environ), dir) {
			return project.Key
		}
	}
	return dir
}
