package main

import (
	"encoding/json"

	"github.com/spf13/cobra"

	"mcp-agent-proxy/internal/wire"
)

func (a *app) toolsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tools",
		Short: "Start the servers and list the tools that an editor gets",
		Example: `  mcp-agent-proxy tools
  mcp-agent-proxy tools --json | jq '.[].name'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			sys, err := a.open()
			if err != nil {
				return err
			}
			defer sys.close()
			sys.start()
			if err := sys.fleet.Wait(cmd.Context()); err != nil {
				return err
			}
			client, err := sys.dial(cmd.Context(), func(string) {})
			if err != nil {
				return err
			}
			result, err := client.request("tools/list", nil)
			if err != nil {
				return err
			}
			defer a.reportDownServers(sys)
			if a.json {
				return printJSON(wire.Get(result, "tools"))
			}
			return printTools(wire.Get(result, "tools"))
		},
	}
	a.addJSONFlag(cmd)
	return cmd
}

func printTools(list json.RawMessage) error {
	var tools []json.RawMessage
	if err := json.Unmarshal(list, &tools); err != nil {
		return err
	}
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

func (a *app) reportDownServers(sys *system) {
	for _, server := range sys.fleet.Status() {
		if server.State != "ready" && server.State != "disabled" {
			a.stderr.printf("Server %s is not ready (%s). 'mcp-agent-proxy doctor' says more.", server.Name, server.State)
		}
	}
}
