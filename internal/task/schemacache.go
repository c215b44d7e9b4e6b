package task

import (
	"encoding/json"
	"sync"
)

// A SchemaCache keeps what has been made of each schema, since run after run has
// the same tools. It is safe for concurrent use.
type SchemaCache[V any] struct {
	// MaxBytes bounds the text of the schemas, not what is made of them. Past it, the cache starts afresh.
	MaxBytes int

	mu    sync.Mutex
	made  map[string]V
	bytes int
}

// Get returns what build makes of schema. Callers share that, so they must not change it.
func (c *SchemaCache[V]) Get(schema json.RawMessage, build func(json.RawMessage) V) V {
	c.mu.Lock()
	value, ok := c.made[string(schema)]
	c.mu.Unlock()
	if !ok {
		value = build(schema)
		c.put(schema, value)
	}
	return value
}

func (c *SchemaCache[V]) put(schema json.RawMessage, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.made == nil || c.bytes > c.MaxBytes {
		c.made, c.bytes = map[string]V{}, 0
	}
	c.made[string(schema)] = value
	c.bytes += len(schema)
}
