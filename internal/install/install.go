// Package install adds the proxy to an editor's settings, moves the editor's
// servers behind it, and takes both back.
//
// A command plans all of its edits first, and makes none if any file does not
// parse. Each file is backed up in the state directory and replaced in one step.
// A receipt there tells Uninstall what to undo. Doing a thing twice changes
// nothing the second time.
package install

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"mcp-agent-proxy/internal/config"
)

// Options say which editor to change.
type Options struct {
	Client  string // one of config.Clients
	File    string // the editor's file, if it is not in its usual place
	Flags   config.Flags
	Environ []string
	DryRun  bool

	// Only Install uses these.
	Binary string
	// Adopt, if set, moves the servers that it finds working. It starts the only
	// server of cfg, stops it again, and may be called concurrently.
	Adopt func(ctx context.Context, cfg *config.Config) Trial
}

// A Trial is what came of starting one server.
type Trial struct {
	Tools      map[string]string // the server's own names, by published name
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
	Left    []Server        `json:"left"`
	Denied  []string        `json:"denied_tools"`
	Rules   []string        `json:"rules_not_carried"`
	Notes   []string        `json:"notes"`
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

// A job is one attempt at a command.
type job struct {
	Options
	places  config.Places
	targets []string // the editor's files that get the entry
	receipt receipt
	others  []receipt // of other editors
	files
	report Report
}

// Install adds the proxy to an editor, or brings its entry up to date.
func Install(ctx context.Context, o Options) (Report, error) {
	scratch, err := os.MkdirTemp("", "mcp-agent-proxy-")
	if err != nil {
		return Report{}, err
	}
	defer os.RemoveAll(scratch)
	trials := &trials{scratch: scratch, done: map[string]Trial{}}
	return run(ctx, o, func(j *job) error {
		ours := j.open(j.places.Config)
		if j.err == nil && !ours.existed { // the entry names it, so it must exist
			j.set(ours, []string{"mcpServers"}, struct{}{})
		}
		if _, err := j.resolve(ours.doc, j.places.Workspace); err != nil {
			return err
		}
		if o.Adopt != nil {
			if err := j.adopt(ctx, ours, trials); err != nil {
				return err
			}
		}
		for _, path := range j.targets {
			j.addEntry(j.open(path), ours)
		}
		j.receipt.Config = j.places.Config
		j.receipt.Targets = slices.Compact(slices.Sorted(slices.Values(append(j.receipt.Targets, j.targets...))))
		return nil
	})
}

// run plans and commits. It plans again if a file changed meanwhile, as one
// does whenever Claude Code is running.
func run(ctx context.Context, o Options, plan func(*job) error) (Report, error) {
	for attempt := 1; ; attempt++ {
		j, err := newJob(o)
		if err != nil {
			return Report{}, err
		}
		if err := cmp.Or(plan(j), j.err, ctx.Err()); err != nil {
			return Report{}, err
		}
		j.report.Changed = j.changes()
		if o.DryRun {
			return j.report, nil
		}
		if err := j.commit(ctx); !errors.Is(err, errChanged) || attempt == 5 {
			return j.report, err
		}
	}
}

func newJob(o Options) (*job, error) {
	env := config.Env(o.Environ)
	j := &job{Options: o, targets: env.UserFiles(o.Client)}
	j.report = Report{Client: o.Client, DryRun: o.DryRun, Moved: []Server{}, Left: []Server{}, Denied: []string{}, Rules: []string{}, Notes: []string{}}
	if j.File = env.Abs(o.File); slices.Equal(j.targets, []string{j.File}) {
		j.File = ""
	} else if j.File != "" {
		j.targets = []string{j.File}
	}
	if len(j.targets) == 0 {
		return nil, &config.Error{Message: "there is no home directory to look for the editor's settings in; set HOME, or pass --file"}
	}
	// An entry that is there keeps its config and its state, unless flags name others.
	editor := j.read(j.open(j.targets[0]))
	if j.err != nil {
		return nil, j.err
	}
	if s, ok := proxyIn(editor); ok {
		j.Flags.Config = cmp.Or(j.Flags.Config, flagValue(s.Entry.Args, "--config"))
		j.Flags.StateDir = cmp.Or(j.Flags.StateDir, flagValue(s.Entry.Args, "--state-dir"))
	}
	var err error
	if j.places, err = config.Locate(j.Flags, o.Environ); err != nil {
		return nil, err
	}
	if j.places.Config == "" || slices.ContainsFunc(j.targets, func(p string) bool { return config.SamePath(p, j.places.Config) }) {
		return nil, &config.Error{Message: "the proxy needs a config of its own, apart from the editor's; name one with --config"}
	}
	return j, j.loadReceipts()
}

// read returns the editor's view of a file as it now stands, or nil after a fault.
func (j *job) read(f *file) *config.EditorFile {
	if j.err != nil {
		return nil
	}
	editor, err := config.ReadEditorFile(f.path, j.Client, f.doc.Bytes(), j.Environ)
	if j.err = err; err != nil {
		return nil
	}
	return editor
}

func (j *job) note(format string, args ...any) {
	j.report.Notes = appendNew(j.report.Notes, fmt.Sprintf(format, args...))
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// commit writes the backups, the receipt and then the files. Whichever step is
// the last before a crash, every server is still in one file or the other.
func (j *job) commit(ctx context.Context) error {
	if len(j.report.Changed) == 0 && !j.receipt.spent {
		return nil
	}
	if err := os.MkdirAll(j.receiptDir(), 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(j.receiptDir(), "lock"))
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()
	defer j.discard()
	if err := j.stage(); err != nil {
		return err
	}
	if err := j.backUp(filepath.Join(j.places.StateDir, "backups"), j.Client); err != nil {
		return err
	}
	j.report.Changed = j.changes()
	if j.receipt.spent {
		if err := j.replace(); err != nil {
			return err
		}
		return os.Remove(j.receiptPath())
	}
	if err := j.saveReceipt(); err != nil {
		return err
	}
	return j.replace()
}
