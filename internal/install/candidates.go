package install

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/editors"
	"mcp-agent-proxy/internal/paths"
)

// A candidate is one of the editor's servers, on its way into our config.
type candidate struct {
	server editors.Server
	from   *file
	editor *editors.File

	// earlier is set for a server that an earlier release has moved already.
	earlier *move

	cfg   *config.Config // with this server alone
	trial Trial

	whyLeft string // why it is left in the editor
	whyOwn  string // why it keeps an entry of its own
	// staysMerged marks an earlier move whose new names the user has come to rely on.
	staysMerged bool
	denies      []deny
	rewrites    []rewrite

	record *move // set when it has moved
}

func (c *candidate) describe(detail string) Server {
	return Server{Name: c.server.Name, Project: c.server.Project, Detail: detail}
}

func (c *candidate) isDisabled() bool { return c.cfg.Servers[c.server.Name].Disabled }

// candidates lists the user's servers, and then the workspace's.
func (j *job) candidates(ctx context.Context) []*candidate {
	var list []*candidate
	gather := func(path string) {
		f := j.files.open(path)
		if editor := j.read(f); editor != nil {
			for _, s := range editor.Servers {
				list = append(list, &candidate{server: s, from: f, editor: editor})
			}
		}
	}
	for _, path := range j.targets {
		gather(path)
	}
	own := len(list)
	project := editors.ProjectFile(j.opts.Client, j.places.Workspace)
	if paths.Exists(project) && !slices.ContainsFunc(j.targets, func(p string) bool { return paths.Same(p, project) }) {
		gather(project)
	}
	j.applyOverrides(list[:own], list[own:])
	isTracked := len(list) > own && exposureOf(ctx, j.files.open(project)) == tracked
	for _, c := range list[own:] {
		switch {
		case !isTracked: // so no other worktree has the file
			c.server.Entry.Worktrees = new(false)
		case j.opts.Flags.Workspace == "": // it came with a clone, or is the whole team's
			c.whyLeft = cmp.Or(c.whyLeft, filepath.Base(project)+" is tracked by git, so others may rely on it; to start and move its servers all the same, add --workspace .")
		}
	}
	return slices.DeleteFunc(list, func(c *candidate) bool { return c.server.IsProxy })
}

// applyOverrides looks at the projects' entries that adjust a server of the user's.
// One that only turns it off is carried over. Any other would lose its effect,
// and Codex, which merges every such pair, refuses a config that has only half.
func (j *job) applyOverrides(users, locals []*candidate) {
	all := slices.Clone(locals)
	if j.opts.Client == editors.Codex {
		all = append(all, j.inOtherProjects()...)
	}
	for _, local := range all {
		i := slices.IndexFunc(users, func(u *candidate) bool { return u.server.Name == local.server.Name })
		replacesWhole := j.opts.Client != editors.Codex && local.server.Skip == ""
		switch {
		case i < 0, replacesWhole:
		case j.opts.Client != editors.Codex && local.server.Entry.Disabled:
			users[i].server.OffIn = append(users[i].server.OffIn, local.server.Project)
		default:
			users[i].whyLeft = local.editor.Doc.Path + ` adjusts it; to move it, remove that entry, adopt again, and make the adjustment under "projects" in the proxy's config`
			local.whyLeft = "it adjusts your server of this name, which stays too"
		}
	}
}

// inOtherProjects lists the servers in the files of known projects other than the workspace.
func (j *job) inOtherProjects() (list []*candidate) {
	for _, project := range j.knownProjects() {
		doc, err := configfile.Read(editors.ProjectFile(j.opts.Client, project))
		if err != nil || project == j.places.Workspace {
			continue
		}
		if editor, err := editors.Read(doc, j.opts.Client, j.opts.Environ, configfile.Read); err == nil { // judgeRules reports an error, as one of the rules
			for _, s := range editor.Servers {
				list = append(list, &candidate{server: s, editor: editor})
			}
		}
	}
	return list
}

// knownProjects lists the projects that may have rules for the user's servers.
func (j *job) knownProjects() (projects []string) {
	if j.places.Workspace != "" {
		projects = append(projects, j.places.Workspace)
	}
	editor := j.read(j.files.open(j.targets[0]))
	if editor == nil {
		return nil
	}
	for _, project := range editor.Projects() {
		if !paths.Same(project, j.places.Workspace) && j.resolver.isWorkspace(project) {
			projects = append(projects, project)
		}
	}
	return projects
}
