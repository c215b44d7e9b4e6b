package install

import (
	"regexp"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/editors"
)

// earlierMoves lists the servers that an earlier release adopted. It carried over only
// their denies, so each is judged again, by the entry that the editor had for it.
func (j *job) earlierMoves(ours *configfile.Doc) []*candidate {
	var moves []*move
	restored := map[string]*file{} // by path, the editor's files as they would be after uninstall
	for _, m := range j.receipts.own.latestMoves() {
		stillMoved := m.Config == j.places.Config && ours.Root().Get(m.Ours...).Exists()
		if m.Format == moveFormat || !stillMoved {
			continue
		}
		f := j.files.open(m.File)
		if !f.existed || f.doc.Root().Get(m.Keys...).Exists() {
			continue // its project is gone, or it was put back by hand
		}
		if restored[m.File] == nil {
			restored[m.File] = &file{path: f.path, doc: f.doc}
		}
		j.files.restore(restored[m.File], m.Keys, m.Cut)
		moves = append(moves, m)
	}

	var list []*candidate
	read := map[string]*editors.File{}
	for _, m := range moves {
		if read[m.File] == nil {
			read[m.File] = j.read(restored[m.File])
		}
		editor := read[m.File]
		if editor == nil {
			return nil
		}
		for _, s := range editor.Servers {
			if slices.Equal(s.Keys, m.Keys) {
				list = append(list, &candidate{server: s, from: j.files.open(m.File), editor: editor, earlier: m})
			}
		}
	}
	return list
}

// upgradeEntry gives "clients" to an entry that an earlier release wrote. Every
// editor that has the proxy gets the server now, so each of them keeps it.
func (j *job) upgradeEntry(m *move, ours *file) {
	if shared := j.receipts.sharedWith(m.Config, m.Ours); shared != nil && shared.Format == moveFormat {
		m.Added = slices.Clone(shared.Added)
		m.KeyFile = shared.KeyFile
	}
	keys := append(slices.Clone(m.Ours), clientsKey)
	if m.entryAddition() == nil {
		return
	}
	m.Access = []addition{{File: ours.path, Keys: keys, Found: len(m.Ours), Item: j.opts.Client}}
	if ours.doc.Root().Get(keys...).Exists() {
		return
	}
	j.files.addItem(ours, keys, j.opts.Client)
	for _, other := range j.receipts.others {
		if other.Config == m.Config && other.client != "" {
			j.files.addItem(ours, keys, other.client)
			j.note(`%s still gets the servers that were adopted from %s. To end that, take it out of their "clients" in %s.`, other.client, j.opts.Client, m.Config)
		}
	}
}

// usesNewNames reports whether the user has written rules for a server's tools as
// the proxy names them, as earlier releases advised. Those need it to stay merged.
func (j *job) usesNewNames(c *candidate, rules, proxyRules []projectRule) bool {
	prefix := prefixOf(c.server.Name)
	newName := regexp.MustCompile(editors.EntryName + `\W*_*(tools\W*)?` + regexp.QuoteMeta(prefix))
	for _, r := range slices.Concat(rules, proxyRules) {
		data, _ := configfile.ReadFile(r.File) // it was read a moment ago
		if strings.HasPrefix(r.Tools, prefix) || newName.Match(data) {
			return true
		}
	}
	return false
}
