package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/editors"
	"mcp-agent-proxy/internal/editors/switches"
	"mcp-agent-proxy/internal/paths"
)

const maxAttempts = 5

// A job is one attempt at a command.
type job struct {
	opts     Options
	places   config.Places
	targets  []string // the editor's files that get the entry
	resolver resolver
	receipts *receipts
	files    files
	report   Report

	editable map[string]bool // by path, the answers of mayEdit

	switches    switches.Set // those in the editor's window
	switchesErr error        // why they cannot be read

	formerBinary string // what the editor's entry started before
	newBinary    []byte // the next content of opts.Binary, or nil
}

// run plans and commits. It plans again if a file changed meanwhile, as one
// does whenever Claude Code is running.
func run(ctx context.Context, o Options, plan func(*job) error) (Report, error) {
	for attempt := 1; ; attempt++ {
		j, err := newJob(o)
		if err == nil {
			err = cmp.Or(plan(j), j.files.err, ctx.Err())
		}
		if err != nil {
			return Report{}, fmt.Errorf("%w\nNothing was changed.", err)
		}
		if !o.DryRun {
			err = j.commit(ctx)
		}
		j.report.Changed = append(j.report.Changed, j.files.changes()...)
		if err == nil {
			j.dropCopy()
		}
		if !errors.Is(err, errChanged) || attempt == maxAttempts {
			return j.report, err
		}
	}
}

func newJob(o Options) (*job, error) {
	env := paths.Env(o.Environ)
	j := &job{opts: o, targets: editors.UserFiles(o.Client, env), editable: map[string]bool{}}
	j.report = Report{
		Client: o.Client,
		DryRun: o.DryRun,
		// As JSON, an empty list must not be null.
		Changed:    []Change{},
		Moved:      []Server{},
		OwnEntries: []Server{},
		Left:       []Server{},
		Rewritten:  []string{},
		Denied:     []string{},
		Rules:      []string{},
		Notes:      []string{},
	}
	j.opts.File = env.Abs(o.File)
	if slices.Equal(j.targets, []string{j.opts.File}) {
		j.opts.File = ""
	} else if j.opts.File != "" {
		j.targets = []string{j.opts.File}
	}
	if len(j.targets) == 0 {
		return nil, &config.Error{Message: "there is no home directory to look for the editor's settings in; set HOME, or pass --file"}
	}
	// An entry that is there keeps its config and its state, unless flags name others.
	editor := j.read(j.files.open(j.targets[0]))
	if j.files.err != nil {
		return nil, j.files.err
	}
	if s, ok := proxyIn(editor); ok {
		j.formerBinary = s.Entry.Command
		j.opts.Flags.Config = cmp.Or(j.opts.Flags.Config, flagValue(s.Entry.Args, "--config"))
		j.opts.Flags.StateDir = cmp.Or(j.opts.Flags.StateDir, flagValue(s.Entry.Args, "--state-dir"))
	}
	var err error
	if j.places, err = config.Locate(j.opts.Flags, o.Environ); err != nil {
		return nil, err
	}
	if j.places.Config == "" || slices.ContainsFunc(j.targets, func(p string) bool { return paths.Same(p, j.places.Config) }) {
		return nil, &config.Error{Message: "the proxy needs a config of its own, apart from the editor's; name one with --config"}
	}
	j.resolver = resolver{client: o.Client, flags: j.opts.Flags, environ: o.Environ, places: j.places, drafts: new(config.Resolver)}
	j.receipts, err = loadReceipts(j.places.StateDir, o.Client, j.opts.File)
	return j, err
}

// read returns the editor's view of a file as it now stands, or nil after an error.
func (j *job) read(f *file) *editors.File {
	if j.files.err != nil {
		return nil
	}
	editor, err := editors.Read(f.doc, j.opts.Client, j.opts.Environ, configfile.Read)
	if err != nil {
		j.files.err = err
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

// commit writes the backups, the binary, the receipt and then the files. Whichever step is
// the last before a crash, every server is still in one file or the other.
func (j *job) commit(ctx context.Context) error {
	if len(j.files.pending()) == 0 && j.newBinary == nil && !j.receipts.own.undone {
		return nil
	}
	if err := os.MkdirAll(j.receipts.dir(), 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(j.receipts.dir(), "lock"))
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()
	defer j.files.discard()
	if err := j.files.stage(); err != nil {
		return err
	}
	if err := j.files.backUp(filepath.Join(j.places.StateDir, "backups"), j.opts.Client); err != nil {
		return err
	}
	if j.newBinary != nil {
		if err := writeBinary(j.opts.Binary, j.newBinary); err != nil {
			return fmt.Errorf("cannot copy the binary to %s: %w\nNothing was changed.", j.opts.Binary, err)
		}
	}
	if j.receipts.own.undone {
		if err := j.files.replace(); err != nil {
			return err
		}
		j.files.discard() // its drafts would keep the key files' folder from being empty
		return errors.Join(os.Remove(j.receipts.path), j.receipts.own.removeKeyFolder())
	}
	if err := j.receipts.save(j.files.pending()); err != nil {
		return err
	}
	return j.files.replace()
}
