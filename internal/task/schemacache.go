package task

import (
	"encoding/json"
	"sync"
)

// maxCachedBytes bounds one cache, which then starts afresh.
const maxCachedBytes = 8 << 20

// A SchemaCache keeps what has been made of each schema, in each of its forms, since run
// after run has the same tools. Its zero value is ready, and it is safe for concurrent use.
type SchemaCache[Form comparable, V any] struct {
	mu    sync.Mutex
	made  map[schemaKey[Form]]V
	bytes int
}

type schemaKey[Form comparable] struct {
	form   Form
	schema string
}

// Get returns what build makes of schema. Callers share that, so they must not change it.
func (c *SchemaCache[Form, V]) Get(schema json.RawMessage, form Form, build func(json.RawMessage) (value V, bytes int)) V {
	c.mu.Lock()
	value, ok := c.made[schemaKey[Form]{form, string(schema)}]
	c.mu.Unlock()
	if ok {
		return value
	}
	value, bytes := build(schema)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.made == nil || c.bytes > maxCachedBytes {
		c.made, c.bytes = map[schemaKey[Form]]V{}, 0
	}
	c.made[schemaKey[Form]{form, string(schema)}] = value
	c.bytes += len(schema) + bytes
	return value
}
