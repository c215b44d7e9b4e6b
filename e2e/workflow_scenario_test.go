package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/testenv"
)

// TestWorkflowScenarios plays the files in testdata/workflow, whose README gives the format.
func TestWorkflowScenarios(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob("testdata/workflow/*.txtar")
	if err != nil || len(files) == 0 {
		t.Fatal("no scenarios: ", err)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txtar"), func(t *testing.T) {
			t.Parallel()
			archive, err := txtar.ParseFile(file)
			if err != nil {
				t.Fatal(err)
			}
			p := newPlayer(t, archive)
			for i, section := range archive.Files {
				t.Logf("section %d: %s", i+1, section.Name)
				p.play(section.Name, string(section.Data))
			}
		})
	}
}

// A player carries out a scenario's sections in order.
type player struct {
	*workflowLab
	script string
	finish func() harness.Result // of a run that is under way
	result harness.Result
}

func newPlayer(t *testing.T, archive *txtar.Archive) *player {
	config, saved := harness.M{}, harness.M{}
	for _, section := range archive.Files {
		var err error
		if section.Name == "config" {
			err = json.Unmarshal(section.Data, &config)
		} else if section.Name == "commit" { // the sections before it may need git too
			testenv.Need(t, "git", "install git")
		} else if name, ok := strings.CutPrefix(section.Name, "saved "); ok {
			path := filepath.Join(t.TempDir(), name+".js")
			saved[name], err = path, os.WriteFile(path, section.Data, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	config["workflows"] = saved
	return &player{workflowLab: newWorkflowLab(t, config, sayDid)}
}

func (p *player) play(name, body string) {
	lines := slices.DeleteFunc(strings.Split(body, "\n"), func(line string) bool { return line == "" || strings.HasPrefix(line, "# ") })
	switch verb, argument, _ := strings.Cut(name, " "); verb {
	case "config", "saved":
	case "file":
		p.WriteFile(argument, body)
	case "commit":
		p.commit()
	case "shell":
		p.shell(os.Expand(body, func(path string) string { return p.result.Get(path).String() }))
	case "replies":
		p.mu.Lock()
		defer p.mu.Unlock()
		p.answer = p.replies(lines)
	case "script":
		p.script = body
		p.call("run_workflow", argument)
	case "call":
		p.call(argument, body)
	case "await":
		p.awaitQuestions(lines...)
	case "kill":
		p.finish = p.crash(p.newestRun())
	case "cancel":
		p.Call("cancel_run", harness.M{"run_id": p.newestRun()})
	case "result":
		p.result = p.finish()
		p.check(p.result, lines...)
	case "progress":
		testenv.Eventually(p.t, "the progress\n"+body, func() bool { return p.reported(lines...) })
	case "asked":
		if diff := cmp.Diff(slices.Sorted(slices.Values(lines)), slices.Sorted(slices.Values(p.questions()))); diff != "" {
			p.t.Fatalf("asked (-want +got):\n%s", diff)
		}
	default:
		p.t.Fatalf("unknown section %q", name)
	}
}

func (p *player) call(tool, arguments string) {
	args := harness.M{}
	arguments = strings.ReplaceAll(arguments, "$RUN", p.result.Get("run_id").Str)
	if err := json.Unmarshal([]byte(arguments), &args); err != nil && strings.TrimSpace(arguments) != "" {
		p.t.Fatal(err)
	}
	if p.script != "" {
		args["script"], p.script = p.script, ""
	}
	p.mu.Lock()
	p.asked, p.progress = nil, nil
	p.mu.Unlock()
	p.finish = p.begin(tool, args)
}

var replyLine = regexp.MustCompile(`^(.+?): (?:after "(.+?)" )?(say|use|fail|hang) ?(.*)$`)

// replies reads the lines of a "replies" section.
func (p *player) replies(lines []string) modeltest.Script {
	turns := map[string][][]string{}
	for _, line := range lines {
		parts := replyLine.FindStringSubmatch(line)
		if parts == nil {
			p.t.Fatalf("cannot read the reply %q", line)
		}
		turns[parts[1]] = append(turns[parts[1]], parts[2:])
	}
	return func(r *modeltest.Request) modeltest.Reply {
		own, ok := turns[promptLine(r)]
		if !ok {
			return sayDid(r)
		}
		turn := own[min(r.Turn, len(own))-1]
		after, verb := turn[0], turn[1]
		for after != "" && !p.reported(after) && !slices.Contains(p.questions(), after) && r.Context.Err() == nil {
			time.Sleep(5 * time.Millisecond)
		}
		text := strings.NewReplacer("$RESULT", r.Result(), "$PROMPT", r.Prompt, "$MODEL", r.Model, "$EFFORT", r.Effort,
			"$SYSTEM", r.System, "$TOOLS", strings.Join(r.ToolNames(), " ")).Replace(turn[2])
		switch verb {
		case "use":
			tool, args, _ := strings.Cut(text, " ")
			return modeltest.Use(tool, args)
		case "fail":
			return modeltest.Fail(400, text)
		case "hang":
			<-r.Context.Done()
		}
		return modeltest.Say(text)
	}
}
