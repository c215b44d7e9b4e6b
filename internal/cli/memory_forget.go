package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"mcp-agent-proxy/internal/memory"
	"mcp-agent-proxy/internal/store"
)

func (mc *memoryCommands) forget() *cobra.Command {
	var f forgetRequest
	cmd := &cobra.Command{
		Use:   "forget AGENT_ID [EPISODE_ID...]",
		Short: "Delete parts of an agent's memory, or all of it",
		Example: `  mcp-agent-proxy memory forget triage 12 15
  mcp-agent-proxy memory forget triage --key last_ticket --entity billing
  mcp-agent-proxy memory forget triage --all`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, arg := range args[1:] {
				id, err := strconv.ParseInt(arg, 10, 64)
				if err != nil {
					return usagef("%q is not an episode's id; 'mcp-agent-proxy memory list %s' shows them", arg, args[0])
				}
				f.episodes = append(f.episodes, id)
			}
			if f.all == (len(f.episodes)+len(f.keys)+len(f.entities) > 0) {
				return usagef("name what to forget: either episode ids, --key and --entity, or --all")
			}
			return mc.withMemory(args[0], func(s *store.Store, scope memory.Scope, m *memory.Memory) error {
				var missing []string
				err := s.Erase(cmd.Context(), func() (err error) {
					missing, err = f.delete(cmd.Context(), s, scope, m)
					return err
				})
				if errors.Is(err, store.ErrFragments) {
					mc.cli.stderr.printf("note: %v", err)
					err = nil
				}
				for _, what := range missing {
					mc.cli.stderr.printf("%q has no %s in this workspace; see 'mcp-agent-proxy memory list'.", args[0], what)
				}
				switch {
				case err != nil:
					return err
				case len(missing) > 0:
					return errReported
				}
				return printText(fmt.Sprintf("%s has forgotten %s.", args[0], f))
			})
		},
	}
	cmd.Flags().StringArrayVar(&f.keys, "key", nil, "a `KEY` of the working state (repeatable)")
	cmd.Flags().StringArrayVar(&f.entities, "entity", nil, "the `NAME` of an entity, which takes its relations with it (repeatable)")
	cmd.Flags().BoolVar(&f.all, "all", false, "everything that the agent remembers in this workspace")
	return cmd
}

// A forgetRequest names the parts of a memory to delete.
type forgetRequest struct {
	episodes       []int64
	keys, entities []string
	all            bool
}

func (f forgetRequest) String() string {
	if f.all {
		return "everything in this workspace"
	}
	var parts []string
	for _, id := range f.episodes {
		parts = append(parts, fmt.Sprintf("episode %d", id))
	}
	for _, key := range f.keys {
		parts = append(parts, fmt.Sprintf("the key %q", key))
	}
	for _, name := range f.entities {
		parts = append(parts, fmt.Sprintf("the entity %q", name))
	}
	return strings.Join(parts, ", ")
}

// delete deletes what it finds, and returns what it does not.
func (f forgetRequest) delete(ctx context.Context, s *store.Store, scope memory.Scope, m *memory.Memory) (missing []string, err error) {
	if f.all {
		sizes, err := s.Memory().List(ctx)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(sizes, func(size store.MemorySize) bool { return size.Scope == scope }) {
			return []string{"memory"}, nil
		}
		return nil, s.Memory().Delete(ctx, scope)
	}
	for _, id := range f.episodes {
		found, err := s.Memory().DeleteEpisode(ctx, scope, id)
		if err != nil {
			return missing, err
		}
		if !found {
			missing = append(missing, fmt.Sprintf("episode %d", id))
		}
	}
	state, err := m.State(ctx)
	if err != nil {
		return missing, err
	}
	for _, key := range f.keys {
		if state[key] == "" {
			missing = append(missing, fmt.Sprintf("key %q", key))
			continue
		}
		if err := m.SetState(ctx, key, ""); err != nil {
			return missing, err
		}
	}
	if len(f.entities) == 0 {
		return missing, nil
	}
	var part memory.Graph
	for _, name := range f.entities {
		part.Entities = append(part.Entities, memory.Entity{Name: name})
	}
	return missing, m.Unlink(ctx, part)
}
