// Package install adds the proxy to an editor's settings, moves the editor's
// servers behind it, and takes both back.
//
// The editor must allow, ask about and refuse what it did before. So a server is
// merged into the proxy's entry only if every rule for it can be rewritten for the
// new names, and nothing else is lost. Otherwise it keeps an entry under its own
// name, which runs the proxy for that server alone.
//
// A command plans all of its edits first, and makes none if any file does not
// parse. Each file is backed up in the state directory and replaced in one step.
// A receipt there tells Uninstall what to undo. Doing a thing twice changes
// nothing the second time.
package install

import (
	"context"
	"encoding/json"
	"os"
	"slices"

	"mcp-agent-proxy/internal/config"
)

// Options say which editor to change.
type Options struct {
	Client  string // one of editors.Names
	File    string // the editor's file, if it is not in its usual place
	Flags   config.Flags
	Environ []string
	DryRun  bool

	// Only Install uses these.
	Binary  string // the editor gets a copy of one that will vanish
	Version string // of Binary; it does not replace a newer copy
	Adopt   bool   // move the servers that work
	// Merge disregards the switches in the editor's window, which a merge resets.
	Merge bool
	// Try starts the only server of cfg, and stops it again. It may be called
	// concurrently. Without it, nothing is adopted and no earlier move is upgraded.
	Try func(ctx context.Context, cfg *config.Config) Trial
}

// A Trial is what came of starting one server.
type Trial struct {
	Tools        map[string]string // the server's own names, by published name
	Instructions string            // as they stand among the proxy's
	HasViews     bool              // it is an MCP App

	Fault      string
	NeedsLogin bool
	Exited     bool // its program ran, and ended
}

// A Report says what was done or, in a dry run, what would be.
type Report struct {
	Client  string          `json:"client"`
	DryRun  bool            `json:"dry_run"`
	Entry   json.RawMessage `json:"entry,omitempty"`
	Changed []Change        `json:"changed"`
	Moved   []Server        `json:"moved"`
	// OwnEntries are those of Moved that keep an entry under their own name, with the reason.
	OwnEntries []Server `json:"own_entries"`
	Left       []Server `json:"left"`
	Denied     []string `json:"denied_tools"`
	Rewritten  []string `json:"rules_rewritten"`
	Rules      []string `json:"rules_not_carried"`
	Notes      []string `json:"notes"`
}

// A Change is one file that was created, edited or deleted.
type Change struct {
	Path   string `json:"path"`
	Action string `json:"action"`
	Backup string `json:"backup,omitempty"`
}

// A Server is one that moved, or that was left where it is.
type Server struct {
	Name    string `json:"name"`
	Project string `json:"project,omitempty"`
	Detail  string `json:"detail,omitempty"`
}

// Install adds the proxy to an editor, or brings its entry up to date.
func Install(ctx context.Context, o Options) (Report, error) {
	scratch, err := os.MkdirTemp("", "mcp-agent-proxy-")
	if err != nil {
		return Report{}, err
	}
	defer os.RemoveAll(scratch)
	trials := &trials{scratch: scratch, done: map[string]Trial{}}
	return run(ctx, o, func(j *job) error { return j.planInstall(ctx, trials) })
}

// planInstall makes the edits of an install, and writes none. Without opts.Try it needs no trials.
func (j *job) planInstall(ctx context.Context, trials *trials) error {
	if err := j.planCopy(ctx); err != nil {
		return err
	}
	ours := j.files.open(j.places.Config)
	if j.files.err != nil {
		return j.files.err
	}
	if !ours.existed { // the entry names it, so it must exist
		j.files.set(ours, []string{"mcpServers"}, struct{}{})
	}
	if _, err := j.resolver.resolve(ours.doc, j.places.Workspace); err != nil {
		return err
	}
	var candidates []*candidate
	if j.opts.Try != nil {
		candidates = j.earlierMoves(ours.doc)
	}
	if j.opts.Try != nil && j.opts.Adopt {
		candidates = append(candidates, j.candidates(ctx)...)
	}
	if j.files.err != nil {
		return j.files.err
	}
	moved := j.adopt(ctx, candidates, ours, trials)
	variables := j.variables(ours.doc)
	for _, path := range j.targets {
		j.addEntry(j.files.open(path), variables)
	}
	j.refreshOwnEntries(variables)
	for _, c := range moved {
		j.addRules(c)
		j.storeKeys(c.record, ours)
	}
	j.receipts.own.Config = j.places.Config
	j.receipts.own.Targets = slices.Compact(slices.Sorted(slices.Values(append(j.receipts.own.Targets, j.targets...))))
	return nil
}
