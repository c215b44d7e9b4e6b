package tools

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/task"
)

// arguments are read one by one, in snake_case or camelCase. The first fault is
// kept for finish, which also refuses whatever was not read.
type arguments struct {
	rest  map[string]json.RawMessage
	known []string
	err   error
}

func (a *arguments) read(raw json.RawMessage) error {
	if len(raw) > 0 && json.Unmarshal(raw, &a.rest) != nil {
		return errors.New("the arguments must be a JSON object")
	}
	if a.rest == nil {
		a.rest = map[string]json.RawMessage{}
	}
	return nil
}

// take reads the argument name into a pointer. want describes a good value. A null counts as absent.
func (a *arguments) take(name string, into any, want string) {
	a.known = append(a.known, name)
	for _, key := range slices.Sorted(maps.Keys(a.rest)) {
		if key != name && !strings.EqualFold(key, strings.ReplaceAll(name, "_", "")) {
			continue
		}
		if value := a.rest[key]; string(value) != "null" && json.Unmarshal(value, into) != nil {
			a.fail(key, want, string(value))
		}
		delete(a.rest, key)
	}
}

func (a *arguments) fail(name, want, got string) {
	if a.err == nil {
		a.err = fmt.Errorf("%s must be %s, not %s", name, want, task.Clip(got, 100))
	}
}

func (a *arguments) text(name string) (value string) {
	a.take(name, &value, "a string")
	return value
}

func (a *arguments) list(name string) (value []string) {
	a.take(name, &value, "an array of strings")
	return value
}

// number returns fallback if the argument is absent.
func (a *arguments) number(name string, least, fallback float64) float64 {
	want := fmt.Sprintf("a number of at least %g", least)
	var value *float64
	if a.take(name, &value, want); value == nil {
		return fallback
	}
	if *value < least {
		a.fail(name, want, fmt.Sprint(*value))
	}
	return math.Min(*value, 1<<53)
}

// finish returns the first fault, or else one for an argument that nobody took.
func (a *arguments) finish() error {
	if a.err != nil || len(a.rest) == 0 {
		return a.err
	}
	key := slices.Min(slices.Collect(maps.Keys(a.rest)))
	advice := task.Suggest(key, a.known)
	if advice == "" && len(a.known) > 0 {
		advice = "; the arguments are " + strings.Join(a.known, ", ")
	}
	return fmt.Errorf("unknown argument %q%s", task.Clip(key, 100), advice)
}
