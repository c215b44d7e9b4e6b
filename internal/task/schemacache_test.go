package task

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestSchemaCacheBuildsOnceAndStaysBounded(t *testing.T) {
	var cache SchemaCache[int, string]
	built := 0
	build := func(schema json.RawMessage) (string, int) {
		built++
		return string(schema), maxCachedBytes / 10 // as references can make a small schema large
	}
	for _, schema := range []string{`{"a":1}`, `{"a":2}`, `{"a":1}`} {
		if got := cache.Get(json.RawMessage(schema), 0, build); got != schema {
			t.Errorf("got %s for %s", got, schema)
		}
	}
	if built != 2 {
		t.Errorf("built %d values for two schemas", built)
	}
	if cache.Get(json.RawMessage(`{"a":1}`), 1, build); built != 3 {
		t.Error("another form of a schema was not built")
	}
	for i := range 100 {
		cache.Get(json.RawMessage(fmt.Sprint(i)), 0, build)
		if len(cache.made) > 12 {
			t.Fatalf("it holds %d schemas, of which ten fill it", len(cache.made))
		}
	}
}
