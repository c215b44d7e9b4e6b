package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
)

var workflowSeeds = flag.Int("workflow.seeds", 4, "how many random workflows to kill")

// The random workflows call step, which notes the order of outcomes. Each name goes
// on with the outcome before it, so a replay in another order would ask for other work.
const randomPrelude = `
const seen = [];
async function step(kind, id) {
  const name = [id, "after", seen.at(-1)?.split(" ")[1] ?? "none"].join("_"), text = name;
  const calls = {
    agent: () => agent(name, { label: name }),
    broken: () => agent("broken_" + name, { label: name }),
    thrifty: () => agent(name + "\n" + budget.spent(), { label: name }),
    note: () => tools.book__note({ text }),
    look: () => tools.book__look({ text }),
  };
  const outcome = await calls[kind]().then((value) => value === null ? "failed" : "done", (error) => {
    if (!/outcome of this call is unknown/.test(error.message)) throw error;
    return "unknown";
  });
  seen.push([kind, id, name, outcome].join(" "));
  return id;
}
const started = [];
const race = (...thunks) => {
  const runners = thunks.map((thunk) => thunk());
  started.push(...runners);
  return Promise.race(runners);
};
`

// randomWorkflow returns what follows the prelude, and the number of its steps.
func randomWorkflow(random *rand.Rand) (script string, steps int) {
	var expression func(depth int) string
	expression = func(depth int) string {
		if depth == 0 {
			steps++
			kinds := []string{"agent", "agent", "agent", "thrifty", "broken", "note", "look"}
			return fmt.Sprintf("step(%q, %q)", kinds[random.IntN(len(kinds))], fmt.Sprint("s", steps))
		}
		parts := make([]string, 2+random.IntN(2))
		for i := range parts {
			parts[i] = "() => " + expression(max(0, depth-1-random.IntN(2)))
		}
		forms := []string{"parallel([%s])", "race(%s)", "pipeline([0], %s)"}
		return fmt.Sprintf(forms[random.IntN(len(forms))], strings.Join(parts, ", "))
	}
	script = "await " + expression(4) + ";\nawait " + expression(3) + ";\n"
	return script + "while (started.length > 0) await started.pop();\nreturn seen;", steps
}

// TestWorkflowRandomKills kills random workflows at random points, several times each.
func TestWorkflowRandomKills(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*workflowSeeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			killRandomWorkflow(t, rand.New(rand.NewPCG(seed, 5)))
		})
	}
}

func killRandomWorkflow(t *testing.T, random *rand.Rand) {
	script, steps := randomWorkflow(random)
	t.Log(script)
	// Each question is answered after a random time. Those whose number is due start a kill
	// at another, and the ones after it wait, so that the run cannot end first.
	var mu sync.Mutex
	due, kill := 1+random.IntN(steps/2), make(chan time.Duration, 1)
	l := newWorkflowLab(t, harness.M{"limits": harness.M{"maxLiveTasks": 2 + random.IntN(5)}}, func(r *modeltest.Request) modeltest.Reply {
		mu.Lock()
		delay := time.Duration(random.IntN(20_000)) * time.Microsecond
		if due--; due == 0 {
			kill <- time.Duration(random.IntN(30_000)) * time.Microsecond
		}
		overdue := due < -1
		mu.Unlock()
		if time.Sleep(delay); overdue {
			<-r.Context.Done()
		}
		switch name := promptLine(r); {
		case strings.HasPrefix(name, "broken"):
			return modeltest.Fail(400, "no")
		case r.Model != "" && r.Turn == 1:
			return modeltest.Use("book__note", harness.M{"text": "by_" + name})
		}
		return sayDid(r)
	})

	finish := l.begin("run_workflow", harness.M{"script": randomPrelude + script, "allowed_tools": []string{"book__*"}})
	var lives []crashedLife
	for id := ""; len(lives) < 2; {
		wait := <-kill
		if id == "" {
			id = l.newestRun()
		}
		time.Sleep(wait)
		l.Process.Kill()
		life := crashedLife{journal: l.journal(id), asked: len(l.questions())}
		lives = append(lives, life)
		mu.Lock()
		if due = 1 << 30; len(lives) == 1 && steps-len(life.journal) > 8 {
			due = 1 + random.IntN((steps-len(life.journal))/4)
		}
		last := due == 1<<30
		mu.Unlock()
		if finish = l.crash(id); last {
			break
		}
	}
	result := finish()
	l.check(result, `status ~ completed|degraded`, fmt.Sprint("result.# = ", steps))

	// What the script saw is the journal, of which each earlier journal is the beginning.
	journal := l.journal(result.Get("run_id").Str)
	var seen []string
	asked := l.questions()
	for _, line := range result.Get("result").Array() {
		fields := strings.Fields(line.Str)
		seen = append(seen, fields[2]+" "+fields[3])
		if fields[3] == "unknown" { // the journal does not name such a call
			seen[len(seen)-1] = "unknown"
		}
	}
	if diff := cmp.Diff(journal, seen); diff != "" {
		t.Errorf("the script saw another order (-journal +script):\n%s", diff)
	}
	for _, life := range lives {
		if !slices.Equal(life.journal, journal[:len(life.journal)]) {
			t.Errorf("the journal was %q, and is %q", life.journal, journal)
		}
		for _, question := range asked[life.asked:] {
			if name := stepOf(question); slices.Contains(life.journal, name+" done") || slices.Contains(life.journal, name+" failed") {
				t.Errorf("%s was asked after its step had finished", question)
			}
		}
	}

	names := map[string]string{}
	for i, question := range asked {
		name := stepOf(question)
		id, _, _ := strings.Cut(name, "_")
		switch before := asked[:i]; {
		case names[id] != "" && names[id] != name:
			t.Errorf("a replay took another path: %s, and then %s", names[id], name)
		case strings.HasPrefix(question, "note ") && slices.Contains(before, question):
			t.Errorf("the change %q was made twice", question)
		case question == name && slices.Contains(before, "note by_"+name):
			t.Errorf("the agent %s started again, after its first step", name)
		}
		names[id] = name
	}
}

// A crashedLife is how things stood after a kill.
type crashedLife struct {
	journal []string
	asked   int
}

// stepOf returns the name of the step that a question belongs to.
func stepOf(question string) string {
	return strings.NewReplacer("note ", "", "look ", "", "by_", "", "broken_", "", "#2", "").Replace(question)
}

// journal lists the outcomes of a random workflow, as the command line shows them.
func (l *workflowLab) journal(id string) (outcomes []string) {
	l.t.Helper()
	shown := harness.Result{Structured: l.Run("runs", "show", id, "--json").Stdout}
	if !shown.Get("steps").Exists() {
		l.t.Fatalf("runs show printed %s", shown.Structured)
	}
	for _, step := range shown.Get("steps").Array() {
		name, isTask := strings.CutPrefix(step.Get("action").Str, "task ")
		switch seen := step.Get("observation").Str; {
		case isTask && strings.HasPrefix(seen, "failed"):
			outcomes = append(outcomes, name+" failed")
		case isTask:
			outcomes = append(outcomes, name+" done")
		case strings.HasPrefix(seen, "failed"):
			outcomes = append(outcomes, "unknown")
		default:
			outcomes = append(outcomes, stepOf(strings.TrimPrefix(seen, "did "))+" done")
		}
	}
	return outcomes
}
