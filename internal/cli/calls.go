package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mcp-agent-proxy/internal/calllog"
	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wait"
)

// callsPollInterval is how often --follow looks for new calls.
const callsPollInterval = 100 * time.Millisecond

func callsCommand(c *cli) *cobra.Command {
	var filter calllog.Filter
	var follow bool
	var limit int
	cmd := &cobra.Command{
		Use:   "calls",
		Short: "Show the tool calls of editors, the terminal and runs",
		Long: `Show the latest tool calls of editors, the terminal and runs, refused ones too.

A call appears a moment after it ends. Its arguments are clipped, and secrets are masked.
The config's "calls" says how long calls are kept, and whether with their results.
--json prints an array or, with --follow, one object a line.`,
		Example: `  mcp-agent-proxy calls --follow
  mcp-agent-proxy calls --server github --errors
  mcp-agent-proxy calls --run 3f2a9c1e --json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkLimit(limit); err != nil {
				return err
			}
			cfg, err := config.LoadOrBroken(c.flags, c.environ)
			if err != nil {
				return err
			}
			if cfg.Broken == "" {
				calllog.Expire(cfg.StateDir, cfg.Calls.Keep)
				filter.Since = time.Now().Add(-cfg.Calls.Keep)
			} else { // how long the user keeps calls is then unknown
				c.stderr.printf("The config does not load: %s", cfg.Broken)
			}
			page, err := calllog.Before(cmd.Context(), cfg.StateDir, calllog.Position{}, filter, limit)
			if err != nil {
				return fmt.Errorf("cannot read the call log: %w", err)
			}
			if cfg.Calls.Off {
				c.stderr.printf(`New calls are not recorded, since "calls" is false in %s.`, cfg.Path)
			}
			if follow {
				return followCalls(cmd.Context(), c, cfg.StateDir, filter, page)
			}
			return printCalls(c, cfg, filter, page)
		},
	}
	f := cmd.Flags()
	f.StringVar(&filter.Server, "server", "", "only calls to the server of this `NAME`")
	f.StringVar(&filter.Run, "run", "", "only calls of the run with this `ID`, and of its tasks")
	f.BoolVar(&filter.Errors, "errors", false, "only calls that failed, were refused or were cancelled")
	f.BoolVarP(&follow, "follow", "f", false, "keep printing calls as they end")
	f.IntVar(&limit, "limit", 100, "show the latest `N` calls")
	c.addJSONFlag(cmd)
	completeFlags(cmd, map[string]cobra.CompletionFunc{
		"server": c.completeFromConfig(serverNames),
		"run":    c.completeRuns(anyRun),
	})
	return cmd
}

func printCalls(c *cli, cfg *config.Config, filter calllog.Filter, page calllog.Page) error {
	defer reportDropped(c, page)
	if page.More {
		defer c.stderr.printf("These are the latest %d; --limit shows more.", len(page.Entries))
	}
	switch {
	case c.json:
		return printJSON(page.Entries)
	case len(page.Entries) > 0:
		return printText(new(callTable).format(page.Entries))
	}
	if _, known := cfg.Servers[filter.Server]; filter.Server != "" && !known && cfg.Broken == "" {
		return printText(fmt.Sprintf("No calls. The config has no server %q%s", filter.Server, cmp.Or(task.Suggest(filter.Server, serverNames(cfg)), ".")))
	}
	return printText("No calls.")
}

// followCalls prints page, and then each new call until ctx ends.
func followCalls(ctx context.Context, c *cli, stateDir string, filter calllog.Filter, page calllog.Page) error {
	var table callTable
	for {
		var text []string
		if c.json {
			for _, entry := range page.Entries {
				text = append(text, string(task.Encode(entry)))
			}
		} else if len(page.Entries) > 0 {
			text = append(text, table.format(page.Entries))
		}
		if len(text) > 0 {
			if err := printText(strings.Join(text, "\n")); err != nil {
				return err
			}
		}
		reportDropped(c, page)
		if page.End == page.Start {
			wait.Sleep(ctx, callsPollInterval)
		}
		if ctx.Err() != nil {
			return nil // an interrupt is the way to stop following
		}
		var err error
		if page, err = calllog.After(stateDir, page.End, filter); err != nil {
			return fmt.Errorf("cannot read the call log: %w", err)
		}
	}
}

func reportDropped(c *cli, page calllog.Page) {
	if page.Dropped > 0 {
		c.stderr.printf("The log dropped %s in this time, because the disk was full, failing or too slow.", task.Count(page.Dropped, "call"))
	}
}

// A callTable aligns calls that come in several batches. Its columns only widen.
type callTable struct{ widths []int }

func (t *callTable) format(entries []calllog.Entry) string {
	var rows [][]string
	if t.widths == nil {
		rows = append(rows, []string{"TIME", "CLIENT", "RUN", "TOOL", "STATUS", "TOOK", "ARGUMENTS"})
		t.widths = make([]int, len(rows[0]))
	}
	headings := len(rows)
	for _, e := range entries {
		took := time.Duration(e.DurationMS * float64(time.Millisecond))
		rows = append(rows, []string{
			e.Time.Local().Format("Jan 02 15:04:05"), oneLine(e.Client, 48), cmp.Or(fmt.Sprintf("%.8s", e.RunID), "-"),
			oneLine(e.Tool, 64), e.Status, duration(max(took, time.Millisecond)), oneLine(string(e.Arguments), 100),
		})
	}
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			t.widths[i] = max(t.widths[i], len([]rune(cell)))
		}
	}
	var text strings.Builder
	for n, row := range rows {
		for i, cell := range row[:len(row)-1] {
			fmt.Fprintf(&text, "%-*s  ", t.widths[i], cell)
		}
		fmt.Fprintln(&text, row[len(row)-1])
		if n < headings {
			continue
		}
		if e := entries[n-headings]; e.Error != "" {
			fmt.Fprintln(&text, "  error:", oneLine(e.Error, 200))
		} else if e.Result != nil {
			fmt.Fprintln(&text, "  result:", oneLine(string(e.Result), 200))
		}
	}
	return text.String()
}
