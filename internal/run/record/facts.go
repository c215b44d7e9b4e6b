package record

import (
	"encoding/json"

	"mcp-agent-proxy/internal/task"
)

const factsKind = "run.facts"

// Facts are small changes to a run, which are journalled along with its next entry.
type Facts struct {
	Usage        task.Usage        `json:"usage,omitzero"` // that no entry carries: a delegate's or, before store format 11, any call's
	MemoryHits   int               `json:"memory_hits,omitempty"`
	GraphLookups int               `json:"graph_lookups,omitempty"`
	Seen         map[string]string `json:"seen,omitempty"` // file → the state in which the run last saw it
}

// Entry returns f as a journal entry.
func (f Facts) Entry() task.Entry { return task.Entry{Kind: factsKind, Data: task.Encode(f)} }

// SumFacts adds up the facts in a journal.
func SumFacts(entries []task.Entry) Facts {
	sum := Facts{Seen: map[string]string{}}
	for _, e := range entries {
		next := Facts{Seen: sum.Seen} // decoding adds to the map
		if e.Kind == factsKind && json.Unmarshal(e.Data, &next) == nil {
			sum.Usage.Add(next.Usage)
			sum.MemoryHits += next.MemoryHits
			sum.GraphLookups += next.GraphLookups
		}
	}
	return sum
}
