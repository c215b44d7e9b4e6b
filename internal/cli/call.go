package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"mcp-agent-proxy/internal/app"
	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wire"
)

func callCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "call TOOL [JSON]",
		Short: "Call one tool, a server's or the proxy's own, as an editor would",
		Long: `Call one tool, a server's or the proxy's own, as an editor would.

The arguments are a JSON object, @FILE, or - for standard input.`,
		Example: `  mcp-agent-proxy call files__read_text_file '{"path": "README.md"}'
  mcp-agent-proxy call fleet_status --json`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: firstArg(c.completeFromConfig(toolNames)),
		RunE: func(cmd *cobra.Command, args []string) error {
			input := "{}"
			if len(args) == 2 {
				input = args[1]
			}
			arguments, err := readJSON(cmd.Context(), "the arguments", input)
			if err != nil {
				return err
			}
			if arguments[0] != '{' {
				return usagef(`the arguments must be a JSON object, such as '{"path": "README.md"}'`)
			}
			return c.withApp(func(a *app.App) error { return callAndPrint(cmd.Context(), c, a, args[0], arguments) })
		},
	}
	c.addJSONFlag(cmd)
	return cmd
}

func callAndPrint(ctx context.Context, c *cli, a *app.App, tool string, args json.RawMessage) error {
	a.Fleet.AwaitClient()
	a.StartServers()
	forwarded := !slices.Contains(app.OwnToolNames(a.Config), tool)
	if forwarded {
		keepPossibleOwners(a, tool)
	}
	client, err := dial(ctx, a, c.version, promptingClient(c.stderr, a.Config), func(message string) { c.stderr.printf("%s", message) })
	if err != nil {
		return err
	}
	if !forwarded { // a forwarded call itself waits for its server
		if err := a.Fleet.Wait(ctx); err != nil {
			return err
		}
	}
	result, err := client.call(tool, args)
	// A run in this process would stop when it exits, so wait for the run to end.
	localRun := !forwarded && tool != "get_run" && tool != "cancel_run" && a.Config.Temporal == nil
	for err == nil && localRun && wire.String(wire.Get(result, "structuredContent", "status")) == string(task.Running) {
		id := wire.Get(result, "structuredContent", "run_id")
		if id == nil {
			break
		}
		result, err = client.call("get_run", json.RawMessage(`{"run_id":`+string(id)+`}`))
	}
	if err != nil {
		c.reportDownServers(a)
		return err
	}
	if c.json {
		err = printJSON(result)
	} else {
		err = printResult(result)
	}
	if err == nil && string(wire.Get(result, "isError")) == "true" {
		return errReported
	}
	return err
}

// keepPossibleOwners drops the servers that cannot have a tool, before a client starts them.
// If none can, all stay as lazy ones: their cached tools are enough for the error to suggest a name.
func keepPossibleOwners(a *app.App, tool string) {
	cfg := *a.Config
	cfg.Servers = map[string]config.Server{}
	for _, name := range a.Fleet.Current().PossibleOwners(tool) {
		cfg.Servers[name] = a.Config.Servers[name]
	}
	if len(cfg.Servers) == 0 {
		for name, server := range a.Config.Servers {
			server.Start = config.StartLazy
			cfg.Servers[name] = server
		}
	}
	a.Fleet.Apply(&cfg)
}

// printResult prints a tool's text, and a line for each block that has none.
func printResult(raw json.RawMessage) error {
	var result task.ToolResult
	if json.Unmarshal(raw, &result) != nil {
		return printJSON(raw)
	}
	if len(result.Content) == 0 && result.Structured != nil {
		return printJSON(result.Structured)
	}
	for _, block := range result.Content {
		text := task.ToolResult{Content: []json.RawMessage{block}}.Text()
		kind := wire.String(wire.Get(block, "type"))
		if text == "" && kind != "text" {
			what := cmp.Or(wire.String(wire.Get(block, "uri")), wire.String(wire.Get(block, "mimeType")), "not text")
			text = fmt.Sprintf("[%s: %s; --json shows it]", kind, what)
		}
		if err := printText(text); err != nil {
			return err
		}
	}
	return nil
}
