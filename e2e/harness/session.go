package harness

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"mcp-agent-proxy/internal/testenv"
)

// A Session is the go-sdk's client, connected to the product.
type Session struct {
	*mcp.ClientSession
	Process *Process

	t testing.TB
}

// A Client says how a Session connects. The zero value speaks the newest revision.
type Client struct {
	Protocol string
	Options  *mcp.ClientOptions
}

// Connect starts serve over stdio, with more args, and connects the default client.
func (s *Setup) Connect(args ...string) *Session {
	s.t.Helper()
	return Client{}.Stdio(s.Start(append([]string{"serve"}, args...)...))
}

// Connect connects the default client.
func (s *Server) Connect() *Session {
	s.t.Helper()
	return Client{}.HTTP(s, s.Token)
}

// Stdio connects to a process that serves on its standard streams.
func (c Client) Stdio(p *Process) *Session {
	p.t.Helper()
	return c.connect(p, &mcp.IOTransport{Reader: p.Stdout, Writer: p.Stdin})
}

// HTTP connects to s with a bearer token, or with none if token is empty.
func (c Client) HTTP(s *Server, token string) *Session {
	s.t.Helper()
	return c.connect(s.Process, &mcp.StreamableClientTransport{Endpoint: s.URL, HTTPClient: HTTPClient(token)})
}

// SSE connects to s with the HTTP+SSE transport of 2024-11-05.
func (c Client) SSE(s *Server) *Session {
	s.t.Helper()
	return c.connect(s.Process, &mcp.SSEClientTransport{Endpoint: s.URL, HTTPClient: HTTPClient(s.Token)})
}

func (c Client) connect(p *Process, transport mcp.Transport) *Session {
	p.t.Helper()
	client := mcp.NewClient(&mcp.Implementation{Name: "harness", Version: "1"}, c.Options)
	session, err := client.Connect(Context(p.t), transport, &mcp.ClientSessionOptions{ProtocolVersion: c.Protocol})
	must(p.t, err)
	p.t.Cleanup(func() { session.Close() })
	return &Session{session, p, p.t}
}

// Context ends with the test, or when its patience runs out.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	t.Cleanup(cancel)
	return ctx
}

// HTTPClient returns a client that sends token, unless that is empty.
func HTTPClient(token string) *http.Client { return &http.Client{Transport: bearer(token)} }

type bearer string

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	if b != "" {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+string(b))
	}
	return http.DefaultTransport.RoundTrip(r)
}

// A Result is a tool's answer.
type Result struct {
	Text       string // the text blocks, joined
	IsError    bool
	Structured string // as JSON
}

// Get returns a part of the structured content, by gjson path.
func (r Result) Get(path string) gjson.Result { return gjson.Get(r.Structured, path) }

// Call calls a tool. A protocol error fails the test; a tool's own error does not.
func (s *Session) Call(name string, args any) Result {
	s.t.Helper()
	if args == nil {
		args = M{}
	}
	result, err := s.CallTool(Context(s.t), &mcp.CallToolParams{Name: name, Arguments: toJSON(s.t, args)})
	if err != nil {
		s.t.Fatalf("call %s: %v", name, err)
	}
	return ParseResult(toJSON(s.t, result))
}

// ParseResult reads a tool's result from its JSON.
func ParseResult(data []byte) Result {
	result := gjson.ParseBytes(data)
	var texts []string
	for _, text := range result.Get(`content.#(type=="text")#.text`).Array() {
		texts = append(texts, text.String())
	}
	return Result{strings.Join(texts, "\n"), result.Get("isError").Bool(), result.Get("structuredContent").Raw}
}

// MustCall is Call for a tool that must succeed.
func (s *Session) MustCall(name string, args any) Result {
	s.t.Helper()
	result := s.Call(name, args)
	if result.IsError {
		s.t.Fatalf("call %s: %s", name, result.Text)
	}
	return result
}

// Finish calls a tool that starts a run, and follows the run to its end.
func (s *Session) Finish(name string, args any) Result {
	s.t.Helper()
	result := s.Call(name, args)
	testenv.Eventually(s.t, "the run to end", func() bool {
		if result.Get("status").Str == "running" {
			result = s.Call("get_run", M{"run_id": result.Get("run_id").Str})
		}
		return result.Get("status").Str != "running"
	})
	return result
}

// ToolNames lists the published tools.
func (s *Session) ToolNames() (names []string) {
	s.t.Helper()
	for tool, err := range s.Tools(Context(s.t), nil) {
		must(s.t, err)
		names = append(names, tool.Name)
	}
	return names
}

// WaitTool waits until name is published. The first list does not wait long for a slow server.
func (s *Session) WaitTool(name string) {
	s.t.Helper()
	testenv.Eventually(s.t, "the tool "+name, func() bool { return slices.Contains(s.ToolNames(), name) })
}

// ServerStatus returns one server's entry in fleet_status.
func (s *Session) ServerStatus(name string) gjson.Result {
	s.t.Helper()
	return s.MustCall("fleet_status", nil).Get(`servers.#(name=="` + name + `")`)
}
