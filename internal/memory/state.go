package memory

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"mcp-agent-proxy/internal/store"
)

// The working state is shown at the start of every run, so it is kept small.
const (
	stateKind     = "state"
	maxStateKeys  = 32
	maxKeyBytes   = 64
	maxValueBytes = 500
)

// State returns the working state.
func (m *Memory) State(ctx context.Context) (map[string]string, error) {
	facts, err := m.store.Memory().Facts(ctx, m.scope, stateKind)
	state := map[string]string{}
	for _, f := range facts {
		state[f.Name] = f.Value
	}
	return state, err
}

// SetState sets one key of the working state. An empty value deletes it.
func (m *Memory) SetState(ctx context.Context, key, value string) error {
	switch {
	case strings.TrimSpace(key) == "" || len(key) > maxKeyBytes:
		return fmt.Errorf("the key must have 1 to %d bytes", maxKeyBytes)
	case len(value) > maxValueBytes:
		return fmt.Errorf("the value has %d bytes, and the limit is %d; shorten it, or keep it with remember", len(value), maxValueBytes)
	}
	var keys []string
	err := m.store.Memory().EditFacts(ctx, m.scope, []string{stateKind}, maxStateKeys, func(old []store.Fact) ([]store.Fact, error) {
		keys = make([]string, len(old))
		for i, f := range old {
			keys[i] = f.Name
		}
		return []store.Fact{{Kind: stateKind, Name: key, Value: value}}, nil
	})
	if errors.Is(err, store.ErrTooManyFacts) {
		return fmt.Errorf("the working state is full at %d keys; first set one of these to an empty value: %s", maxStateKeys, toJSON(keys))
	}
	return err
}
