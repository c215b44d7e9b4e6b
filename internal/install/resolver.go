package install

import (
	"cmp"
	"maps"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/editors"
)

// A resolver reads a text of our config, which need not be on the disk, as the proxy would.
type resolver struct {
	client  string
	flags   config.Flags
	environ []string
	places  config.Places
	drafts  *config.Resolver
}

// resolve loads a text of our config for a workspace, or for none, with every editor's servers.
func (r resolver) resolve(d *configfile.Doc, workspace string) (*config.Config, error) {
	return r.resolveFor("", d, workspace)
}

// resolveForEditor is resolve with the servers that this editor gets.
func (r resolver) resolveForEditor(d *configfile.Doc, workspace string) (*config.Config, error) {
	return r.resolveFor(r.client, d, workspace)
}

func (r resolver) resolveFor(client string, d *configfile.Doc, workspace string) (*config.Config, error) {
	flags := r.flags
	flags.Client = client
	flags.Workspace = cmp.Or(workspace, config.NoWorkspace)
	return r.drafts.Resolve(d, flags, r.environ)
}

// resolveNew resolves a server that is not in our config yet.
func (r resolver) resolveNew(c *candidate, ours *configfile.Doc, workspace string) error {
	e := &c.server.Entry
	if e.Disabled { // its published names are unknown, so its entry repeats the denies
		_ = c.editor.ExcludeDenied(e, c.server.Name, c.server.Project) // readRules reports the error
	} else if r.client == editors.OpenCode { // its entries have no filters: these came from rules, which move apart
		e.IncludeTools = nil
		e.ExcludeTools = nil
	}
	resolve := func() error {
		with, err := ours.Set(r.keysIn(ours, c.server.Project, "mcpServers", c.server.Name), *e)
		if err == nil {
			c.cfg, err = r.resolveOnly(with, c, workspace)
		}
		return err
	}
	err := resolve()
	// An argument such as config.json must not come to mean a file beside our config.
	if err == nil && e.URL == "" && e.Cwd == "" && c.cfg.Servers[c.server.Name].Cwd != c.cfg.Workspace {
		e.Cwd = "${workspaceFolder:-~}"
		err = resolve()
	}
	return err
}

// resolveOnly resolves a text of our config, and keeps of its servers only the one of c's name.
func (r resolver) resolveOnly(d *configfile.Doc, c *candidate, workspace string) (*config.Config, error) {
	if c.server.Project == "" { // a project may have its own of that name
		for _, project := range d.Root().Get("projects").Members() {
			if !project.Get("mcpServers", c.server.Name).Exists() {
				continue
			}
			var err error
			if d, _, err = d.Remove([]string{"projects", project.Key, "mcpServers", c.server.Name}); err != nil {
				return nil, err
			}
		}
	}
	cfg, err := r.resolve(d, workspace)
	if err == nil {
		maps.DeleteFunc(cfg.Servers, func(name string, _ config.Server) bool { return name != c.server.Name })
	}
	return cfg, err
}

// keysIn returns the keys of a setting in our config: at its top, or under a project.
func (r resolver) keysIn(ours *configfile.Doc, project string, keys ...string) []string {
	if project == "" {
		return keys
	}
	return append([]string{"projects", config.ProjectKey(ours, project, r.environ)}, keys...)
}

func (r resolver) isWorkspace(dir string) bool {
	places, err := config.Locate(config.Flags{Workspace: dir, StateDir: r.places.StateDir}, r.environ)
	return err == nil && places.Workspace != ""
}
