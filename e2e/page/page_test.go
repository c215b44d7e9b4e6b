package page

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/testenv"
)

// waiting is a model that never answers.
func waiting(r *modeltest.Request) modeltest.Reply { return modeltest.Reply{Hold: r.Context.Done()} }

// startUI runs the ui command, and returns the link that it prints.
func startUI(t *testing.T, s *harness.Setup, args ...string) (link, origin string) {
	t.Helper()
	line, err := bufio.NewReader(s.Start(append([]string{"ui"}, args...)...).Stdout).ReadString('\n')
	origin, _, ok := strings.Cut(line, "/#token=")
	if err != nil || !ok {
		t.Fatalf("ui printed %q: %v", line, err)
	}
	return strings.TrimSpace(line), origin
}

func TestUIShowsStdioProxies(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x onerror="document.title='ran'"><b>bold</b>`
	model := modeltest.Start(t, func(r *modeltest.Request) modeltest.Reply {
		switch {
		case strings.Contains(r.Prompt, "Wait."):
			return waiting(r)
		case r.Turn == 1:
			return modeltest.Reply{Text: markup, Calls: []modeltest.Call{{Name: "search_files", Args: fmt.Sprintf(`{"pattern": %q}`, markup)}}}
		}
		return modeltest.Say(markup)
	})
	s := harness.New(t, model.Config(modeltest.Chat, harness.M{
		"mcpServers": harness.M{"broken": harness.M{"command": "<b>bold</b>"}},
		"limits":     harness.M{"maxLiveTasks": 2},
	}))
	s.WriteFile("page.html", markup+"\n"+strings.Repeat(markup+strings.Repeat("x", 200)+"\n", 50))
	editor := s.Connect()
	link, origin := startUI(t, s, "--no-browser")
	b := newTab(t, origin)
	b.open(link)
	b.see("#servers", "broken", "<b>bold</b>")
	if address := eval[string](b, `location.href`); strings.Contains(address, "token") {
		t.Errorf("the token stays in the address %s", address)
	}
	show := func(id string) { eval[string](b, `location.hash = %s`, "run="+id) }

	t.Log("foreign text stays text")
	noMarkup := func() {
		t.Helper()
		if n := b.count("main img, main b b, main pre *, main .text b"); n != 0 || eval[string](b, "document.title") != "mcp-agent-proxy" {
			t.Errorf("text became %d elements", n)
		}
	}
	show(editor.Finish("run_workflow", harness.M{"args": harness.M{"text": markup}, "script": `
		phase(args.text); log(args.text);
		await parallel([() => { throw new Error(args.text) }]);
		return {answer: await agent("Search.", {label: args.text})}`}).Get("run_id").Str)
	for _, part := range []string{"#timeline .phase", "a.lane", "#result", "#log", "#failures"} {
		b.see(part, "<b>bold</b>")
	}
	noMarkup()
	b.click("a.lane")
	for _, part := range []string{"#run h2", "#steps p", "#steps code", "#steps pre", "#result"} {
		b.see(part, "<b>bold</b>")
	}
	b.see("#steps pre", "[clipped; to read it all: mcp-agent-proxy runs show ")
	noMarkup()
	show("no-such-run")
	b.see("#run", "There is no such run")

	t.Log("a thousand tasks, and a cancel from another process")
	id := editor.MustCall("run_workflow", harness.M{"wait_secs": 0, "script": `
		phase("Many");
		await pipeline(Array.from({length: 1000}, (_, i) => i + 1), (i) => agent("Wait.", {label: "task " + i}))`}).Get("run_id").Str
	show(id)
	b.see(".filters", "2 running998 queued")
	if n := b.count("a.lane"); n != 0 {
		t.Errorf("a large phase starts with %d lanes open", n)
	}
	b.click(".phase")
	if n := b.count("a.lane"); n != 1000 {
		t.Errorf("the open phase has %d lanes", n)
	}
	eval[bool](b, `(window.last = [...document.querySelectorAll("a.lane")].at(-1)).focus() ?? true`)
	before := b.text(".axis")
	testenv.Eventually(t, "an update", func() bool { return b.text(".axis") != before })
	if !eval[bool](b, `document.activeElement === last && scrollY > 20000`) {
		t.Error("an update took the reader's focus or place")
	}
	b.click("[data-cancel]")
	b.see(".filters", "1,000 cancelled")
	if got := editor.Call("get_run", harness.M{"run_id": id}).Get("status").Str; got != "cancelled" {
		t.Errorf("after Cancel, get_run says %s", got)
	}

	t.Log("a broken edit")
	s.WriteConfig(`{"moddel": 1}`)
	b.see("#servers", "Config edit not applied", `did you mean "model"`)

	t.Log("a proxy that dies")
	show(editor.MustCall("run_agent", harness.M{"prompt": "Wait.", "wait_secs": 0}).Get("run_id").Str)
	b.see("#run .title", "running")
	editor.Process.Kill()
	b.see("#run .title", "interrupted")
	b.see("#to-carry-on", "mcp-agent-proxy runs resume ")
	b.see("#servers", "No proxy is running")
}

// Without a token, only the browser's own rules and our checks of its headers keep other sites out.
func TestOtherSitesAreKeptOut(t *testing.T) {
	t.Parallel()
	server := harness.New(t, modeltest.Start(t, waiting).Config(modeltest.Anthropic, nil)).HTTP("--no-auth")
	editor := server.Connect()
	id := editor.MustCall("run_agent", harness.M{"prompt": "Wait.", "wait_secs": 0}).Get("run_id").Str
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html>Another site") }))
	t.Cleanup(other.Close)

	b := newTab(t, server.Origin, other.URL)
	b.open(other.URL + "/")
	if eval[bool](b, `fetch(%s).then(() => true, () => false)`, server.Origin+"/api/overview") {
		t.Error("another site can read the overview")
	}
	eval[bool](b, `fetch(%s, {method: "POST", mode: "no-cors"}).then(() => true, () => false)`, server.Origin+"/api/runs/"+id+"/cancel")

	b.open(server.Origin + "/")
	b.see("#run .title", "running")
	if got := editor.Call("get_run", harness.M{"run_id": id, "wait_secs": 1}).Get("status").Str; got != "running" {
		t.Errorf("after another site's cancel, the run is %s", got)
	}
	b.click("[data-cancel]")
	b.see("#run .title", "cancelled")
}
