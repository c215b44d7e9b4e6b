package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/testenv"
)

// A workflowLab is a proxy with a scripted model and one server, "book", whose
// tool note changes things and whose tool look does not. One function answers
// for all three: a call of book__note with the text x is the prompt "note x".
type workflowLab struct {
	*harness.Setup
	*harness.Session
	t     *testing.T
	model *modeltest.Server

	mu       sync.Mutex
	answer   modeltest.Script
	asked    []string // the first line of each prompt, with #N after the first turn
	progress []string
}

func newWorkflowLab(t *testing.T, config harness.M, answer modeltest.Script) *workflowLab {
	t.Helper()
	l := prepareWorkflowLab(t, config, answer)
	l.connect()
	return l
}

// prepareWorkflowLab starts no proxy yet.
func prepareWorkflowLab(t *testing.T, config harness.M, answer modeltest.Script) *workflowLab {
	t.Helper()
	l := &workflowLab{t: t, answer: answer}
	l.model = modeltest.Start(t, l.ask)
	all := harness.M{
		"mcpServers": harness.M{"book": harness.M{"url": l.startBook()}},
		"runs":       harness.M{"allowedTools": []string{"@read", "book__*", "command_*"}, "writeRoots": []string{"."}},
	}
	maps.Copy(all, config)
	l.Setup = harness.Scenario(t, l.model.Config(modeltest.Anthropic, all))
	return l
}

func (l *workflowLab) connect() {
	l.t.Helper()
	l.Session = harness.Client{Options: &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.progress = append(l.progress, r.Params.Message)
		},
	}}.Stdio(l.Start("serve"))
}

func promptLine(r *modeltest.Request) string {
	line, _, _ := strings.Cut(r.Prompt, "\n")
	return line
}

func (l *workflowLab) ask(r *modeltest.Request) modeltest.Reply {
	name := promptLine(r)
	if r.Turn > 1 {
		name += fmt.Sprint("#", r.Turn)
	}
	l.mu.Lock()
	l.asked = append(l.asked, name)
	answer := l.answer
	l.mu.Unlock()
	return answer(r)
}

func (l *workflowLab) startBook() (url string) {
	server := mcp.NewServer(&mcp.Implementation{Name: "book", Version: "1"}, nil)
	for name, readOnly := range map[string]bool{"note": false, "look": true} {
		tool := &mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`), Annotations: &mcp.ToolAnnotations{ReadOnlyHint: readOnly}}
		server.AddTool(tool, func(ctx context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(l.t.Context(), cancel)()
			reply := l.ask(&modeltest.Request{Prompt: name + " " + gjson.GetBytes(call.Params.Arguments, "text").Str, Turn: 1, Context: ctx})
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: reply.Text + reply.Error}}, IsError: reply.Error != ""}, ctx.Err()
		})
	}
	listener := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	l.t.Cleanup(func() {
		listener.CloseClientConnections()
		listener.Close()
	})
	return listener.URL
}

// sayDid answers any prompt at once.
func sayDid(r *modeltest.Request) modeltest.Reply { return modeltest.Say("did " + promptLine(r)) }

// questions returns what the model and the server have been asked.
func (l *workflowLab) questions() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.asked)
}

func (l *workflowLab) awaitQuestions(names ...string) {
	l.t.Helper()
	for _, name := range names {
		testenv.Eventually(l.t, "the question "+name, func() bool { return slices.Contains(l.questions(), name) })
	}
}

// reported tells whether the progress has lines that match patterns, in that order.
func (l *workflowLab) reported(patterns ...string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, line := range l.progress {
		if len(patterns) > 0 && regexp.MustCompile("^"+patterns[0]+"$").MatchString(line) {
			patterns = patterns[1:]
		}
	}
	return len(patterns) == 0
}

// begin calls a tool that starts a run, and returns a function that waits for the run's end.
func (l *workflowLab) begin(tool string, args any) (finish func() harness.Result) {
	session, answered := l.Session, make(chan *mcp.CallToolResult, 1)
	params := &mcp.CallToolParams{Name: tool, Arguments: args, Meta: mcp.Meta{"progressToken": tool}}
	go func() {
		result, _ := session.CallTool(l.t.Context(), params) // nil once the proxy is killed
		answered <- result
	}()
	return func() harness.Result {
		l.t.Helper()
		answer := <-answered
		if answer == nil {
			l.t.Fatalf("%s got no answer", tool)
		}
		data, _ := json.Marshal(answer.StructuredContent)
		result := harness.Result{Text: answer.Content[0].(*mcp.TextContent).Text, IsError: answer.IsError, Structured: string(data)}
		if result.Get("status").Str == "running" {
			return session.Finish("get_run", harness.M{"run_id": result.Get("run_id").Str})
		}
		return result
	}
}

func (l *workflowLab) newestRun() string {
	l.t.Helper()
	return l.MustCall("get_run", nil).Get("runs.0.run_id").Str
}

// crash is kill -9 of whatever drives the run id. A new proxy then sees to it that the run goes on.
func (l *workflowLab) crash(id string) (finish func() harness.Result) {
	l.t.Helper()
	l.Process.Kill()
	l.connect()
	if l.Call("get_run", harness.M{"run_id": id, "wait_secs": 0}).Get("status").Str == "interrupted" {
		return l.begin("run_workflow", harness.M{"resume": id})
	}
	return l.begin("get_run", harness.M{"run_id": id})
}

// check holds a result to lines of the form `PATH = JSON` or `PATH ~ REGEXP`.
// A PATH is gjson's, in the structured content; "text" is the text.
func (l *workflowLab) check(r harness.Result, lines ...string) {
	l.t.Helper()
	for _, line := range lines {
		parts := regexp.MustCompile(`^(\S+) ([=~]) (.*)$`).FindStringSubmatch(line)
		if parts == nil {
			l.t.Fatalf("cannot read the check %q", line)
		}
		got, want := r.Get(parts[1]), parts[3]
		if parts[1] == "text" {
			got = gjson.Result{Type: gjson.String, Str: r.Text}
		}
		if parts[2] == "=" && canonicalJSON(got.Raw) != canonicalJSON(want) || parts[2] == "~" && !regexp.MustCompile(want).MatchString(got.String()) {
			l.t.Fatalf("want %s\ngot  %.2000s\nin   %.3000s", line, got, r.Structured)
		}
	}
	if want := !slices.Contains([]string{"completed", "degraded", ""}, r.Get("status").Str); r.IsError != want {
		l.t.Fatalf("isError is %t in %s", r.IsError, r.Structured)
	}
}

func canonicalJSON(text string) string {
	var value any
	if json.Unmarshal([]byte(text), &value) != nil {
		return text
	}
	data, _ := json.Marshal(value)
	return string(data)
}

// shell runs a command line in the workspace.
func (l *workflowLab) shell(line string) string {
	l.t.Helper()
	cmd := exec.Command(testenv.Need(l.t, "sh", "install a POSIX shell"), "-ec", line)
	cmd.Dir, cmd.Env = l.Workspace, l.Env
	out, err := cmd.CombinedOutput()
	if err != nil {
		l.t.Fatalf("%s: %v\n%s", line, err, out)
	}
	return strings.TrimSpace(string(out))
}

// commit makes the workspace a repository that holds its files.
func (l *workflowLab) commit() {
	l.t.Helper()
	testenv.Need(l.t, "git", "install git")
	l.shell("git init -qb main; git add -A; git -c user.name=test -c user.email=test@example.com commit -q --allow-empty -m first")
}

func (l *workflowLab) wantFile(name, want string) {
	l.t.Helper()
	if got, _ := os.ReadFile(filepath.Join(l.Workspace, name)); string(got) != want {
		l.t.Errorf("%s holds %q, want %q", name, got, want)
	}
}
