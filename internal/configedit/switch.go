package configedit

import (
	"context"
	"fmt"
)

// Disable keeps a server's entry, but stops it from being started.
func (e Editor) Disable(ctx context.Context, server string) (Change, error) {
	change := Change{Server: server, Action: AlreadyDisabled}
	err := e.edit(ctx, func(d draft) (draft, error) {
		change.Config = d.cfg.Path
		if _, known := d.cfg.Servers[server]; !known {
			return d, e.unknown(d, server)
		}
		return e.disable(d, &change)
	})
	return change, err
}

func (e Editor) disable(d draft, change *Change) (draft, error) {
	if d.cfg.Servers[change.Server].Disabled {
		return d, nil
	}
	s := e.sectionToAdjust(d, change.Server)
	change.Action, change.Project = Disabled, string(s)
	return e.set(d, s.keys(change.Server, "disabled"), true)
}

// Enable undoes Disable. It also overrules an imported entry that its editor has turned off.
func (e Editor) Enable(ctx context.Context, server string) (Change, error) {
	change := Change{Server: server, Action: AlreadyEnabled}
	err := e.edit(ctx, func(d draft) (draft, error) {
		change.Config = d.cfg.Path
		if _, known := d.cfg.Servers[server]; !known {
			return d, e.unknown(d, server)
		}
		d, err := e.enable(d, &change)
		if err == nil && d.cfg.Servers[server].Problem != "" {
			change.Notes = append(change.Notes, fmt.Sprintf("It cannot start yet: %s.", d.cfg.Redact(d.cfg.Servers[server].Problem)))
		}
		return d, err
	})
	return change, err
}

func (e Editor) enable(d draft, change *Change) (draft, error) {
	server := change.Server
	for _, s := range d.sectionsWith(server) {
		if !d.cfg.Servers[server].Disabled {
			break
		}
		change.Action, change.Project = Enabled, string(s)
		doc, err := without(d.doc, s.keys(server, "disabled"))
		if err == nil {
			doc, err = without(doc, s.keys(server, "enabled")) // as some editors spell it
		}
		if err == nil {
			d, err = e.revise(d, doc)
		}
		if err != nil {
			return d, err
		}
	}
	if !d.cfg.Servers[server].Disabled {
		return d, nil
	}
	s := e.sectionToAdjust(d, server)
	change.Action, change.Project = Enabled, string(s)
	return e.set(d, s.keys(server, "disabled"), false)
}

func (e Editor) set(d draft, keys []string, value any) (draft, error) {
	doc, err := d.doc.Set(keys, value)
	if err != nil {
		return d, err
	}
	return e.revise(d, doc)
}
