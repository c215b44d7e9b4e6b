package git

import (
	"context"
	"slices"
	"strconv"
	"strings"
)

// DiffOptions say what to compare.
type DiffOptions struct {
	Ref    string // a commit to compare the files on disk with, by default HEAD; or a range
	Path   string // only this file or folder; "." for all
	Staged bool   // compare the index, not the files on disk
	// Show picks the files. Git is never given the others, so it does not open
	// them, not even to find a rename.
	Show func(path string) bool
}

// A Diff is a comparison whose files have been picked.
type Diff struct {
	// OnDisk is set if the new side is the files on disk. Untracked ones are then missing from it.
	OnDisk bool

	git     runner
	command []string
	batches [][]string // pathspecs, each batch short enough for one command line
}

// Diff prepares a comparison.
func (c *Checkout) Diff(ctx context.Context, o DiffOptions) (*Diff, error) {
	revisions, err := c.git.resolveRange(ctx, o.Ref)
	if err == nil && revisions == "" {
		revisions, err = c.git.text(ctx, "hash-object", "-t", "tree", "--stdin") // the empty tree
	}
	if err != nil {
		return nil, err
	}
	command := []string{"diff", "--no-ext-diff", "--no-textconv", "--no-color", "--submodule=short", "--ignore-submodules=dirty",
		"--relative", "--src-prefix=a/", "--dst-prefix=b/", revisions}
	if o.Staged {
		command = append(command, "--cached")
	}
	paths, err := c.git.fields(ctx, slices.Concat(command, []string{"--name-only", "-z", "--no-renames", "--", literal(o.Path)})...)
	if err != nil {
		return nil, err
	}
	return &Diff{
		OnDisk:  !o.Staged && !strings.Contains(revisions, ".."),
		git:     c.git,
		command: append(command, "--find-renames"),
		batches: batchPathspecs(paths, o.Show),
	}, nil
}

// batchPathspecs names the paths that show accepts, and no others.
func batchPathspecs(paths []string, show func(string) bool) (batches [][]string) {
	const batchBytes = 16 << 10 // Windows limits a command line to twice this
	var shown, withheld []string
	for _, path := range paths {
		if show(path) {
			shown = append(shown, path)
		} else {
			withheld = append(withheld, path)
		}
	}
	size := batchBytes
	for _, path := range shown {
		if size >= batchBytes {
			batches = append(batches, nil)
			size = 0
		}
		batch := &batches[len(batches)-1]
		*batch = append(*batch, literal(path))
		size += len(literal(path))
		// If the file became a folder, its name would also match what is in that.
		for _, other := range withheld {
			if rest, ok := strings.CutPrefix(other, path); ok && strings.HasPrefix(rest, "/") {
				*batch = append(*batch, ":(exclude,literal)"+other)
			}
		}
	}
	return batches
}

// Patch returns the changes as a patch. Past maxBytes, it returns that many and ErrTooLong.
func (d *Diff) Patch(ctx context.Context, maxBytes int) (string, error) {
	return d.print(ctx, maxBytes)
}

// Summary returns a line for each file: lines added, lines removed and path. Its limit works as Patch's.
func (d *Diff) Summary(ctx context.Context, maxBytes int) (string, error) {
	return d.print(ctx, maxBytes, "--numstat")
}

// A FileStat says how much one file changed.
type FileStat struct {
	Path           string
	From           string // its earlier path, if it was renamed
	Added, Removed int    // lines
	Binary         bool
}

// Files is Summary for programs.
func (d *Diff) Files(ctx context.Context) ([]FileStat, error) {
	out, err := d.print(ctx, maxOutput, "--numstat", "-z")
	if err != nil {
		return nil, err
	}
	return parseNumstat(splitFields(out)), nil
}

// parseNumstat reads the output of --numstat -z.
func parseNumstat(fields []string) (stats []FileStat) {
	for ; len(fields) > 0; fields = fields[1:] {
		added, rest, _ := strings.Cut(fields[0], "\t")
		removed, path, _ := strings.Cut(rest, "\t")
		stat := FileStat{Path: path, Binary: added == "-"}
		stat.Added, _ = strconv.Atoi(added) // 0 for a binary file
		stat.Removed, _ = strconv.Atoi(removed)
		if path == "" && len(fields) >= 3 { // a rename's two paths follow
			stat.From, stat.Path = fields[1], fields[2]
			fields = fields[2:]
		}
		stats = append(stats, stat)
	}
	return stats
}

func (d *Diff) print(ctx context.Context, maxBytes int, options ...string) (string, error) {
	var out strings.Builder
	g := d.git
	for _, batch := range d.batches {
		g.limit = maxBytes - out.Len()
		part, err := g.output(ctx, slices.Concat(d.command, options, []string{"--"}, batch)...)
		out.WriteString(part)
		if err != nil {
			return out.String(), err
		}
	}
	return out.String(), nil
}
