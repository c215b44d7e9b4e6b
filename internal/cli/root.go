package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/editors"
)

// A cli holds the flags that every command takes, and what follows from them.
// Its methods are what commands share. What only one command needs is a function in that command's file.
type cli struct {
	version string
	environ []string

	flags    config.Flags
	logLevel string
	json     bool // set by the commands that call addJSONFlag

	stderr *console
	log    *zap.Logger // nil until the command line has been accepted

	shutdown *shutdownLimit
}

func (c *cli) commands() []*cobra.Command {
	return []*cobra.Command{
		serveCommand(c),
		agentCommand(c),
		workflowCommand(c),
		runsCommand(c),
		statusCommand(c),
		logsCommand(c),
		restartCommand(c),
		stopCommand(c),
		addCommand(c),
		removeCommand(c),
		enableCommand(c),
		disableCommand(c),
		toolsCommand(c),
		callCommand(c),
		callsCommand(c),
		doctorCommand(c),
		installCommand(c),
		uninstallCommand(c),
		loginCommand(c),
		uiCommand(c),
		memoryCommand(c),
		workerCommand(c),
		daemonCommand(c),
		versionCommand(c),
	}
}

func (c *cli) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "mcp-agent-proxy",
		Short: "One MCP endpoint for all your servers, with agents and workflows",
		Long: `One MCP endpoint for all your servers, with agents and workflows.

With no command it serves MCP on standard input and output, which is how an
editor starts it. It keeps your servers running, and publishes their tools as
SERVER__TOOL beside run_agent and run_workflow.`,
		Example: `  mcp-agent-proxy install cursor --adopt
  mcp-agent-proxy tools --import ~/.cursor/mcp.json
  mcp-agent-proxy --http 127.0.0.1:8080`,
		Version:       c.version,
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
				return err
			}
			return c.startLog(cmd)
		},
	}
	f := root.PersistentFlags()
	f.StringVar(&c.flags.Config, "config", "", "config `FILE` (default: mcp-agent-proxy/config.json in your config directory)")
	f.StringArrayVar(&c.flags.Imports, "import", nil, "also run the servers in an editor's config `FILE` (repeatable)")
	f.StringVar(&c.flags.Workspace, "workspace", "", "the `DIR` that agents work in (default: CLAUDE_PROJECT_DIR, else the current directory)")
	f.StringVar(&c.flags.StateDir, "state-dir", "", "the `DIR` that holds runs, memory and tokens")
	f.StringVar(&c.flags.Model, "model", "", "the agents' model, as `PROVIDER/NAME`")
	f.StringVar(&c.flags.Client, "client", "", "use only the servers that the editor `CLIENT` gets (default: all)")
	f.StringVar(&c.logLevel, "log-level", "", "`LEVEL`: debug, info, warn or error (default: info when serving, else warn)")
	c.makeServe(root)
	root.AddCommand(c.commands()...)
	addShellHelp(root)
	// cobra adds these only after it has looked for a command, and until then takes the next word for their value.
	root.InitDefaultHelpFlag()
	root.InitDefaultVersionFlag()
	completeFlags(root, map[string]cobra.CompletionFunc{
		"log-level": oneOf("debug", "info", "warn", "error"),
		"client":    oneOf(editors.Names()...),
		"workspace": cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		"state-dir": cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	})
	// Messages that are shared with the tools spell an option as allowed_tools, so that works too.
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	return root
}
