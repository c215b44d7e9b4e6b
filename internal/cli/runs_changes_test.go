package cli

import (
	"testing"

	"mcp-agent-proxy/internal/task"
)

func TestAListOfChangesShowsEachPathAsItIs(t *testing.T) {
	for path, want := range map[string]string{
		"src/café au lait.go": `src/café au lait.go (+1 -0)`,
		"a\nb (+9 -9)":        `"a\nb (+9 -9)" (+1 -0)`,
		"two  spaces ":        `"two  spaces " (+1 -0)`,
		"caf\xe9":             `"caf\xe9" (+1 -0)`,
		"\x1b[2J":             `"\x1b[2J" (+1 -0)`,
	} {
		if got := describeChanges("changed", []task.Change{{Path: path, Added: 1}}); got != "changed 1 file:\n  "+want {
			t.Errorf("got %q, want the line %s", got, want)
		}
	}
}
