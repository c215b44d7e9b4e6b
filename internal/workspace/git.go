package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/proc"
)

// A git runs git in one folder.
type git struct {
	dir   string
	env   []string
	input string
	limit int // of the output, in bytes

	overrides  []string // arguments that keep the user's filters and merge drivers from running
	filtersOff []string // the names of those filters
	decoders   []string // those of them that would change a file as it is checked out
}

func openGit(ctx context.Context, dir string, environ []string) (git, error) {
	// Not inherited are GIT_DIR, GIT_INDEX_FILE and the like, which a proxy
	// started by a hook has, and which would aim git at the user's index.
	env := proc.Environ(environ, false, []string{"GIT_CONFIG_COUNT", "GIT_CONFIG_KEY_*", "GIT_CONFIG_VALUE_*", "GIT_CEILING_DIRECTORIES"},
		map[string]string{
			"LC_ALL":              "C",
			"GIT_OPTIONAL_LOCKS":  "0", // or status rewrites the index
			"GIT_TERMINAL_PROMPT": "0",
			// Our commits are not the user's, who may have no identity either.
			"GIT_AUTHOR_NAME": "mcp-agent-proxy", "GIT_AUTHOR_EMAIL": "mcp-agent-proxy@localhost",
			"GIT_COMMITTER_NAME": "mcp-agent-proxy", "GIT_COMMITTER_EMAIL": "mcp-agent-proxy@localhost",
		})
	return git{env: env, limit: 256 << 20}.at(ctx, dir)
}

// gitSettings override the user's, for every command.
const gitSettings = `--no-pager
	-c core.hooksPath=/dev/null -c core.fsmonitor=false -c safe.bareRepository=explicit
	-c diff.autoRefreshIndex=false -c core.splitIndex=false -c core.sparseCheckout=false -c core.ignoreStat=false
	-c core.safecrlf=false -c core.quotePath=false -c core.longpaths=true -c color.ui=false -c submodule.recurse=false
	-c core.filesRefLockTimeout=10000 -c core.packedRefsTimeout=10000`

// feed gives the command these paths on stdin, each ended by a NUL.
func (g git) feed(paths []string) git {
	if g.input = ""; len(paths) > 0 {
		g.input = strings.Join(paths, "\x00") + "\x00"
	}
	return g
}

func (g git) withIndex(file string) git {
	g.env = append(slices.Clip(g.env), "GIT_INDEX_FILE="+file)
	return g
}

// run returns the command's output without its last line end, also on an error.
func (g git) run(ctx context.Context, args ...string) (string, error) {
	stdout := limitedBuffer{limit: g.limit}
	var stderr clippedOutput
	spec := proc.Spec{Command: "git", Args: slices.Concat(strings.Fields(gitSettings), g.overrides, args), Dir: g.dir, Env: g.env}
	err := execute(ctx, spec, g.input, &stdout, &stderr)
	if errors.Is(err, exec.ErrNotFound) {
		err = errors.New("git is not on the proxy's PATH; install it to use git tools and worktrees")
	} else if err != nil {
		err = &gitError{args[0], strings.TrimSpace(stderr.String()), err}
	}
	return strings.TrimSuffix(stdout.data.String(), "\n"), err
}

func (g git) do(ctx context.Context, args ...string) error {
	_, err := g.run(ctx, args...)
	return err
}

// list runs a command whose output is fields that end in NUL.
func (g git) list(ctx context.Context, args ...string) ([]string, error) {
	out, err := g.run(ctx, args...)
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 }), err
}

// ErrNoRepository is matched by the error for a workspace outside any git repository.
var ErrNoRepository = errors.New("not in a git repository")

// locate returns the top of the checkout, and the way down from it to dir:
// "" or a path that ends in a slash.
func (g git) locate(ctx context.Context) (top, prefix string, err error) {
	out, err := g.run(ctx, "rev-parse", "--show-toplevel", "--show-prefix")
	if err != nil && strings.Contains(err.Error(), "not a git repository (or any") {
		return "", "", fmt.Errorf("the workspace %s is %w", g.dir, ErrNoRepository)
	}
	top, prefix, _ = strings.Cut(out, "\n")
	return top, prefix, err
}

// commit returns the id of the commit that rev names, or "" if it names none.
// A file or folder, such as HEAD:.env, is none.
func (g git) commit(ctx context.Context, rev string) (string, error) {
	if strings.HasPrefix(rev, "-") || strings.HasPrefix(rev, "^") {
		return "", nil
	}
	id, err := g.run(ctx, "rev-parse", "--quiet", "--verify", rev+"^{commit}")
	if exitCode(err) == 1 {
		return "", nil
	}
	return id, err
}

func (g git) mustCommit(ctx context.Context, rev string) (string, error) {
	id, err := g.commit(ctx, rev)
	if err == nil && id == "" {
		err = fmt.Errorf("%q is not a commit, branch or tag of this repository", rev)
	}
	return id, err
}

type gitError struct {
	command, stderr string
	err             error
}

func (e *gitError) Error() string {
	if e.stderr == "" {
		return fmt.Sprintf("git %s: %v", e.command, e.err)
	}
	return fmt.Sprintf("git %s: %s", e.command, e.stderr)
}

func (e *gitError) Unwrap() error { return e.err }

// exitCode is the code with which a program failed, or 0.
func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return 0
}

var errTooLong = errors.New("the output is too long")

// limitedBuffer fails once it is full, which ends the program that writes to it.
type limitedBuffer struct {
	data  bytes.Buffer
	limit int
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	n, _ := b.data.Write(p[:min(len(p), max(0, b.limit-b.data.Len()))])
	if n < len(p) {
		return n, errTooLong
	}
	return n, nil
}
