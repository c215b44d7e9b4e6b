package memory

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"mcp-agent-proxy/internal/store"
)

// BenchmarkRecall briefs an agent that has 100,000 episodes of 16 words each.
// Word frequencies follow Zipf's law, so w0 is in most episodes. Filling each
// store takes a minute or more.
func BenchmarkRecall(b *testing.B) {
	const episodes = 100_000
	eachDatabase(b, func(b *testing.B, connect func() *store.Store) {
		m := New(connect(), Scope{AgentID: "bench"}, Limits{RecallCount: 5, RecallTokens: 1000, MaxEpisodes: episodes})
		random := rand.New(rand.NewPCG(1, 2))
		zipf := rand.NewZipf(random, 1.1, 2, 50_000)
		text := func(words int) string {
			var s strings.Builder
			for range words {
				fmt.Fprintf(&s, "w%d ", zipf.Uint64())
			}
			return s.String()
		}
		for i := range episodes {
			must(m.add(b.Context(), Episode{Text: text(16), Importance: random.Float64(), Created: time.Now().Add(time.Duration(i-episodes) * time.Minute)}))
		}
		for _, q := range []struct{ name, prompt string }{
			{"rare", "w5000 w7000 w9000"},
			{"common", "w0 w1 w2 w3 w4 w5 w6 w7"},
			{"sentence", text(20)},
			{"page", text(1000)},
		} {
			b.Run(q.name, func(b *testing.B) {
				for b.Loop() {
					if briefing := must(m.Briefing(b.Context(), q.prompt)); strings.Count(briefing, `"text"`) != 5 {
						b.Fatal(briefing)
					}
				}
			})
		}
	})
}
