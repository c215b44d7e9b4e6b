package store

import (
	"math/rand/v2"
	"testing"

	"mcp-agent-proxy/internal/task"
)

// A fence that has not heard how a call ended expects another state than is stored.
func TestLostAnswersLeaveTheBudgetRight(t *testing.T) {
	onBoth(t, func(t *testing.T, connect func() *Store) {
		s, ctx, random := connect(), t.Context(), rand.New(rand.NewPCG(1, 2))
		root := start(t, s, opening(s, nil, 0))
		f := start(t, s, opening(s, root, 0))
		var (
			spent, reserved int64
			length          int
			pending         []task.Entry
		)
		for i := range 300 {
			through, lost := f, random.IntN(3) == 0
			if lost {
				through = new(*f)
			}
			tokens := random.Int64N(100)
			switch action := random.IntN(4); action {
			case 0:
				must(s.Reserve(ctx, through, Call{Input: tokens, InputCost: task.USD(tokens)}))
				reserved = tokens
			case 1:
				check(t, s.Settle(ctx, through, task.Usage{InputTokens: tokens}))
				spent, reserved = spent+tokens, 0
			default:
				e := task.Entry{Kind: "a"}
				if action == 2 {
					e.Usage = &task.Usage{InputTokens: tokens}
					spent, reserved = spent+tokens, 0
				}
				pending, length = append(pending, e), length+1
				check(t, s.Append(ctx, through, 0, pending...))
				if !lost {
					pending = nil
				}
			}
			for _, id := range f.Lineage {
				if r := must(s.Run(ctx, id)); r.Usage.Total() != spent || r.Reserved != reserved {
					t.Fatalf("after call %d, %d is spent and %d reserved; want %d and %d", i, r.Usage.Total(), r.Reserved, spent, reserved)
				}
			}
		}
		if got := len(must(s.Journal(ctx, f.Lineage.ID()))); got != length {
			t.Errorf("the journal has %d entries, want %d", got, length)
		}
	})
}

func TestUsageIsKeptWithItsEntry(t *testing.T) {
	onBoth(t, func(t *testing.T, connect func() *Store) {
		s, ctx := connect(), t.Context()
		f := start(t, s, opening(s, nil, 0))
		first := task.Usage{InputTokens: 100, OutputTokens: 20, CachedInputTokens: 3, Cost: task.Cost{Known: 4}}
		second := task.Usage{InputTokens: 50, Cost: task.Cost{Unknown: true}, Estimated: true}
		both := first
		both.Add(second)
		check(t, s.Append(ctx, f, 0, task.Entry{Kind: "agent.turn", Usage: &first}, task.Entry{Kind: "agent.results"}))
		check(t, s.Settle(ctx, f, second))
		check(t, s.Append(ctx, f, 0, task.Entry{Kind: "agent.turn", Usage: &second, Settled: true}))

		for step, want := range []task.Usage{{}, first, both, both} {
			if got := must(s.UsageThrough(ctx, f.Lineage.ID(), step)); got != want {
				t.Errorf("through step %d: got %+v, want %+v", step, got, want)
			}
		}
		if got := must(s.Run(ctx, f.Lineage.ID())).Usage; got != both {
			t.Errorf("the run was charged %+v, want %+v", got, both)
		}
	})
}
