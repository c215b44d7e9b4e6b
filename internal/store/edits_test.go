package store

import (
	"slices"
	"testing"

	"mcp-agent-proxy/internal/task"
)

func TestAnEditStaysMovedInWhenItIsExtended(t *testing.T) {
	onBoth(t, func(t *testing.T, connect func() *Store) {
		s, ctx := connect(), t.Context()
		run := start(t, s, opening(s, nil, 0)).Lineage
		save := func(path string, movedIn bool) int64 {
			last := must(s.Edits().Last(ctx, run.Root(), path))
			edit := Edit{Change: task.Change{Path: path}, Seq: last.Seq, Lineage: run}
			check(t, s.Edits().Save(ctx, "workspace", FullEdit{Edit: edit, MovedIn: movedIn}))
			return must(s.Edits().Last(ctx, run.Root(), path)).Seq
		}
		want := []int64{save("first", true), save("later", false)}
		save("first", false)
		save("later", true)
		save("never", false)
		if got := must(s.Edits().MovedIn(ctx, run.Root())); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
