package report

import (
	"context"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

// searchBatch is how many runs are read at a time in search of a text.
const searchBatch = 500

// A Query selects top-level runs. Its zero value selects all.
type Query struct {
	Text   string // see Matcher
	Status task.Status
	Kind   string
	Before store.Place // where the page before this one ended
}

// Matcher returns the test of a search: each word of text is in the run's label,
// whatever its case, or is eight or more characters from the start of its id.
func Matcher(text string) func(store.Run) bool {
	words := strings.Fields(strings.ToLower(text))
	return func(row store.Run) bool {
		label := strings.ToLower(row.Label)
		for _, word := range words {
			isID := len(word) >= 8 && strings.HasPrefix(row.ID, word)
			if !isID && !strings.Contains(label, word) {
				return false
			}
		}
		return true
	}
}

// Search returns up to limit of who's top-level runs that q selects, newest first, with the fields that TopRuns gives.
func (rd *Reader) Search(ctx context.Context, who grant.Caller, q Query, limit int) ([]store.Run, error) {
	if !who.Sees(who.Name) {
		return nil, nil
	}
	if err := rd.store.Reap(ctx); err != nil {
		return nil, err
	}
	filter := store.RunFilter{Status: q.Status, Kind: q.Kind, Before: q.Before}
	if !who.Terminal {
		filter.Owner = &who.Name
	}
	// The text is matched here, since the two databases fold case differently, and neither does so in bytes.
	matches := Matcher(q.Text)
	var found []store.Run
	for batch := limit; len(found) < limit; batch = searchBatch {
		rows, err := rd.store.TopRuns(ctx, filter, batch)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			filter.Before = store.Place{Created: row.Created, ID: row.ID}
			if len(found) < limit && matches(row) {
				found = append(found, row)
			}
		}
		if len(rows) < batch {
			break
		}
	}
	return found, nil
}

// Live returns all of who's top-level runs that are running, newest first.
func (rd *Reader) Live(ctx context.Context, who grant.Caller) ([]store.Run, error) {
	if err := rd.store.Reap(ctx); err != nil {
		return nil, err
	}
	rows, err := rd.store.LiveRuns(ctx)
	rows = slices.DeleteFunc(rows, func(row store.Run) bool { return row.Status != task.Running || !who.Sees(row.Owner) })
	slices.SortStableFunc(rows, func(a, b store.Run) int { return b.Created.Compare(a.Created) })
	return rows, err
}
