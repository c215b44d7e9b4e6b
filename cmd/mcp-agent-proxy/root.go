package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/run"
)

// An app holds the flags that every command takes, and what follows from them.
type app struct {
	flags    config.Flags
	logLevel string
	json     bool // set by the commands that call addJSONFlag

	stderr *console
	log    *zap.Logger // nil until the command line has been accepted
}

func (a *app) commands() []*cobra.Command {
	return []*cobra.Command{
		a.serveCommand(),
		a.agentCommand(),
		a.workflowCommand(),
		a.runsCommand(),
		a.toolsCommand(),
		a.callCommand(),
		a.doctorCommand(),
		a.installCommand(),
		a.uninstallCommand(),
		a.loginCommand(),
		a.uiCommand(),
		a.memoryCommand(),
		a.workerCommand(),
		a.versionCommand(),
	}
}

func (a *app) rootCommand() *cobra.Command {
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
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
				return err
			}
			a.log, err = newLogger(a.stderr, a.logLevel, cmd)
			return err
		},
	}
	f := root.PersistentFlags()
	f.StringVar(&a.flags.Config, "config", "", "config `FILE` (default: mcp-agent-proxy/config.json in your config directory)")
	f.StringArrayVar(&a.flags.Imports, "import", nil, "also run the servers in an editor's config `FILE` (repeatable)")
	f.StringVar(&a.flags.Workspace, "workspace", "", "the `DIR` that agents work in (default: CLAUDE_PROJECT_DIR, else the current directory)")
	f.StringVar(&a.flags.StateDir, "state-dir", "", "the `DIR` that holds runs, memory and tokens")
	f.StringVar(&a.flags.Model, "model", "", "the agents' model, as `PROVIDER/NAME`")
	f.StringVar(&a.logLevel, "log-level", "", "`LEVEL`: debug, info, warn or error (default: info when serving, else warn)")
	a.makeServe(root)
	root.AddCommand(a.commands()...)
	addShellHelp(root)
	completeFlags(root, map[string]cobra.CompletionFunc{
		"log-level": oneOf("debug", "info", "warn", "error"),
		"workspace": cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		"state-dir": cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	})
	// Messages that are shared with the tools spell an option as allowed_tools, so that works too.
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	return root
}

// Exit codes.
const (
	exitFailure = 1
	exitUsage   = 2
)

// A usageError is a mistake in what the user typed.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// errReported fails a command that has already said what went wrong.
var errReported = errors.New("failure already reported")

// execute runs one command line and returns the exit code. The command's
// context ends on the first interrupt; a second one kills the process.
func execute(args []string) int {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	context.AfterFunc(ctx, stop)

	a := &app{stderr: &console{out: os.Stderr}}
	root := a.rootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errReported):
		return exitFailure
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	a.stderr.printf("mcp-agent-proxy: %v", err)
	if a.log == nil || errors.As(err, new(usageError)) {
		a.stderr.printf("Run '%s --help' for usage.", cmd.CommandPath())
		return exitUsage
	}
	if errors.As(err, new(*config.Error)) || errors.As(err, new(*run.RequestError)) {
		return exitUsage
	}
	return exitFailure
}
