package config

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"

	"mcp-agent-proxy/internal/config/doc"
)

// applyProject checks every project's settings, so that a typo shows wherever
// the proxy starts, and lays the workspace's over the file's.
func (l *loader) applyProject(f *file) {
	keys, dirs := slices.Sorted(maps.Keys(f.Projects)), map[string]string{}
	projects := map[string]*settings{}
	for _, key := range keys {
		projects[key] = &settings{}
		l.check(strict().Decode(f.Projects[key].Node, projects[key]))
		for _, n := range projects[key].MCPServers {
			_, _, err := readOwnEntry(n)
			l.check(err)
		}
		s := l.scope()
		if dir := s.path(key); s.problem() == "" {
			dirs[key], l.cfg.Projects = dir, append(l.cfg.Projects, dir)
		}
	}
	at := func(folder string) []string {
		return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !SamePath(dirs[key], folder) })
	}
	// Claude Code, Codex and OpenCode offer a repository's servers in its subfolders
	// too. Rights and paths are relative to a workspace, and so stay behind.
	for _, folder := range foldersAbove(l.cfg.Workspace, l.env.Home()) {
		for _, key := range at(folder) {
			p := projects[key]
			f.EnvFile, f.MCPServers, f.DeniedTools = append(f.EnvFile, p.EnvFile...), append(f.MCPServers, p.MCPServers...), append(f.DeniedTools, p.DeniedTools...)
			for _, t := range p.EnvFile {
				l.inherited[t.Node] = folder
			}
			for _, n := range p.MCPServers {
				l.inherited[n] = folder
			}
		}
	}
	for _, key := range at(l.cfg.Workspace) {
		l.check(strict().Decode(f.Projects[key].Node, &f.settings))
	}
}

// workspaceOf returns what ${workspaceFolder} means in a setting.
func (l *loader) workspaceOf(n doc.Node) string { return cmp.Or(l.inherited[n], l.cfg.Workspace) }

// ProjectDir returns the folder that a key of "projects" names, in the config at path.
func ProjectDir(key, path string, environ []string) string {
	return newLoader(Flags{}, environ, Places{Config: path}).scope().path(key)
}

// foldersAbove lists those that hold a workspace within its checkout, outermost first.
func foldersAbove(workspace, home string) (folders []string) {
	top := Repository(workspace)
	for dir := workspace; top != "" && dir != top && !holdsHome(filepath.Dir(dir), home); {
		dir = filepath.Dir(dir)
		folders = slices.Insert(folders, 0, dir)
	}
	return folders
}
