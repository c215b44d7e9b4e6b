package configedit

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/proc"
	"mcp-agent-proxy/internal/task"
)

// A section is a part of the config that can hold servers: a key of "projects", or "" for the top.
type section string

// keys returns the way to a server's entry, or to a member of it.
func (s section) keys(server string, member ...string) []string {
	keys := append([]string{"mcpServers", server}, member...)
	if s == "" {
		return keys
	}
	return append([]string{"projects", string(s)}, keys...)
}

func (d draft) entry(s section, server string) configfile.Node {
	return d.doc.Root().Get(s.keys(server)...)
}

// sectionsWith returns the sections that apply in the workspace and have an entry for a server, strongest first.
func (d draft) sectionsWith(server string) (found []section) {
	for _, key := range slices.Backward(d.cfg.EntriesIn[server]) {
		found = append(found, section(key))
	}
	return found
}

// workspaceSection returns the workspace's own section, which need not exist yet.
func (e Editor) workspaceSection(d draft) section {
	return section(config.ProjectKey(d.doc, d.cfg.Workspace, e.Environ))
}

// sectionToAdjust returns where a setting of a server has the last word, and reaches no further than the server does.
func (e Editor) sectionToAdjust(d draft, server string) section {
	if found := d.sectionsWith(server); len(found) > 0 {
		return found[0]
	}
	if d.cfg.Workspace == "" {
		return ""
	}
	own := e.workspaceSection(d)
	hasOwnImports := d.doc.Root().Get("projects", string(own), "import").Exists()
	if hasOwnImports || grant.Within(filepath.ToSlash(d.cfg.Workspace), filepath.ToSlash(d.cfg.DefinedIn[server])) {
		return own
	}
	return ""
}

// unknown explains that the workspace has no server of a name.
func (e Editor) unknown(d draft, server string) error {
	for _, project := range d.doc.Root().Get("projects").Members() {
		if d.entry(section(project.Key), server).Exists() && !slices.Contains(d.cfg.EntriesIn[server], project.Key) {
			dir := config.ProjectDir(project.Key, d.cfg.Path, e.Environ)
			return &config.Error{Message: fmt.Sprintf("the server %q belongs to another project; run this there, or add --workspace %s", server, proc.ShellLine(dir))}
		}
	}
	hint := task.Suggest(server, slices.Sorted(maps.Keys(d.cfg.Servers)))
	if hint == "" {
		hint = "; give the --config and --import that your editor does"
	}
	return &config.Error{Message: fmt.Sprintf("the config has no server %q%s", server, hint)}
}

// without removes a member, and then the objects around it that hold nothing more. The top's "mcpServers" stays.
func without(doc *configfile.Doc, keys []string) (*configfile.Doc, error) {
	if doc.Root().Get(keys...).Kind() == configfile.Missing {
		return doc, nil
	}
	doc, _, err := doc.Remove(keys)
	for n := len(keys) - 1; err == nil && n > 0 && (n > 1 || keys[0] == "projects"); n-- {
		doc, err = doc.Prune(keys[:n])
	}
	return doc, err
}
