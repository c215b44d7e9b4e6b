package install

import (
	"fmt"
	"slices"

	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/editors"
	"mcp-agent-proxy/internal/entry"
	"mcp-agent-proxy/internal/task"
)

// The members of an entry in our config that say which editors get it, and how.
const (
	clientsKey  = "clients"
	ownEntryKey = "ownEntry"
)

// move puts a server into our config, and takes it out of the editor's file or leaves an entry of its own there.
func (j *job) move(c *candidate, ours *file, sections sections) {
	from := func() *file { return sections.around(c.from, c.server.Keys) } // only if it is edited, since this may create the section
	if c.earlier != nil {
		c.record = c.earlier
		j.upgradeEntry(c.record, ours)
	} else {
		c.record = j.addServer(c, ours, j.files.peek(from(), c.server.Keys))
		j.receipts.own.Moved = append(j.receipts.own.Moved, c.record)
	}
	m := c.record
	m.Format = moveFormat

	for _, d := range c.denies {
		m.Added = append(m.Added, j.files.addItem(ours, j.resolver.keysIn(ours.doc, d.project, "deniedTools"), d.pattern)...)
		j.report.Denied = appendNew(j.report.Denied, d.pattern)
	}
	switch {
	case c.whyOwn != "":
		m.OwnEntry = true
		m.Access = append(m.Access, j.files.addItem(ours, append(slices.Clone(m.Ours), ownEntryKey), j.opts.Client)...)
		if c.earlier != nil {
			j.files.restore(from(), m.Keys, m.Cut)
		}
		j.replaceLaunch(from(), m, c.editor)
		j.report.OwnEntries = append(j.report.OwnEntries, c.describe(c.whyOwn))
	case c.earlier == nil:
		j.files.remove(from(), m.Keys)
	}
	ours.private = true
	ours.order = gainsServers

	detail := task.Count(len(c.trial.Tools), "tool")
	if c.isDisabled() {
		detail = "disabled, as it was"
	}
	j.report.Moved = append(j.report.Moved, c.describe(detail))
	for _, note := range c.server.Notes {
		j.note("%s: %s", c.server.Name, note)
	}
}

// addServer writes a server's entry to our config, for this editor alone.
func (j *job) addServer(c *candidate, ours *file, cut configfile.Cut) *move {
	m := &move{Server: c.describe(""), File: c.from.path, Keys: c.server.Keys, Cut: cut, Config: ours.path}
	m.Ours = j.resolver.keysIn(ours.doc, c.server.Project, "mcpServers", c.server.Name)
	if shared := j.receipts.sharedWith(m.Config, m.Ours); shared != nil { // whichever editor leaves last takes the entry out
		m.Added = slices.Clone(shared.Added)
		m.KeyFile = shared.KeyFile
	}
	added := j.files.add(ours, m.Ours, c.server.Entry, cut.Comments...)
	m.Added = append(m.Added, added...)
	clients := append(slices.Clone(m.Ours), clientsKey)
	if added != nil || ours.doc.Root().Get(clients...).Exists() {
		m.Access = j.files.addItem(ours, clients, j.opts.Client)
	}
	for _, project := range c.server.OffIn {
		if j.resolver.isWorkspace(project) {
			m.Added = append(m.Added, j.files.add(ours, j.resolver.keysIn(ours.doc, project, "mcpServers", c.server.Name), entry.Server{Disabled: true})...)
		}
	}
	return m
}

// addRules adds the editor's rules again under the new names. The old ones stay:
// they match nothing now, and hold again after uninstall. Some go into the
// proxy's entry, which must be there.
func (j *job) addRules(c *candidate) {
	if c.whyOwn != "" {
		return
	}
	for _, r := range c.rewrites {
		var added []addition
		switch e := r.edit; {
		case e.Lines != "":
			added = j.files.addLines(j.files.openText(e.File), e.Lines)
		case e.Item != "":
			added = j.files.addItem(j.files.open(e.File), e.Keys, e.Item)
		default:
			added = j.files.add(j.files.open(e.File), e.Keys, e.Value)
		}
		c.record.Rules = append(c.record.Rules, added...)
		j.report.Rewritten = appendNew(j.report.Rewritten, fmt.Sprintf("%s: now also for %s, in %s", r.rule.Text, r.published, r.edit.File))
	}
}

// replaceLaunch makes a server's entry start the proxy. What the editor itself
// applies, such as its approvals and time limits, stays as it is.
func (j *job) replaceLaunch(f *file, m *move, editor *editors.File) {
	for _, key := range editors.LaunchKeys() {
		j.files.remove(f, append(slices.Clone(m.Keys), key))
	}
	j.writeLaunch(f, m.Keys, needsOf(editor, j.opts.Client), nil, ownFlags(m, editor))
}

// ownFlags returns the flags, with their values, that set a server's own entry apart from the proxy's.
func ownFlags(m *move, editor *editors.File) []string {
	flags := []string{"--only", m.Name}
	if editor.Root != "" { // an editor may start a project's servers in any folder
		flags = append(flags, "--workspace", editor.Root)
	}
	return flags
}

// isOwnEntry reports whether an editor's entry is one that replaceLaunch wrote.
func isOwnEntry(n configfile.Node) bool {
	words := slices.Concat(n.Get("command").Strings(), n.Get("args").Strings(), n.Get("transport", "args").Strings())
	return flagValue(words, "--only") == n.Key && flagValue(words, "--client") != ""
}

// refreshOwnEntries brings the servers' own entries up to date, as addEntry does the proxy's.
func (j *job) refreshOwnEntries(variables []string) {
	sections := newSections(&j.files)
	defer sections.rejoin()
	read := map[string]*editors.File{}
	for _, m := range j.receipts.own.Moved {
		if !m.OwnEntry {
			continue
		}
		whole := j.files.open(m.File)
		if read[m.File] == nil {
			read[m.File] = j.read(whole)
		}
		if editor := read[m.File]; editor != nil && isOwnEntry(whole.doc.Root().Get(m.Keys...)) {
			j.writeLaunch(sections.around(whole, m.Keys), m.Keys, needsOf(editor, j.opts.Client), slices.Clone(variables), ownFlags(m, editor))
		}
	}
}
