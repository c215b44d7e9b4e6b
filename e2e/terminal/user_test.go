package terminal

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/testenv"
)

// A size says how much of everything a user has.
type size struct {
	name     string
	servers  int // in the config
	projects int // in ~/.claude.json, with 40 KB of history each; every tenth has a server
	adopted  int // servers at the top of ~/.claude.json
	assets   int // skills, and as many subagent files
	runs     int // and as many calls by the last one
	logLines int // in each of ten servers' logs
}

// A user is a home of some size, with Claude Code in it.
type user struct {
	*harness.Setup
	url   string // of every server
	runID string // the longest run
}

func newUser(b *testing.B, n size) *user {
	u := &user{url: startServer(b)}
	servers := harness.M{}
	for i := range n.servers {
		servers[fmt.Sprint("s", i)] = harness.M{"url": u.url}
	}
	model := modeltest.StartWith(b, modeltest.Options{Forget: true}, func(*modeltest.Request) modeltest.Reply { return modeltest.Say("done") })
	u.Setup = harness.New(b, model.Config(modeltest.Anthropic, harness.M{"mcpServers": servers}))
	home := b.TempDir()
	u.Env = append(u.Env, "HOME="+home)
	testenv.WriteFiles(b, home, claudeCodeFiles(b, n, home, u.url))

	u.WriteFile("tasks.js", `await parallel(Array.from({length: 20}, (_, n) => () => task({prompt: "task " + n, agentType: "asset1"})))`)

	u.StopDaemonAtEnd()
	window := u.Connect("--shared")
	for range n.runs {
		window.Finish("run_workflow", harness.M{"script": "return 1"})
	}
	calls := fmt.Sprintf("for (let n = 0; n < %d; n++) await tools.s0__tool0({n})", n.runs)
	last := window.Finish("run_workflow", harness.M{"script": calls})
	if last.Get("status").Str != "completed" {
		b.Fatal(last.Text)
	}
	u.runID = last.Get("run_id").Str

	logs := map[string]string{}
	for i := range 10 {
		logs[fmt.Sprintf("logs/servers/old%d.log", i)] = strings.Repeat("2026-01-02T03:04:05.000Z "+strings.Repeat("text ", 15)+"\n", n.logLines)
	}
	testenv.WriteFiles(b, u.StateDir, logs)
	return u
}

// startServer returns the URL of an MCP server with ten read-only tools.
func startServer(b *testing.B) string {
	server := mcp.NewServer(&mcp.Implementation{Name: "notes", Version: "1"}, &mcp.ServerOptions{Instructions: "Search before you read."})
	for i := range 10 {
		server.AddTool(&mcp.Tool{
			Name:        fmt.Sprint("tool", i),
			Description: strings.Repeat("It looks something up. ", 10),
			InputSchema: json.RawMessage(`{"type":"object"}`),
			Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true},
		}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "found"}}}, nil
		})
	}
	listener := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	b.Cleanup(listener.Close)
	return listener.URL
}

// claudeCodeFiles returns Claude Code's files and the projects' by their paths in home.
func claudeCodeFiles(b *testing.B, n size, home, url string) map[string]string {
	encode := func(v any) string {
		data, err := json.MarshalIndent(v, "", "  ")
		if err != nil {
			b.Fatal(err)
		}
		return string(data)
	}
	files := map[string]string{}
	entry := harness.M{"type": "http", "url": url}
	servers, projects := harness.M{}, harness.M{}
	var allowed []string
	for i := range n.adopted {
		servers[fmt.Sprint("own", i)] = entry
		allowed = append(allowed, fmt.Sprintf("mcp__own%d__tool0", i))
	}
	history := make([]harness.M, 200)
	for i := range history {
		history[i] = harness.M{"display": strings.Repeat("a prompt ", 14), "pastedContents": harness.M{}}
	}
	for i := range n.projects {
		name := fmt.Sprint("project", i)
		own := harness.M{}
		if i%10 == 0 {
			own[name] = entry
		}
		projects[filepath.Join(home, name)] = harness.M{"history": history, "mcpServers": own, "hasTrustDialogAccepted": true}
		files[name+"/.claude/settings.local.json"] = encode(harness.M{"permissions": harness.M{"allow": []string{"Bash(make:*)"}}})
	}
	for i := range n.assets {
		text := fmt.Sprintf("---\nname: asset%d\ndescription: %s\n---\n%s", i, strings.Repeat("Use it at times. ", 20), strings.Repeat("Do this step.\n", 300))
		files[fmt.Sprintf(".claude/skills/asset%d/SKILL.md", i)] = text
		files[fmt.Sprintf(".claude/agents/asset%d.md", i)] = text
	}
	files[".claude.json"] = encode(harness.M{"numStartups": 9, "mcpServers": servers, "projects": projects})
	files[".claude/settings.json"] = encode(harness.M{"permissions": harness.M{"allow": allowed}})
	return files
}
