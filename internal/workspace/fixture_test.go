package workspace

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/testenv"
)

type (
	files = map[string]string
	args  = map[string]any
)

type seen struct{ sync.Map }

func (s *seen) Put(rel, stamp string) { s.Store(rel, stamp) }
func (s *seen) Get(rel string) (string, bool) {
	stamp, ok := s.Load(rel)
	text, _ := stamp.(string)
	return text, ok
}

// A project is a real folder, in which a task may write anywhere but in secrets/.
type project struct {
	*testing.T
	Folder
}

func newProject(t *testing.T, content files) *project {
	t.Helper()
	p := &project{t, Folder{
		Root:    filepath.Join(realPath(t.TempDir()), "Zoë's project"),
		Rights:  grant.Grant{Write: grant.Everywhere(), DeniedPaths: [][]string{{"secrets/**"}}},
		Seen:    new(seen),
		Environ: testenv.Env(t),
	}}
	p.check(os.Mkdir(p.Root, 0o755))
	p.write(content)
	return p
}

// newRepo commits content. The user has no git identity but in p.git.
func newRepo(t *testing.T, content files) *project {
	t.Helper()
	testenv.Need(t, "git", "install git 2.38 or newer")
	p := newProject(t, content)
	p.git("init", "-q", "-b", "main")
	if len(content) > 0 {
		p.commitAll("first")
	}
	return p
}

// at returns the project as another agent sees it from another root.
func (p *project) at(root string) *project {
	other := *p
	other.Root, other.Seen = root, new(seen)
	return &other
}

func (p *project) check(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *project) path(name string) string { return filepath.Join(p.Root, name) }

func (p *project) write(content files) {
	p.Helper()
	testenv.WriteFiles(p.T, p.Root, content)
}

func (p *project) link(name, target string) {
	p.Helper()
	p.check(os.Symlink(target, p.path(name)))
}

// holds checks files on disk. The content absent stands for no file.
func (p *project) holds(want files) {
	p.Helper()
	testenv.WantFiles(p.T, p.Root, want)
}

func (p *project) run(name string, arguments ...string) string {
	p.Helper()
	return testenv.Run(p.T, p.Root, append(slices.Clip(p.Environ), "BY_THE_USER=1"), name, arguments...)
}

func (p *project) git(arguments ...string) string {
	p.Helper()
	return p.run("git", append([]string{"-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "core.quotePath=false"}, arguments...)...)
}

func (p *project) commitAll(message string) {
	p.Helper()
	p.git("add", "-A")
	p.git("commit", "-qm", message)
}

func (p *project) call(name string, a args) (task.ToolResult, error) {
	tools := slices.Concat(p.ReadTools(), p.WriteTools())
	if a == nil {
		a = args{}
	}
	return p.use(tools[slices.IndexFunc(tools, func(f task.Func) bool { return f.Name == name })], task.Encode(a))
}

// use calls a tool as agents and scripts do: if its schema allows the arguments.
func (p *project) use(f task.Func, raw json.RawMessage) (task.ToolResult, error) {
	if problem := f.Check(raw); problem != "" {
		return task.ToolResult{}, errors.New(problem)
	}
	return f.Call(p.Context(), raw)
}

func (p *project) must(name string, a args) string {
	p.Helper()
	result, err := p.call(name, a)
	if err != nil {
		p.Fatalf("%s %v: %v", name, a, err)
	}
	return result.Text()
}

func (p *project) gives(name string, a args, want string) {
	p.Helper()
	if got := p.must(name, a); got != want {
		p.Errorf("%s %v:\n got %.400q\nwant %.400q", name, a, got, want)
	}
}

func (p *project) refuses(name string, a args, why string) {
	p.Helper()
	if result, err := p.call(name, a); err == nil || !strings.Contains(err.Error(), why) {
		p.Errorf("%s %v gave %q, %v; want an error with %q", name, a, result.Text(), err, why)
	}
}

// mentions checks text for each word, or for its absence if it starts with "!".
func (p *project) mentions(text string, words ...string) {
	p.Helper()
	testenv.Mentions(p.T, text, words...)
}
