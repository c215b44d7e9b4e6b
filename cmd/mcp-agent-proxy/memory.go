package main

import (
	"fmt"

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
