package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/testenv"
	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
)

// fixtureAt returns the entry of the conformance fixture over stdio, pinned to a revision.
func fixtureAt(t testing.TB, revision string) harness.M {
	return harness.M{"command": testenv.GoTool(t, testenv.EverythingServer), "protocol": revision, "startupTimeout": testenv.Patience.String()}
}

// TestForwardEveryPairing has the SDK's client of each revision use the SDK's server of each, on one endpoint.
func TestForwardEveryPairing(t *testing.T) {
	t.Parallel()
	servers := harness.M{}
	for _, revision := range wire.Revisions() {
		servers[revision[2:]] = fixtureAt(t, revision)
	}
	setup := harness.New(t, harness.M{"mcpServers": servers})
	endpoint := setup.HTTP()
	for _, ours := range wire.Revisions() {
		for _, transport := range []string{"stdio", "HTTP", "SSE"} {
			if transport == "SSE" && ours != wire.Rev20241105 {
				continue
			}
			progress := make(chan float64, 3)
			client := harness.Client{Protocol: ours, Options: &mcp.ClientOptions{
				CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
					return &mcp.CreateMessageResult{Role: "assistant", Model: "m", Content: &mcp.TextContent{Text: "sampled by " + ours}}, nil
				},
				ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) { progress <- r.Params.Progress },
			}}
			var session *harness.Session
			switch transport {
			case "HTTP":
				session = client.HTTP(endpoint, endpoint.Token)
			case "SSE":
				session = client.SSE(endpoint)
			default:
				session = client.Stdio(setup.Start("serve"))
			}
			if got := session.InitializeResult().ProtocolVersion; got != ours {
				t.Fatalf("asked for %s over %s, and got %s", ours, transport, got)
			}
			for _, theirs := range wire.Revisions() {
				if err := useFixture(harness.Context(t), session, ours, theirs, progress); err != nil {
					t.Errorf("client %s over %s, server %s: %v", ours, transport, theirs, err)
				}
			}
			session.Close()
		}
	}
}

func useFixture(ctx context.Context, s *harness.Session, ours, theirs string, progress <-chan float64) error {
	server := theirs[2:] // the whole date would make a name too long
	s.WaitTool(server + "__test_simple_text")
	sampler, args := "__test_sampling", harness.M{"prompt": "hello"}
	if wire.IsModern(theirs) {
		sampler, args = "__test_input_required_result_sampling", nil
	}
	if got := s.Call(server+sampler, args); !strings.Contains(got.Text, "sampled by "+ours) {
		return fmt.Errorf("sampling gave %q", got.Text)
	}
	if prompt, err := s.GetPrompt(ctx, &mcp.GetPromptParams{Name: server + "__test_simple_prompt"}); err != nil || len(prompt.Messages) == 0 {
		return fmt.Errorf("get a prompt: %v, %v", prompt, err)
	}
	if read, err := s.ReadResource(ctx, &mcp.ReadResourceParams{URI: "test://static-text"}); err != nil || len(read.Contents) == 0 {
		return fmt.Errorf("read a resource: %v, %v", read, err)
	}
	if _, err := s.CallTool(ctx, &mcp.CallToolParams{Name: server + "__test_tool_with_progress", Meta: mcp.Meta{"progressToken": "p"}}); err != nil {
		return err
	}
	for _, want := range []float64{0, 50, 100} {
		select {
		case got := <-progress:
			if got != want {
				return fmt.Errorf("progress %v came in place of %v", got, want)
			}
		case <-ctx.Done():
			return fmt.Errorf("progress %v never came", want)
		}
	}
	return nil
}

// TestForwardQuestionsThroughTwoProxies has an old server ask during the overlapping calls of two clients.
func TestForwardQuestionsThroughTwoProxies(t *testing.T) {
	t.Parallel()
	inner := harness.New(t, harness.M{"mcpServers": harness.M{"s": fixtureAt(t, wire.LatestLegacy)}})
	outer := harness.New(t, harness.M{"mcpServers": harness.M{"p": harness.M{"command": inner.Binary, "args": inner.Args("serve")}}})
	asked, release := make(chan struct{}, 8), make(chan struct{})
	client := harness.Client{Protocol: wire.LatestLegacy, Options: &mcp.ClientOptions{
		CreateMessageHandler: func(ctx context.Context, _ *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
			asked <- struct{}{}
			wait.For(ctx, release, testenv.Patience)
			return &mcp.CreateMessageResult{Role: "assistant", Model: "m", Content: &mcp.TextContent{Text: "sampled"}}, nil
		},
	}}
	endpoint := outer.HTTP()
	one, other := client.HTTP(endpoint, endpoint.Token), client.HTTP(endpoint, endpoint.Token)
	const tool = "p__s__test_sampling"
	one.WaitTool(tool)
	results := make(chan string, 3)
	callers := []*harness.Session{one, one, other}
	for _, caller := range callers {
		go func() {
			res, err := caller.CallTool(harness.Context(t), &mcp.CallToolParams{Name: tool, Arguments: harness.M{"prompt": "hello"}})
			results <- fmt.Sprintf("%s %v", task.Encode(res), err)
		}()
		select {
		case <-asked:
		case got := <-results:
			t.Fatalf("a call ended without its question: %s", got)
		}
	}
	close(release)
	for range callers {
		if got := <-results; !strings.Contains(got, "sampled") {
			t.Errorf("a call gave %s", got)
		}
	}
}

func TestForwardSessionsThatAreNeverClosed(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("this test counts open files in /proc")
	}
	entry := fixtureAt(t, wire.LatestLegacy)
	entry["idleTimeout"] = "1s"
	auth := harness.M{"sessionTimeout": "3s", "tokens": twoTokens["tokens"]}
	server := harness.New(t, harness.M{"mcpServers": harness.M{"f": entry}, "auth": auth}).HTTP()
	watcher := harness.Client{}.HTTP(server, annToken) // whose instance is out of the others' reach
	watcher.WaitTool("f__test_simple_text")
	pid := watcher.ServerStatus("f").Get("pid").Int()
	// Not all files: the store opens its own some time after the start.
	socketsAndPipes := func() (n int) {
		dir := fmt.Sprintf("/proc/%d/fd/", server.Pid())
		files, _ := os.ReadDir(dir)
		for _, file := range files {
			if target, _ := os.Readlink(dir + file.Name()); strings.HasPrefix(target, "socket:") || strings.HasPrefix(target, "pipe:") {
				n++
			}
		}
		return n
	}
	before := socketsAndPipes()

	post := func(session, method, params string) (status int, id string, body gjson.Result) {
		req, _ := http.NewRequestWithContext(harness.Context(t), http.MethodPost, server.URL,
			strings.NewReader(fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params)))
		req.Header, req.Close = http.Header{"Content-Type": {"application/json"}, "Mcp-Session-Id": {session}}, true
		res, err := harness.HTTPClient(server.Token).Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer res.Body.Close()
		text, _ := wire.ReadAll(res.Body)
		return res.StatusCode, res.Header.Get("Mcp-Session-Id"), gjson.ParseBytes(text)
	}
	var sessions []string
	for range 200 {
		_, session, _ := post("", "initialize", `{"protocolVersion":"2025-06-18","capabilities":{}}`)
		if _, _, reply := post(session, "tools/call", `{"name":"f__test_simple_text"}`); !reply.Get("result.content.0.text").Exists() {
			t.Fatal(reply)
		}
		sessions = append(sessions, session)
	}
	testenv.Eventually(t, "the last session to expire", func() bool {
		time.Sleep(3500 * time.Millisecond) // asking sooner would keep it alive
		status, _, _ := post(sessions[199], "ping", `{}`)
		return status == http.StatusNotFound
	})
	for _, session := range sessions {
		if status, _, _ := post(session, "ping", `{}`); status != http.StatusNotFound {
			t.Fatalf("an idle session got %d", status)
		}
	}
	testenv.Eventually(t, "open files to return to where they were", func() bool { return socketsAndPipes() <= before })
	if status := watcher.ServerStatus("f"); status.Get("pid").Int() != pid || status.Get("restarts").Int() != 0 {
		t.Errorf("the server, once process %d, is now %s", pid, status)
	}
}

// remoteServer serves tools with the SDK over Streamable HTTP, in sessions, and returns its entry.
func remoteServer(t *testing.T, tools map[string]mcp.ToolHandler) harness.M {
	server := mcp.NewServer(&mcp.Implementation{Name: "remote", Version: "1"}, nil)
	for name, handler := range tools {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: harness.M{"type": "object"}}, handler)
	}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("a client's token reached the server")
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(web.Close)
	return harness.M{"url": web.URL, "startupTimeout": testenv.Patience.String()}
}

func mirrorArguments(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(r.Params.Arguments)}}, StructuredContent: r.Params.Arguments}, nil
}

// The package proxy runs a call for the whole 130 s, on a fake clock.
func TestForwardALongCallBesideQuickOnes(t *testing.T) {
	t.Parallel()
	const long = 500 * time.Millisecond
	for _, revision := range []string{wire.LatestLegacy, wire.Latest} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			begun, cancelled := make(chan struct{}, 1), make(chan struct{})
			server := harness.New(t, harness.M{"mcpServers": harness.M{"r": remoteServer(t, map[string]mcp.ToolHandler{
				"quick": mirrorArguments,
				"long": func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
					time.Sleep(long)
					return mirrorArguments(ctx, r)
				},
				"endless": func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
					begun <- struct{}{}
					<-ctx.Done()
					close(cancelled)
					return nil, ctx.Err()
				},
			})}}).HTTP()
			slow, quick := harness.Client{Protocol: revision}.HTTP(server, server.Token), server.Connect()
			quick.WaitTool("r__quick")

			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			first := make(chan error, 1)
			go func() {
				result, err := slow.CallTool(ctx, &mcp.CallToolParams{Name: "r__long", Arguments: harness.M{}})
				if err == nil && result.IsError {
					err = fmt.Errorf("the tool failed: %v", result.Content[0])
				}
				first <- err
				slow.CallTool(ctx, &mcp.CallToolParams{Name: "r__endless"})
			}()
			for patience := time.After(long + testenv.Patience); ; {
				quick.MustCall("r__quick", nil)
				select {
				case <-begun:
					cancel()
				case <-cancelled:
					if err := <-first; err != nil {
						t.Error(err)
					}
					slow.MustCall("r__quick", nil)
					quick.MustCall("r__quick", nil)
					return
				case <-patience:
					t.Fatal("the cancellation never reached the server")
				case <-time.After(20 * time.Millisecond):
				}
			}
		})
	}
}

func TestForwardKeepsEveryDigit(t *testing.T) {
	t.Parallel()
	const numbers = `{"n":9223372036854775807,"wide":123456789012345678901234567890,"price":1.10}`
	client := harness.New(t, harness.M{"mcpServers": harness.M{"r": remoteServer(t, map[string]mcp.ToolHandler{"mirror": mirrorArguments})}}).Raw()
	client.Initialize(wire.LatestLegacy, nil)
	result := client.Request("tools/call", `{"name":"r__mirror","arguments":`+numbers+`}`).Get("result")
	if arrived, returned := result.Get("content.0.text").Str, result.Get("structuredContent").Raw; arrived != numbers || returned != numbers {
		t.Errorf("%s arrived, and %s came back", arrived, returned)
	}
}

// Some clients give up a whole session on an HTTP error.
func TestForwardAnOversizedCallFailsAlone(t *testing.T) {
	t.Parallel()
	server := harness.New(t, harness.M{"mcpServers": harness.M{"r": remoteServer(t, map[string]mcp.ToolHandler{"mirror": mirrorArguments})}}).HTTP()
	session := harness.Client{Protocol: wire.LatestLegacy}.HTTP(server, server.Token)
	_, err := session.CallTool(harness.Context(t), &mcp.CallToolParams{Name: "r__mirror", Arguments: harness.M{"text": strings.Repeat("x", wire.MaxMessage+8<<20)}})
	if err == nil || !strings.Contains(err.Error(), "64 MiB") {
		t.Errorf("got %v", err)
	}
	session.MustCall("r__mirror", nil)
}
