//go:build linux

package soak

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/testenv"
)

// A plan is an agent's prompt, which tells the model what to do.
type plan struct {
	ID      string   `json:"id"`
	Turns   [][]step `json:"turns"`
	DelayMS int      `json:"delay_ms"`
}

// A step is a call of a server's tool, or else of one of the proxy's own.
type step struct {
	Tool string `json:"tool"`
	Args any    `json:"args"`
}

const planMark = "Follow this plan: "

func (p plan) prompt() string {
	data, _ := json.Marshal(p)
	return planMark + string(data)
}

func (c call) step() step { return step{c.name(), c.order} }

// judgeStep checks what a run was told of a step.
func (s *soak) judgeStep(tool, args, text string, failed bool) {
	name, own, _ := strings.Cut(tool, "__")
	if i := slices.IndexFunc(servers, func(v server) bool { return v.name == name }); i >= 0 {
		s.judge(call{servers[i], own, order{ID: gjson.Get(args, "id").Str}}, text, failed)
	} else if failed && !unknown.MatchString(text) {
		s.fault("%s %s failed: %s", tool, args, text)
	}
}

// play is the model. It judges each result that it is shown, and never repeats a step.
func (s *soak) play(r *modeltest.Request) modeltest.Reply {
	// What the agent recalls comes before its task, and may quote older plans.
	at := strings.LastIndex("\n"+r.Prompt, "\n"+planMark)
	var p plan
	if err := json.NewDecoder(strings.NewReader(r.Prompt[max(at, 0)+len(planMark):])).Decode(&p); err != nil {
		s.fault("the model got no plan: %s", r.Prompt)
		return modeltest.Say("")
	}
	if r.Turn > 1 {
		asked := p.Turns[r.Turn-2]
		if len(r.Results) != len(asked) {
			s.fault("the agent %s got %d results for %d calls", p.ID, len(r.Results), len(asked))
			return modeltest.Say("")
		}
		for i, result := range r.Results {
			s.judgeStep(asked[i].Tool, modeltest.Call{Args: asked[i].Args}.Arguments(), result.Text, result.IsError)
		}
	}
	reply := modeltest.Reply{Delay: time.Duration(p.DelayMS) * time.Millisecond}
	if r.Turn > len(p.Turns) {
		reply.Text = p.ID
		return reply
	}
	for _, step := range p.Turns[r.Turn-1] {
		reply.Calls = append(reply.Calls, modeltest.Call{Name: step.Tool, Args: step.Args})
	}
	return reply
}

func (l *lane) newPlan(turns ...[]step) plan { return plan{l.newID(), turns, l.r.IntN(30)} }

func (l *lane) steps(tools ...string) (steps []step) {
	for _, tool := range tools {
		steps = append(steps, l.newCall(tool).step())
	}
	return steps
}

func (l *lane) agent(ctx context.Context) error {
	child := l.newPlan(l.steps("add"))
	own := pick(l.r, []step{{"delegate", harness.M{"prompt": child.prompt()}}, {"command_nap", harness.M{}}, {"list_files", harness.M{}}})
	p := l.newPlan(l.steps("echo", "echo", "add"), []step{own}, l.steps("add"))
	args := harness.M{"prompt": p.prompt(), "allowed_tools": []string{"*"}}
	if l.r.IntN(3) == 0 {
		args["agent_id"] = "veteran"
	}
	result, err := l.run(ctx, "run_agent", args)
	if err == nil && result.Get("result").Str != p.ID {
		return fmt.Errorf("the agent %s got another's answer: %s", p.ID, result.Text)
	}
	return err
}

// The script makes its own calls beside its agents' work. A tool that is not listed is not a function.
const mixedScript = `
const call = async ({ tool, args }) => {
  try {
    return { text: (await tools[tool](args)).text };
  } catch (error) {
    if (error.status === "cancelled") throw error;
    return { text: tool in tools ? error.message : "unknown tool: " + error.message, failed: true };
  }
};
const [answers, calls] = await Promise.all([
  parallel(args.prompts.map((prompt) => () => task({ prompt }))),
  Promise.all(args.steps.map(call)),
]);
return { answers, calls };`

func (l *lane) workflow(ctx context.Context) error {
	a, b, steps := l.newPlan(l.steps("add", "echo")), l.newPlan(l.steps("add"), l.steps("add")), l.steps("add", "echo", "add")
	result, err := l.run(ctx, "run_workflow", harness.M{"script": mixedScript, "allowed_tools": []string{"*"},
		"args": harness.M{"prompts": []string{a.prompt(), b.prompt()}, "steps": steps}})
	if err != nil {
		return err
	}
	if result.Get("result.answers.0").Str != a.ID || result.Get("result.answers.1").Str != b.ID {
		return fmt.Errorf("the tasks %s and %s got others' answers: %s", a.ID, b.ID, result.Text)
	}
	for i, step := range steps {
		told := result.Get(fmt.Sprint("result.calls.", i))
		l.judgeStep(step.Tool, modeltest.Call{Args: step.Args}.Arguments(), told.Get("text").Str, told.Get("failed").Bool())
	}
	return nil
}

const worktreeScript = `
const answers = await parallel(args.map((prompt, i) => () => task({ prompt, label: "t" + i, worktree: true, writeRoots: ["."] })));
return { answers, conflicts: (await merge()).conflicts.length };`

func (l *lane) worktrees(ctx context.Context) error {
	write := func() plan {
		return l.newPlan([]step{{"write_file", harness.M{"path": l.newID() + ".txt", "content": "text\n"}}})
	}
	a, b := write(), write()
	result, err := l.run(ctx, "run_workflow", harness.M{"script": worktreeScript, "write_roots": []string{"."}, "args": []string{a.prompt(), b.prompt()}})
	if want := fmt.Sprintf(`[[%q,%q],0]`, a.ID, b.ID); err == nil && result.Get("result.[answers,conflicts]").Raw != want {
		return fmt.Errorf("want %s, got %s", want, result.Text)
	}
	return err
}

func (s *soak) initRepository() {
	s.setup.WriteFile("README", "a project\n")
	for _, args := range [][]string{{"init"}, {"add", "."}, {"-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "first"}} {
		git := exec.Command(testenv.Need(s.t, "git", "install git"), args...)
		git.Dir, git.Env = s.setup.Workspace, s.setup.Env
		if out, err := git.CombinedOutput(); err != nil {
			s.t.Fatalf("%s: %v\n%s", git, err, out)
		}
	}
}

// run takes a run to its completion. On the way, it may cancel and resume it, up to three times.
func (l *lane) run(ctx context.Context, tool string, args harness.M) (result harness.Result, err error) {
	ask := func(tool string, args harness.M) string {
		if err == nil {
			result, err = l.callTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: args})
		}
		if err != nil {
			return ""
		}
		return result.Get("status").Str
	}
	for cancels := max(0, l.r.IntN(6)-2); ; cancels-- {
		if cancels > 0 {
			args["wait_secs"] = upTo(l.r, 200*time.Millisecond).Seconds()
		}
		status := ask(tool, args)
		id := harness.M{"run_id": result.Get("run_id").Str}
		if cancels > 0 && status == "running" {
			status = ask("cancel_run", id)
		}
		for status == "running" {
			status = ask("get_run", id)
		}
		switch {
		case err != nil || status == "completed":
			return result, err
		case status != "cancelled" || cancels <= 0:
			return result, fmt.Errorf("the run ended as %q: %s", status, result.Text)
		}
		args = harness.M{"resume": id["run_id"]}
		l.count(sawResume)
	}
}
