package task

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestSchemaCacheBuildsOnceAndStaysBounded(t *testing.T) {
	cache := SchemaCache[string]{MaxBytes: 1000}
	built := 0
	build := func(schema json.RawMessage) string {
		built++
		return string(schema)
	}
	for _, schema := range []string{`{"a":1}`, `{"a":2}`, `{"a":1}`} {
		if got := cache.Get(json.RawMessage(schema), build); got != schema {
			t.Errorf("got %s for %s", got, schema)
		}
	}
	if built != 2 {
		t.Errorf("built %d values for two schemas", built)
	}
	for i := range 100 {
		cache.Get(json.RawMessage(fmt.Sprint(i, strings.Repeat(" ", 100))), build)
		if len(cache.made) > 12 {
			t.Fatalf("it holds %d schemas, of which ten fill it", len(cache.made))
		}
	}
}
