package acp

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/errgroup"

	"mcp-agent-proxy/internal/agent"
	"mcp-agent-proxy/internal/task"
)

const (
	serverName     = "fleet"
	maxConnections = 32
	tokenWait      = 10 * time.Second
)

// A toolServer serves a task's tools over MCP, on a loopback port that only the
// holder of its token can use. The program reaches it through a bridge, since
// stdio is the one transport that every agent has.
type toolServer struct {
	entry []sdk.McpServer // for the program's session; empty if there are no tools

	tools    agent.Tools
	record   *record
	token    string
	ctx      context.Context
	end      context.CancelFunc
	work     sync.WaitGroup
	changing chan struct{} // held by the one call that is changing things
}

func serveTools(ctx context.Context, tools agent.Tools, rec *record) (*toolServer, error) {
	s := &toolServer{entry: []sdk.McpServer{}, tools: tools, record: rec, token: rand.Text(), changing: make(chan struct{}, 1)}
	s.ctx, s.end = context.WithCancel(ctx)
	if len(tools.List()) == 0 {
		return s, nil
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	context.AfterFunc(s.ctx, func() { _ = listener.Close() })
	s.entry = append(s.entry, sdk.McpServer{Stdio: &sdk.McpServerStdio{
		Name: serverName, Command: self, Args: []string{bridgeArg, listener.Addr().String()},
		Env: []sdk.EnvVariable{{Name: tokenVariable, Value: s.token}},
	}})

	server := mcp.NewServer(&mcp.Implementation{Name: serverName, Version: "1"},
		&mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}})
	server.AddReceivingMiddleware(s.handle)
	s.work.Go(func() {
		var connections errgroup.Group
		connections.SetLimit(maxConnections)
		for {
			conn, err := listener.Accept()
			if err != nil {
				_ = connections.Wait() // how a connection ends is the program's concern
				return
			}
			connections.Go(func() error { return s.serve(server, conn) })
		}
	})
	return s, nil
}

// close ends the calls in flight, and waits for them.
func (s *toolServer) close() {
	s.end()
	s.work.Wait()
}

func (s *toolServer) serve(server *mcp.Server, conn net.Conn) error {
	defer conn.Close()
	defer context.AfterFunc(s.ctx, func() { _ = conn.Close() })()
	token := make([]byte, len(s.token))
	_ = conn.SetReadDeadline(time.Now().Add(tokenWait))
	if _, err := io.ReadFull(conn, token); err != nil || subtle.ConstantTimeCompare(token, []byte(s.token)) != 1 {
		return err
	}
	_ = conn.SetReadDeadline(time.Time{})
	return server.Run(s.ctx, &mcp.IOTransport{Reader: conn, Writer: conn})
}

// handle answers from the grant as it is now, in place of the SDK's fixed list.
func (s *toolServer) handle(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		switch req := req.(type) {
		case *mcp.ListToolsRequest:
			res, err := next(ctx, method, req)
			if list, ok := res.(*mcp.ListToolsResult); ok && err == nil {
				for _, t := range s.tools.List() {
					list.Tools = append(list.Tools, &mcp.Tool{Name: t.Name, Description: t.Description, InputSchema: t.InputSchema,
						Annotations: &mcp.ToolAnnotations{ReadOnlyHint: t.ReadOnly}})
				}
			}
			return res, err
		case *mcp.CallToolRequest:
			return typed(s.call(ctx, req.Params.Name, req.Params.Arguments)), nil
		}
		return next(ctx, method, req)
	}
}

func (s *toolServer) refuse(name string, args json.RawMessage, why string) task.ToolResult {
	s.tools.Refused(name, args, why)
	return task.ErrorResult("%s", why)
}

func (s *toolServer) call(ctx context.Context, name string, args json.RawMessage) task.ToolResult {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	tools := s.tools.List()
	i := slices.IndexFunc(tools, func(t task.Tool) bool { return t.Name == name })
	if i < 0 {
		return s.refuse(name, args, fmt.Sprintf("Unknown tool %q: it does not exist or is not granted to this run.", task.Clip(name, 200)))
	}
	if len(args) == 0 || string(args) == "null" {
		args = json.RawMessage("{}")
	}
	if problem := tools[i].Check(args); problem != "" {
		return s.refuse(name, args, problem)
	}
	if !tools[i].ReadOnly {
		select {
		case s.changing <- struct{}{}:
			defer func() { <-s.changing }()
		case <-ctx.Done():
			return task.ErrorResult("%s was not called: %v", name, ctx.Err())
		}
		if err := s.record.journalIntent(name + " " + string(args)); err != nil {
			return task.ErrorResult("%s was not called: %v", name, err)
		}
	}
	result, err := s.tools.Call(ctx, "acp."+rand.Text(), name, args)
	if err != nil {
		return task.ErrorResult("%v", err)
	}
	return result
}

// typed returns a result in the SDK's types. A block that they cannot hold goes as its JSON.
func typed(result task.ToolResult) *mcp.CallToolResult {
	out := &mcp.CallToolResult{Content: []mcp.Content{}, IsError: result.IsError}
	for _, block := range result.Content {
		var one mcp.CallToolResult
		if json.Unmarshal(slices.Concat([]byte(`{"content":[`), block, []byte(`]}`)), &one) != nil {
			one.Content = []mcp.Content{&mcp.TextContent{Text: string(block)}}
		}
		out.Content = append(out.Content, one.Content...)
	}
	if len(result.Structured) > 0 {
		out.StructuredContent = result.Structured
	}
	return out
}
