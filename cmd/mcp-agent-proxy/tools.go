package main

import (
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"mcp-agent-proxy/internal/wire"
	"mcp-agent-proxy/upstream"
)

func (a *app) toolsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tools",
		Short: "Start the servers and list the tools that an editor gets",
		Example: `  mcp-agent-proxy tools
  mcp-agent-proxy tools --json | jq '.[].name'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.with(func(sys *system) error {
				tools, err := sys.listTools(cmd.Context())
				if err != nil {
					return err
				}
				defer sys.reportDownServers()
				if a.json {
					return printJSON(tools)
				}
				return printTools(tools)
			})
		},
	}
	a.addJSONFlag(cmd)
	return cmd
}

// listTools starts the servers, and returns the tools that an editor gets once each has had its first start.
func (s *system) listTools(ctx context.Context) (tools []json.RawMessage, err error) {
	s.start()
	if err := s.fleet.Wait(ctx); err != nil {
		return nil, err
	}
	client, err := s.dial(ctx, func(string) {})
	if err != nil {
		return nil, err
	}
	result, err := client.request("tools/list", nil)
	if err == nil {
		err = json.Unmarshal(wire.Get(result, "tools"), &tools)
	}
	return tools, err
}

func printTools(tools []json.RawMessage) error {
	rows := [][]string{{"NAME", "READ-ONLY", "DESCRIPTION"}}
	for _, tool := range tools {
		readOnly := "no"
		if string(wire.Get(tool, "annotations", "readOnlyHint")) == "true" {
			readOnly = "yes"
		}
		rows = append(rows, []string{wire.String(wire.Get(tool, "name")), readOnly, oneLine(wire.String(wire.Get(tool, "description")), 72)})
	}
	return printTable(rows)
}

func (s *system) reportDownServers() {
	for _, server := range s.fleet.Status() {
		if server.State != upstream.Ready && server.State != upstream.Disabled {
			s.stderr.printf("Server %s is not ready (%s). 'mcp-agent-proxy doctor' says more.", server.Name, server.State)
		}
	}
}
