//go:build ranking

package search

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcp-agent-proxy/internal/testenv"
)

// publicServers are only asked for their tools, so their keys are placeholders.
var publicServers = []struct {
	name, pkg, version, script string
	args                       []string
}{
	{"files", "@modelcontextprotocol/server-filesystem", "2026.8.31", "dist/index.js", []string{"."}},
	{"memory", "@modelcontextprotocol/server-memory", "2026.8.31", "dist/index.js", nil},
	{"github", "@modelcontextprotocol/server-github", "2025.4.8", "dist/index.js", nil},
	{"slack", "@modelcontextprotocol/server-slack", "2025.4.25", "dist/index.js", nil},
	{"maps", "@modelcontextprotocol/server-google-maps", "0.6.2", "dist/index.js", nil},
	{"notion", "@notionhq/notion-mcp-server", "2.5.2", "bin/cli.mjs", nil},
	{"playwright", "@playwright/mcp", "0.0.86", "cli.js", nil},
}

func publicCatalog(t *testing.T) (docs []Doc) {
	dir := t.TempDir()
	npm := exec.Command(testenv.Need(t, "npm", "install Node.js"), "install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund")
	for _, s := range publicServers {
		npm.Args = append(npm.Args, s.pkg+"@"+s.version)
	}
	if out, err := npm.CombinedOutput(); err != nil {
		t.Fatalf("npm: %v\n%s", err, out)
	}
	for _, s := range publicServers {
		cmd := exec.Command("node", append([]string{filepath.Join(dir, "node_modules", s.pkg, s.script)}, s.args...)...)
		cmd.Dir, cmd.Env = dir, append(testenv.Env(t), "SLACK_BOT_TOKEN=none", "SLACK_TEAM_ID=none", "GOOGLE_MAPS_API_KEY=none")
		session, err := mcp.NewClient(&mcp.Implementation{Name: "ranking", Version: "1"}, nil).
			Connect(t.Context(), &mcp.CommandTransport{Command: cmd}, &mcp.ClientSessionOptions{ProtocolVersion: "2025-06-18"})
		if err != nil {
			t.Fatalf("%s: %v", s.pkg, err)
		}
		t.Cleanup(func() { _ = session.Close() })
		for tool, err := range session.Tools(t.Context(), nil) {
			if err != nil {
				t.Fatalf("%s: %v", s.pkg, err)
			}
			schema, _ := json.Marshal(tool.InputSchema)
			docs = append(docs, Doc{s.name + "__" + tool.Name, tool.Description, schema})
		}
	}
	return docs
}

// TestRanking scores the model-labelled queries in testdata. Change the ranking
// by what the tuning half shows; the held-out half prints no misses, so that it stays unseen.
func TestRanking(t *testing.T) {
	docs := publicCatalog(t)
	index := New(docs)
	data, err := os.ReadFile("testdata/queries.tsv")
	if err != nil {
		t.Fatal(err)
	}
	var halves [2]struct{ queries, first, firstFive, reciprocal float64 }
	lines := slices.DeleteFunc(strings.Split(string(data), "\n"), func(line string) bool { return line == "" || line[0] == '#' })
	for n, line := range lines {
		query, labels, _ := strings.Cut(line, "\t")
		right := strings.Fields(labels)
		for _, name := range right {
			if !slices.ContainsFunc(docs, func(d Doc) bool { return d.Name == name }) {
				t.Errorf("%q: no server has %s", query, name)
			}
		}
		found := index.Find(query, len(docs))
		rank := 1 + slices.IndexFunc(found, func(i int) bool { return slices.Contains(right, docs[i].Name) })
		half := &halves[n%2]
		half.queries++
		if rank == 1 {
			half.first++
		} else if n%2 == 0 && len(found) > 0 {
			t.Logf("%q: rank %d, after %s", query, rank, docs[found[0]].Name)
		}
		if rank > 0 {
			half.reciprocal += 1 / float64(rank)
		}
		if rank > 0 && rank <= 5 {
			half.firstFive++
		}
	}
	for i, h := range halves {
		t.Logf("%s: %d tools, %.0f queries: first %.0f, in the first five %.0f, mean reciprocal rank %.2f",
			[]string{"tuning", "held out"}[i], len(docs), h.queries, h.first, h.firstFive, h.reciprocal/h.queries)
		if h.firstFive < 0.85*h.queries {
			t.Error("fewer than 85% of the queries have a right tool in the first five")
		}
	}
}
