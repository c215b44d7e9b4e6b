package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mcp-agent-proxy/internal/memory"
	"mcp-agent-proxy/internal/store"
)

// memoryCommands holds what the subcommands of memory share.
type memoryCommands struct {
	*app
	token string
}

func (a *app) memoryCommand() *cobra.Command {
	c := &memoryCommands{app: a}
	cmd := &cobra.Command{
		Use:   "memory",
		Short: "Read and edit what agents remember",
		Long: `Read and edit what agents remember.

A memory belongs to one agent id in one workspace. A profile's agent id is its name.`,
		Example: `  mcp-agent-proxy memory list triage`,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.PersistentFlags().StringVar(&c.token, "token", "", "use the memory of the token with this `NAME` (default: your own)")
	cmd.AddCommand(c.list(), c.add(), c.forget())
	return cmd
}

// withMemory calls do with the memory of an agent in this workspace.
func (c *memoryCommands) withMemory(agentID string, do func(*store.Store, memory.Scope, *memory.Memory) error) error {
	if err := memory.CheckAgentID(agentID); err != nil {
		return usageError{err}
	}
	return c.with(func(sys *system) error {
		scope := memory.Scope{Owner: c.token, Workspace: sys.cfg.Workspace, AgentID: agentID}
		return do(sys.store, scope, memory.New(sys.store, scope, memory.Limits{MaxEpisodes: sys.cfg.Limits.MaxEpisodes}))
	})
}

func (c *memoryCommands) list() *cobra.Command {
	var query string
	var limit int
	cmd := &cobra.Command{
		Use:   "list [AGENT_ID]",
		Short: "Show one agent's memory, or list the agents that have one",
		Example: `  mcp-agent-proxy memory list
  mcp-agent-proxy memory list triage --query "flaky tests" --json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case limit < 1 || limit > 1_000_000:
				return usagef("--limit must be from 1 to 1000000")
			case len(args) == 0 && query != "":
				return usagef("--query searches one agent's memory; name the agent")
			case len(args) == 0:
				return c.with(func(sys *system) error { return c.listAgents(cmd.Context(), sys.store) })
			}
			return c.withMemory(args[0], func(_ *store.Store, _ memory.Scope, m *memory.Memory) error {
				return c.show(cmd.Context(), m, query, limit)
			})
		},
	}
	cmd.Flags().StringVar(&query, "query", "", "show only the episodes that match these `WORDS`, best first")
	cmd.Flags().IntVar(&limit, "limit", 50, "show at most `N` episodes")
	c.addJSONFlag(cmd)
	return cmd
}

func (c *memoryCommands) listAgents(ctx context.Context, s *store.Store) error {
	sizes, err := s.Memories(ctx)
	switch {
	case err != nil:
		return err
	case c.json:
		return printJSON(append([]store.MemorySize{}, sizes...))
	case len(sizes) == 0:
		return printText("No agent has a memory yet. A run with an agent id starts one.")
	}
	rows := [][]string{{"AGENT", "EPISODES", "STATE AND GRAPH", "TOKEN", "WORKSPACE"}}
	for _, s := range sizes {
		rows = append(rows, []string{s.AgentID, strconv.Itoa(s.Episodes), strconv.Itoa(s.Facts), s.Owner, s.Workspace})
	}
	return printTable(rows)
}

// remembered is one agent's memory, as list prints it.
type remembered struct {
	Episodes []memory.Episode  `json:"episodes"`
	State    map[string]string `json:"state"`
	memory.Graph
}

func (c *memoryCommands) show(ctx context.Context, m *memory.Memory, query string, limit int) error {
	episodes, err := m.Recall(ctx, query, limit+1)
	if err != nil {
		return err
	}
	if len(episodes) > limit {
		episodes = episodes[:limit]
		defer c.stderr.printf("There are more episodes; raise --limit, or use --query.")
	}
	r := remembered{Episodes: append([]memory.Episode{}, episodes...)}
	if r.State, err = m.State(ctx); err != nil {
		return err
	}
	if r.Graph, err = m.Graph(ctx); err != nil {
		return err
	}
	if c.json {
		return printJSON(r)
	}
	tables := r.tables()
	if query != "" {
		tables = tables[:1]
	}
	if tables = slices.DeleteFunc(tables, func(rows [][]string) bool { return len(rows) == 1 }); len(tables) == 0 {
		return printText("Nothing was found for this agent in this workspace. 'mcp-agent-proxy memory list' shows all memories.")
	}
	var texts []string
	for _, rows := range tables {
		texts = append(texts, table(rows))
	}
	return printText(strings.Join(texts, "\n\n"))
}

func (r remembered) tables() [][][]string {
	episodes := [][]string{{"ID", "DATE", "IMPORTANCE", "EPISODE"}}
	for _, e := range r.Episodes {
		episodes = append(episodes, []string{fmt.Sprint(e.ID), e.Created.Format(time.DateOnly), fmt.Sprint(e.Importance), e.Text})
	}
	state := [][]string{{"KEY", "VALUE"}}
	for _, key := range slices.Sorted(maps.Keys(r.State)) {
		state = append(state, []string{key, r.State[key]})
	}
	entities := [][]string{{"ENTITY", "TYPE", "DESCRIPTION"}}
	for _, e := range r.Entities {
		entities = append(entities, []string{e.Name, e.Type, e.Description})
	}
	relations := [][]string{{"FROM", "RELATION", "TO"}}
	for _, e := range r.Relations {
		relations = append(relations, []string{e.From, e.Relation, e.To})
	}
	return [][][]string{episodes, state, entities, relations}
}

func (c *memoryCommands) add() *cobra.Command {
	var importance float64
	cmd := &cobra.Command{
		Use:     "add AGENT_ID TEXT",
		Short:   "Give an agent something to remember",
		Example: `  mcp-agent-proxy memory add triage "Payment bugs go to the billing team." --importance 0.9`,
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := memory.CheckNote(args[1], importance); err != nil {
				return usageError{err}
			}
			return c.withMemory(args[0], func(_ *store.Store, _ memory.Scope, m *memory.Memory) error {
				id, err := m.Add(cmd.Context(), args[1], importance)
				if err != nil {
					return err
				} else if c.json {
					return printJSON(map[string]int64{"id": id})
				}
				return printText(fmt.Sprintf("Added episode %d.", id))
			})
		},
	}
	cmd.Flags().Float64Var(&importance, "importance", memory.DefaultImportance, "a `NUMBER` from 0 to 1; important episodes are recalled sooner and kept longer")
	c.addJSONFlag(cmd)
	return cmd
}

func (c *memoryCommands) forget() *cobra.Command {
	var f forgetting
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
			return c.withMemory(args[0], func(s *store.Store, scope memory.Scope, m *memory.Memory) error {
				missing, err := f.do(cmd.Context(), s, scope, m)
				for _, what := range missing {
					c.stderr.printf("%q has no %s in this workspace; see 'mcp-agent-proxy memory list'.", args[0], what)
				}
				if err == nil && len(missing) > 0 {
					return errReported
				}
				return err
			})
		},
	}
	cmd.Flags().StringArrayVar(&f.keys, "key", nil, "a `KEY` of the working state (repeatable)")
	cmd.Flags().StringArrayVar(&f.entities, "entity", nil, "the `NAME` of an entity, which takes its relations with it (repeatable)")
	cmd.Flags().BoolVar(&f.all, "all", false, "everything that the agent remembers in this workspace")
	return cmd
}

// forgetting is what forget is to delete.
type forgetting struct {
	episodes       []int64
	keys, entities []string
	all            bool
}

// do deletes what it finds, and returns what it does not.
func (f forgetting) do(ctx context.Context, s *store.Store, scope memory.Scope, m *memory.Memory) (missing []string, err error) {
	if f.all {
		sizes, err := s.Memories(ctx)
		if err != nil {
			return nil, err
		} else if !slices.ContainsFunc(sizes, func(size store.MemorySize) bool { return size.Scope == scope }) {
			return []string{"memory"}, nil
		}
		return nil, s.DeleteMemory(ctx, scope)
	}
	for _, id := range f.episodes {
		if found, err := s.DeleteEpisode(ctx, scope, id); err != nil {
			return missing, err
		} else if !found {
			missing = append(missing, fmt.Sprintf("episode %d", id))
		}
	}
	state, err := m.State(ctx)
	for _, key := range f.keys {
		if err != nil {
			break
		} else if state[key] == "" {
			missing = append(missing, fmt.Sprintf("key %q", key))
		} else {
			err = m.SetState(ctx, key, "")
		}
	}
	if err != nil || len(f.entities) == 0 {
		return missing, err
	}
	var part memory.Graph
	for _, name := range f.entities {
		part.Entities = append(part.Entities, memory.Entity{Name: name})
	}
	return missing, m.Unlink(ctx, part)
}
