package changes

import (
	"sync"

	"mcp-agent-proxy/internal/task"
)

// spanCounts holds the lines that spans of several edits add and remove. The store has
// only each edit's, and whoever follows a run asks for its changes again and again.
var spanCounts = countCache{counts: map[spanKey]task.Change{}}

const maxCachedCounts = 10_000

// A spanKey names the two contents that a count is of, so the count never goes out of date.
type spanKey struct {
	firstSeq, lastSeq int64
	before, after     string
}

type countCache struct {
	mu     sync.Mutex
	counts map[spanKey]task.Change
}

func (c *countCache) get(key spanKey) (task.Change, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	count, ok := c.counts[key]
	return count, ok
}

// put drops a count at random if the cache is full.
func (c *countCache) put(key spanKey, count task.Change) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for other := range c.counts {
		if len(c.counts) < maxCachedCounts {
			break
		}
		delete(c.counts, other)
	}
	c.counts[key] = count
}
