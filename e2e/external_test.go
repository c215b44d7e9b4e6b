package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/testenv"
)

// externalSetup has no model: its default profile is the puppet, an ACP agent
// that does what its prompt says, in a repository with one commit.
func externalSetup(t *testing.T, servers harness.M) *harness.Setup {
	t.Parallel()
	s := harness.Scenario(t, harness.M{
		"mcpServers": servers, "defaultProfile": "coder", "deniedTools": []string{"*__search_nodes"},
		"runs": harness.M{"allowedTools": []string{"*"}, "writeRoots": []string{"."}},
		"agents": harness.M{
			"coder":   harness.M{"description": "Obeys", "acp": harness.M{"command": testenv.GoTool(t, "mcp-agent-proxy/internal/agent/acp/testdata/puppet")}},
			"example": harness.M{"description": "Pretends", "acp": harness.M{"command": testenv.GoTool(t, "github.com/coder/acp-go-sdk/example/agent")}},
		},
	})
	s.WriteFile("src/a.txt", "alpha\n")
	externalGit(t, s, "init", "-q")
	externalGit(t, s, "add", ".")
	externalGit(t, s, "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-qm", "Start")
	return s
}

func externalGit(t *testing.T, s *harness.Setup, args ...string) string {
	t.Helper()
	git := exec.Command(testenv.Need(t, "git", "install git"), args...)
	git.Dir, git.Env = s.Workspace, s.Env
	out, err := git.CombinedOutput()
	if err != nil {
		t.Fatalf("git %v: %v: %s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func externalWant(t *testing.T, r harness.Result, status string, words ...string) {
	t.Helper()
	if r.Get("status").Str != status || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(r.Text, word) }) {
		t.Fatalf("got %s\n%s\nwant the status %s and the words %q", r.Text, r.Structured, status, words)
	}
}

func TestExternalExampleAgent(t *testing.T) {
	session := externalSetup(t, harness.M{}).Connect()
	r := session.Finish("agent_example", harness.M{"prompt": "Improve the project."})
	externalWant(t, r, "completed", "I'll skip the configuration update")
	steps := session.MustCall("get_run", harness.M{"run_id": r.Get("run_id").Str, "steps": true})
	if r.Get("step_count").Int() != 3 || !strings.Contains(steps.Get("steps.1.observation").Str, "permission refused") {
		t.Errorf("got %s", steps.Structured)
	}
}

func TestExternalAgentUsesTheFleetUnderItsGrant(t *testing.T) {
	session := externalSetup(t, harness.RealServers(t, "memory")).Connect()
	session.WaitTool("memory__create_entities")
	const create = `!call memory__create_entities {"entities":[{"name":"Ada","entityType":"person","observations":[]}]}` + "\n"
	const look = `!call memory__read_graph {}` + "\n" + `!call memory__search_nodes {"query":"Ada"}` + "\n" + `!call read_file {"path":"src/a.txt"}`

	r := session.Finish("run_agent", harness.M{"prompt": create + look, "allowed_tools": []string{"@read", "memory__read_graph"}})
	externalWant(t, r, "completed", `Unknown tool "memory__create_entities"`, `"entities": []`, `Unknown tool "memory__search_nodes"`, "alpha")

	r = session.Finish("run_agent", harness.M{"prompt": create + look, "allowed_tools": []string{"memory__*"}})
	externalWant(t, r, "completed", `Unknown tool "memory__search_nodes"`)
	if graph := session.MustCall("memory__read_graph", harness.M{}); !strings.Contains(graph.Text, "Ada") {
		t.Errorf("the granted change was not made: %s", graph.Text)
	}
	if r.Get("usage.input_tokens").Int() != 110 {
		t.Errorf("the usage that the agent reported is missing: %s", r.Structured)
	}
}

func TestExternalAgentGetsTheCheckoutOnlyWithTheRightToAllOfIt(t *testing.T) {
	s := externalSetup(t, harness.M{})
	session := s.Connect()
	const orders = "!write src/a.txt beta\n!about\n" + `!ask {"kind":"edit","locations":[{"path":"src/a.txt"}]}` + "\n" + `!ask {"kind":"execute"}`

	r := session.Finish("run_agent", harness.M{"prompt": orders})
	if strings.Contains(r.Get("result").Str, s.Workspace) || !strings.Contains(r.Text, "rejected\nrejected") {
		t.Errorf("with no write scope: %s", r.Text)
	}
	r = session.Finish("run_agent", harness.M{"prompt": orders, "write_roots": []string{"src"}})
	externalWant(t, r, "completed", "allowed\nrejected")
	if got := externalGit(t, s, "show", r.Get("branches.0.branch").Str+":src/a.txt"); got != "alpha\nbeta" {
		t.Errorf("its branch holds %q: %s", got, r.Structured)
	}
	if strings.Contains(r.Text, "outside") {
		t.Errorf("a change inside the scope was flagged: %s", r.Text)
	}
	externalWant(t, session.Finish("run_agent", harness.M{"prompt": orders, "write_roots": []string{"docs"}}), "completed", "outside the task's write scope: src/a.txt")
	if status := externalGit(t, s, "status", "--porcelain"); status != "" {
		t.Fatalf("the checkout was changed: %s", status)
	}

	externalWant(t, session.Finish("run_agent", harness.M{"prompt": orders, "write_roots": []string{"."}}), "completed", s.Workspace, "allowed\nrejected")
	if status := externalGit(t, s, "status", "--porcelain"); status != "M src/a.txt" {
		t.Errorf("the checkout shows %q", status)
	}

	// The proxy's own files stay out of its reach, in the checkout and in a worktree's history.
	s.WriteFile("servers.json", `{"mcpServers":{}}`)
	externalGit(t, s, "add", ".")
	externalGit(t, s, "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-qm", "Add servers")
	session = s.Connect("--import", filepath.Join(s.Workspace, "servers.json"))
	const prying = `!ask {"kind":"edit","locations":[{"path":"servers.json"}]}` + "\n" + `!call git_diff {"ref":"HEAD^..HEAD"}`
	for _, worktree := range []bool{false, true} {
		r = session.Finish("run_agent", harness.M{"prompt": prying, "write_roots": []string{"."}, "worktree": worktree})
		if externalWant(t, r, "completed", "+beta"); !strings.Contains(r.Text, "rejected") || strings.Contains(r.Text, "mcpServers") {
			t.Errorf("with worktree %t: %s", worktree, r.Text)
		}
	}
}

func TestExternalAgentLimits(t *testing.T) {
	s := externalSetup(t, harness.M{})
	session := s.Connect()
	prompted := filepath.Join(s.Dir, "prompted")
	r := session.Call("run_agent", harness.M{"prompt": "!write " + prompted + " once", "token_budget": 100000})
	if _, err := os.Stat(prompted); !r.IsError || !strings.Contains(r.Text, "token_budget") || err == nil {
		t.Errorf("token_budget was not refused: %s", r.Text)
	}
	externalWant(t, session.Finish("run_agent", harness.M{"prompt": "!hang", "wall_time_secs": 1}), "failed", "wall_time_secs")
	externalWant(t, session.Finish("run_agent", harness.M{"prompt": "!say So far.\n!crash"}), "failed", "So far.", "exit status 3")

	id := session.Call("run_agent", harness.M{"prompt": "!say So far.\n!write " + prompted + " once\n!wait", "wait_secs": 0}).Get("run_id").Str
	testenv.Eventually(t, "the prompt", func() bool { _, err := os.Stat(prompted); return err == nil })
	session.Call("cancel_run", harness.M{"run_id": id})
	externalWant(t, session.Finish("get_run", harness.M{"run_id": id}), "cancelled", "So far.")

	if err := os.RemoveAll(filepath.Join(s.Workspace, ".git")); err != nil {
		t.Fatal(err)
	}
	externalWant(t, session.Finish("run_agent", harness.M{"prompt": "!about"}), "failed", "not in a git repository", "git init", "write_roots")
}

func TestExternalAgentIsNotPromptedAgainAfterACrash(t *testing.T) {
	s := externalSetup(t, harness.M{})
	session := s.Connect()
	prompted := filepath.Join(s.Dir, "prompted")
	id := session.Call("run_agent", harness.M{"prompt": "!write src/a.txt beta\n!write " + prompted + " once\n!hang",
		"write_roots": []string{"src"}, "wait_secs": 0}).Get("run_id").Str
	testenv.Eventually(t, "the prompt", func() bool { data, _ := os.ReadFile(prompted); return len(data) > 0 })
	session.Process.Kill()

	r := s.Connect().Finish("run_agent", harness.M{"resume": id})
	externalWant(t, r, "failed", "not prompted again", "worktree is kept in ")
	_, rest, _ := strings.Cut(r.Text, "worktree is kept in ")
	worktree, _, _ := strings.Cut(rest, ", on the branch")
	work, _ := os.ReadFile(filepath.Join(worktree, "src/a.txt"))
	if prompts, _ := os.ReadFile(prompted); string(prompts) != "once\n" || string(work) != "alpha\nbeta\n" {
		t.Errorf("prompts: %q; its work: %q", prompts, work)
	}
}
