package page

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	cdppage "github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"mcp-agent-proxy/bench/stats"
	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

// compare times look on a run of few steps and one of many, in alternating rounds, and reports the medians.
func compare(b *testing.B, few, many int, look func(steps int)) {
	const looksPerRound = 10
	round := func(steps int) float64 {
		began := time.Now()
		for range looksPerRound {
			look(steps)
		}
		return time.Since(began).Seconds() * 1000 / looksPerRound
	}
	var short, long []float64
	for b.Loop() {
		short, long = append(short, round(few)), append(long, round(many))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(stats.Median(short), fmt.Sprintf("ms/%d-steps", few))
	b.ReportMetric(stats.Median(long), fmt.Sprintf("ms/%d-steps", many))
	b.ReportMetric(stats.MedianRatio(long, short), "ratio")
}

// realStep runs an agent that reads a file of so many lines, and returns the journal entries of that step.
func realStep(b *testing.B, s *harness.Setup, editor *harness.Session, seed seeder, lines int) []task.Entry {
	s.WriteFile("test.log", numberedLines(`ok   "shop/internal/package%05d" 0.01s coverage: 81.5%%`, lines))
	id := editor.Finish("run_agent", harness.M{"prompt": "Read it."}).Get("run_id").Str
	entries, _, err := seed.db.StepEntries(b.Context(), id, store.StepCursor{}, 1)
	seed.check(err)
	entries[0].Step = true
	return entries
}

func readsOnce(r *modeltest.Request) modeltest.Reply {
	if r.Turn == 1 {
		return modeltest.Use("read_file", harness.M{"path": "test.log"})
	}
	return modeltest.Say("Done.")
}

// get makes the requests of one update of the page.
func get(b *testing.B, server *harness.Server, paths ...string) {
	for _, path := range paths {
		if got := request(b, server.Token, "GET", server.Origin+"/api/"+path); got.code != 200 {
			b.Fatal(got.body)
		}
	}
}

func BenchmarkLookAtAnAgent(b *testing.B) {
	for _, lines := range []int{20, 2000} {
		s := harness.New(b, modeltest.Start(b, readsOnce).Config(modeltest.Chat, nil))
		server, seed := s.HTTP(), newSeeder(b, s)
		editor := server.Connect()
		step := realStep(b, s, editor, seed, lines)
		event := task.Event{Kind: task.StepEvent, Message: "read_file test.log"}
		runs := map[int]*store.Fence{}
		for _, steps := range []int{5, 500} {
			runs[steps] = seed.begin(nil, spec.Agent, "agent")
			for range steps {
				seed.check(seed.db.Append(b.Context(), runs[steps], 0, step...))
				seed.check(seed.db.AddEvents(b.Context(), runs[steps].Lineage, event))
			}
		}
		size := len(task.Encode(step)) >> 10
		measure := func(name string, look func(id string, steps int)) {
			b.Run(fmt.Sprintf("%dKB-steps/%s", size, name), func(b *testing.B) {
				compare(b, 5, 500, func(steps int) { look(runs[steps].Lineage.ID(), steps) })
			})
		}

		measure("poll", func(id string, steps int) {
			get(b, server, "overview", "runs/"+id, fmt.Sprintf("runs/%s/steps?first=%d&last=%[2]d", id, steps))
		})
		measure("open", func(id string, steps int) {
			get(b, server, "overview", "runs/"+id, fmt.Sprintf("runs/%s/steps?first=%d&last=%d", id, max(1, steps-9), steps))
		})
		for _, run := range runs {
			seed.finish(run, task.Completed)
		}
		measure("get_run-first-page", func(id string, _ int) {
			editor.MustCall("get_run", harness.M{"run_id": id, "steps": true})
		})
		measure("get_run-late-page", func(id string, steps int) {
			editor.MustCall("get_run", harness.M{"run_id": id, "steps": true, "offset": (steps - 4) * 1_000_000_000})
		})
	}
}

// The workflows are real. Each has finished its tasks, and waits for one more.
func BenchmarkLookAtAWorkflow(b *testing.B) {
	s := harness.New(b, modeltest.Start(b, byPrompt).Config(modeltest.Chat, harness.M{"limits": harness.M{"maxTasks": 5001, "maxFanOut": 5000}}))
	server := s.HTTP()
	editor := server.Connect()
	ids := map[int]string{}
	for _, steps := range []int{5, 500, 5000} {
		ids[steps] = start(editor, "run_workflow", harness.M{"args": steps, "script": `
			await pipeline(Array.from({length: args}, (_, i) => i), (i) => agent("Answer " + i));
			await agent("Wait.")`})
		for completed := 0; completed < steps; {
			completed = int(editor.MustCall("get_run", harness.M{"run_id": ids[steps], "wait_secs": 1}).Get("tasks.completed").Int())
		}
	}
	for _, many := range []int{500, 5000} {
		b.Run(fmt.Sprintf("%d-tasks/poll", many), func(b *testing.B) {
			compare(b, 5, many, func(steps int) { get(b, server, "overview", "runs/"+ids[steps]) })
		})
		b.Run(fmt.Sprintf("%d-tasks/get_run-first-page", many), func(b *testing.B) {
			compare(b, 5, many, func(steps int) {
				editor.MustCall("get_run", harness.M{"run_id": ids[steps], "steps": true, "wait_secs": 0})
			})
		})
	}
}

// Each task of these workflows edits a file of its own, and one of 5,000 lines that they all share.
func BenchmarkLookAtChanges(b *testing.B) {
	model := modeltest.Start(b, func(r *modeltest.Request) modeltest.Reply {
		_, number, _ := strings.Cut(r.Prompt, "Edit ")
		switch r.Turn {
		case 1:
			return modeltest.Use("write_file", harness.M{"path": "file" + number, "content": "new\n"})
		case 2:
			return modeltest.Use("edit_file", harness.M{"path": "shared", "old_string": "line 2500\n", "new_string": "line 2500\n" + number + "\n"})
		}
		return modeltest.Say("Done.")
	})
	s := harness.New(b, model.Config(modeltest.Chat, harness.M{"runs": harness.M{"writeRoots": []string{"."}}, "limits": harness.M{"maxTasks": 500}}))
	s.WriteFile("shared", numberedLines("line %d", 5000))
	server := s.HTTP()
	editor := server.Connect()
	ids := map[int]string{}
	for _, steps := range []int{5, 500} {
		run := editor.Finish("run_workflow", harness.M{"args": steps, "write_roots": []string{"."}, "script": `
			for (let i = 0; i < args; i++) await agent("Edit " + args + "-" + i)`})
		if run.Get("tasks.completed").Int() != int64(steps) {
			b.Fatal(run.Text)
		}
		ids[steps] = run.Get("run_id").Str
	}
	compare(b, 5, 500, func(steps int) { get(b, server, "overview", "runs/"+ids[steps]) })
}

// Each round loads a live workflow of 1,000 tasks, lets it update, turns its pages and searches it.
// The browser reports only tasks of over 50 ms, so a longest task of 0 means that there was none.
func BenchmarkThousandTasksInABrowser(b *testing.B) {
	s := harness.New(b, nil)
	id := thousandTasks(newSeeder(b, s))
	tab := openUI(b, s)
	const observe = `window.longTasks = [];
		new PerformanceObserver((list) => longTasks.push(...list.getEntries().map((task) => task.duration))).observe({type: "longtask", buffered: true})`
	if _, err := chromedp.Call(tab.ctx, cdppage.AddScriptToEvaluateOnNewDocument, cdppage.AddScriptToEvaluateOnNewDocumentParams{Source: observe}); err != nil {
		b.Fatal(err)
	}
	tasks := []float64{0}
	for b.Loop() {
		tab.open(tab.origins[0] + "/#run=" + id)
		tab.seeCount("a.lane", 50)
		tab.awaitUpdate()
		tab.click("#timeline [data-page=Last]")
		tab.see("#timeline .pager", "951–1,000")
		tab.fill("[data-param=find]", "module06")
		tab.see("#timeline .pager", "of 100")
		tab.awaitUpdate()
		tasks = append(tasks, eval[[]float64](tab, `longTasks`)...)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(slices.Max(tasks), "ms/longest-task")
	b.ReportMetric(float64(len(tasks)-1), "tasks-over-50ms")
}
