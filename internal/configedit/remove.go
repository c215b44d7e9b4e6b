package configedit

import (
	"context"
	"fmt"
	"slices"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/keyfile"
)

// Remove takes out a server's entry, and the keys that were saved for it.
// A server of an imported file, which is its editor's to change, is disabled instead.
func (e Editor) Remove(ctx context.Context, server string) (Change, error) {
	change := Change{Server: server, Action: AlreadyDisabled}
	var unused []string // the values of "envFile" that no entry has any more
	err := e.edit(ctx, func(d draft) (draft, error) {
		change.Config = d.cfg.Path
		file, known := d.cfg.DefinedIn[server]
		switch {
		case known && file != d.cfg.Path:
			change.Notes = append(change.Notes, fmt.Sprintf("It comes from %s, which the proxy only reads. To remove it for good, delete it there.", file))
			return e.disable(d, &change)
		case !known && len(d.sectionsWith(server)) == 0:
			return d, e.unknown(d, server)
		}
		after, err := e.remove(d, &change)
		if err == nil {
			remaining := envFiles(after.doc)
			unused = slices.DeleteFunc(envFiles(d.doc), func(file string) bool { return slices.Contains(remaining, file) })
		}
		return after, err
	})
	if err != nil {
		return change, err
	}
	for _, envFile := range unused {
		if file := keyfile.Locate(change.Config, envFile); file != "" {
			change.KeyFile = file
		}
		if err := keyfile.Remove(change.Config, envFile); err != nil {
			return change, fmt.Errorf("the server is removed, but its keys are not: %w", err)
		}
	}
	return change, nil
}

// remove takes out the entry that defines a server, and those that adjust it.
func (e Editor) remove(d draft, change *Change) (draft, error) {
	server, doc := change.Server, d.doc
	for _, s := range d.sectionsWith(server) {
		var err error
		if doc, err = without(doc, s.keys(server)); err != nil {
			return d, err
		}
		change.Action, change.Project = Removed, string(s)
		entry := d.entry(s, server)
		if entry.Get("ownEntry").Exists() {
			change.Notes = append(change.Notes, "Your editor has an entry of this name that reaches it through the proxy. Remove that too.")
		}
		if config.DefinesServer(entry) {
			break
		}
	}
	after, err := e.revise(d, doc)
	if err != nil {
		return d, err
	}
	if file, remains := after.cfg.DefinedIn[server]; remains {
		change.Notes = append(change.Notes, fmt.Sprintf("It hid another server of this name, in %s, which now takes its place.", file))
	}
	return after, nil
}

// envFiles lists the "envFile" of every entry, in all projects.
func envFiles(doc *configfile.Doc) (files []string) {
	for _, settings := range append(doc.Root().Get("projects").Members(), doc.Root()) {
		for _, server := range settings.Get("mcpServers").Members() {
			files = append(files, server.Get("envFile").Text())
		}
	}
	return files
}
