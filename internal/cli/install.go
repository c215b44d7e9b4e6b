package cli

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"mcp-agent-proxy/internal/app"
	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/configfile"
	"mcp-agent-proxy/internal/editors"
	"mcp-agent-proxy/internal/install"
	"mcp-agent-proxy/internal/paths"
)

func installCommand(c *cli) *cobra.Command {
	var adopt, merge bool
	cmd := editorCommand(c, func(ctx context.Context, o install.Options) (install.Report, error) {
		binary, err := binaryPath()
		if err != nil {
			return install.Report{}, err
		}
		o.Binary, o.Version = binary, c.version
		if merge && !adopt {
			return install.Report{}, usagef("--merge applies only with --adopt")
		}
		c.quiet()
		o.Adopt = adopt
		o.Merge = merge
		o.Try = c.tryServer
		return install.Install(ctx, o)
	})
	cmd.Use = "install CLIENT"
	cmd.Short = "Add the proxy to an editor"
	cmd.Long = `Add the proxy to an editor, under the name "proxy".

With --adopt, the editor's servers move into the proxy's config, and those of
the current project under "projects". Each is started first, in a dry run too,
and one that fails or needs a login stays in the editor. The editor's rules are
rewritten for the new tool names. A server that would lose something by that
keeps an entry under its own name, which runs it through the proxy. Comments and
other settings are kept, every file is backed up, and uninstall puts things back.` + cmd.Long
	cmd.Example = `  mcp-agent-proxy install cursor --adopt --dry-run
  mcp-agent-proxy install claude-code --adopt`
	cmd.Flags().BoolVar(&adopt, "adopt", false, "also move the editor's servers into the proxy's config")
	cmd.Flags().BoolVar(&merge, "merge", false, "merge servers although that resets what you turned off or approved in the window of Cursor, VS Code or Claude Desktop")
	return cmd
}

func uninstallCommand(c *cli) *cobra.Command {
	cmd := editorCommand(c, install.Uninstall)
	cmd.Use = "uninstall CLIENT"
	cmd.Short = "Remove the proxy from an editor, and give it its servers back"
	cmd.Long = cmd.Short + ".\n\nChanges that you have made since install are kept." + cmd.Long
	cmd.Example = "  mcp-agent-proxy uninstall cursor"
	return cmd
}

// editorCommand is what install and uninstall have in common.
func editorCommand(c *cli, do func(context.Context, install.Options) (install.Report, error)) *cobra.Command {
	var o install.Options
	clients := "CLIENT is one of " + strings.Join(editors.Names(), ", ")
	cmd := &cobra.Command{
		Long:      "\n\n" + strings.Replace(clients, " zed,", "\nzed,", 1) + ".",
		ValidArgs: editors.Names(),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usagef("name one editor: %s", clients)
			}
			o.Client = strings.TrimSuffix(strings.ToLower(args[0]), "-cli")
			o.Flags = c.flags
			o.Environ = c.environ
			if !slices.Contains(editors.Names(), o.Client) {
				return usagef("unknown editor %q; %s", args[0], configfile.Suggest(o.Client, editors.Names()))
			}
			report, err := do(cmd.Context(), o)
			switch {
			case err != nil:
				return err
			case c.json:
				return printJSON(report)
			}
			return printText(describeInstall(report))
		},
	}
	cmd.Flags().BoolVar(&o.DryRun, "dry-run", false, "say what would change, and change nothing")
	cmd.Flags().StringVar(&o.File, "file", "", "the editor's settings `FILE`, if it is not in its usual place")
	c.addJSONFlag(cmd)
	return cmd
}

// binaryPath prefers the path that the user ran, which may be a package
// manager's link that outlasts upgrades.
func binaryPath() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	if ran, err := exec.LookPath(os.Args[0]); err == nil && paths.Same(ran, self) {
		return filepath.Abs(ran)
	}
	return self, nil
}

// tryServer starts the only server of cfg, and stops it again.
func (c *cli) tryServer(ctx context.Context, cfg *config.Config) install.Trial {
	for name := range cfg.Servers {
		c.stderr.printf("Starting %s…", oneLine(name, 100))
	}
	return app.TryServer(ctx, cfg, c.version, c.log)
}
