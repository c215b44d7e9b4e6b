//go:build linux

package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"mcp-agent-proxy/bench/stats"
	"mcp-agent-proxy/e2e/harness"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/testenv"
)

// BenchmarkWorktreeTask sets a whole run_agent call, which writes one file in a worktree, against
// git worktree add and remove in the same checkout. Each iteration is one round of both.
func BenchmarkWorktreeTask(b *testing.B) {
	for _, c := range []struct {
		name    string
		files   int
		options []string
	}{
		{"clone_10k", 10_000, nil},
		{"clone_50k", 50_000, nil},
		{"partial_clone_10k", 10_000, []string{"--filter=blob:none"}},
	} {
		b.Run(c.name, func(b *testing.B) {
			model := modeltest.StartWith(b, modeltest.Options{Forget: true}, repeating(writeFile, 2))
			s := harness.New(b, model.Config(modeltest.Anthropic, harness.M{"runs": harness.M{"writeRoots": []string{"."}}}))
			git := func(args ...string) { testenv.Run(b, s.Workspace, s.Env, "git", args...) }
			git(slices.Concat([]string{"clone", "-q"}, c.options, []string{"file://" + largeRepo(b, s.Env, c.files), "."})...)
			s.WriteFile("pkg0/dir0/file0.go", "an uncommitted edit\n")
			time.Sleep(time.Second) // until then, git cannot trust the times of the files that it has just written
			git("status", "--short")
			proxy := s.Connect()
			proxy.MustCall("get_run", nil) // opens the store

			tree := filepath.Join(b.TempDir(), "tree")
			sides := []func(){
				func() {
					if r := proxy.Finish("run_agent", harness.M{"prompt": "write", "worktree": true, "write_roots": []string{"."}}); r.Get("branches.#").Int() != 1 {
						b.Fatal(r.Text)
					}
				},
				func() {
					git("worktree", "add", "-q", "--detach", tree)
					git("worktree", "remove", tree)
				},
			}
			var ours, gits, ratios []float64
			for round := 0; b.Loop(); round++ {
				var took [2]float64
				for turn := range sides {
					side := (round + turn) % 2
					began := time.Now()
					sides[side]()
					took[side] = inMS(time.Since(began), 1)
				}
				ours, gits, ratios = append(ours, took[0]), append(gits, took[1]), append(ratios, took[0]/took[1])
			}
			for unit, values := range map[string][]float64{"task-ms": ours, "git-ms": gits, "ratio": ratios} {
				b.ReportMetric(stats.Median(values), unit)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// largeRepo makes a repository to clone, with files of about 2 KB, 20 to a folder.
func largeRepo(b *testing.B, env []string, count int) string {
	dir := b.TempDir()
	files := make(map[string]string, count)
	for i := range count {
		files[fmt.Sprintf("pkg%d/dir%d/file%d.go", i/500, i/20, i)] = strings.Repeat(fmt.Sprintf("var line = %d // of a source file\n", i), 60)
	}
	files[".gitignore"] = "*.log\n/build\n"
	testenv.WriteFiles(b, dir, files)
	testenv.Run(b, dir, env, "sh", "-ec", `git init -q; git add -A; git -c user.name=test -c user.email=test@example.com -c gc.auto=0 commit -qm first
		git repack -adq; git config uploadpack.allowFilter true; git config uploadpack.allowAnySHA1InWant true`)
	return dir
}
