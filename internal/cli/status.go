package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mcp-agent-proxy/internal/app"
	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/daemon"
	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/upstream"
)

const statusTimeout = 10 * time.Second

// A runningStatus is what status prints.
type runningStatus struct {
	Processes []daemon.Process  `json:"processes"`
	Servers   []upstream.Status `json:"servers"`
	Sessions  []daemon.Session  `json:"sessions"`
	Runs      []report.Summary  `json:"runs"` // the live ones
}

func statusCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the proxies, servers, sessions and runs that are running now",
		Long: `Show the proxies, servers, sessions and runs that are running now.

It asks the background process and every other proxy that runs with this config,
and starts nothing. A server that is idle starts at its first call.`,
		Example: `  mcp-agent-proxy status
  mcp-agent-proxy status --json | jq '.servers[].instances[].pid'`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			proxies, askErr := c.askProxies(cmd.Context(), daemon.Request{}, statusTimeout)
			status := runningStatus{Processes: []daemon.Process{}, Servers: allServers(proxies), Sessions: []daemon.Session{}}
			for _, p := range proxies {
				status.Processes = append(status.Processes, p.Process)
				status.Sessions = append(status.Sessions, p.Sessions...)
			}
			var runsErr error
			status.Runs, runsErr = liveRuns(cmd.Context(), c)
			if c.json {
				return errors.Join(printJSON(status), askErr, runsErr)
			}
			return errors.Join(printText(status.text(askErr == nil)), askErr, runsErr)
		},
	}
	c.addJSONFlag(cmd)
	return cmd
}

// liveRuns reads the store, which also has the runs of terminals and workers.
func liveRuns(ctx context.Context, c *cli) ([]report.Summary, error) {
	live := []report.Summary{}
	err := c.withApp(func(a *app.App) (err error) {
		live, err = report.Summaries(a.Engine.Reports.Live(ctx, terminal))
		return err
	})
	return live, err
}

func (s runningStatus) text(allAnswered bool) string {
	var sections []string
	switch {
	case len(s.Processes) > 0:
		sections = []string{processTable(s.Processes), serverTable(s.Servers), sessionTable(s.Sessions)}
	case allAnswered:
		sections = []string{nothingRunning}
	default:
		sections = []string{"No proxy has answered."}
	}
	if len(s.Runs) > 0 {
		rows := [][]string{{"RUN", "KIND", "FOR", "LABEL"}}
		for _, r := range s.Runs {
			rows = append(rows, []string{r.ID, r.Kind, duration(time.Since(r.Created)), oneLine(r.Label, 60)})
		}
		sections = append(sections, table(rows))
	}
	return strings.Join(slices.DeleteFunc(sections, func(text string) bool { return text == "" }), "\n\n")
}

func processTable(processes []daemon.Process) string {
	rows := [][]string{{"PROXY", "PID", "VERSION"}}
	var signIns strings.Builder
	for _, p := range processes {
		rows = append(rows, []string{cmp.Or(p.URL, p.Kind), strconv.Itoa(p.PID), p.Version})
		if p.SignIn != nil {
			fmt.Fprintf(&signIns, "\nUsers sign in at %s", oneLine(p.SignIn.Issuer, 200))
			if p.SignIn.Problem != "" {
				fmt.Fprintf(&signIns, ", whose keys cannot be fetched: %s", oneLine(p.SignIn.Problem, 400))
			}
		}
	}
	return table(rows) + signIns.String()
}

func serverTable(servers []upstream.Status) string {
	if len(servers) == 0 {
		return ""
	}
	rows := [][]string{{"SERVER", "STATE", "TOOLS", "RESTARTS", "PIDS"}}
	var faults strings.Builder
	for _, s := range servers {
		var pids []string
		failing := s.State == upstream.Disabled
		for _, instance := range s.Instances {
			if instance.PID != 0 {
				pids = append(pids, strconv.Itoa(instance.PID))
			}
			failing = failing || instance.State != upstream.Ready
		}
		name := oneLine(s.Name, 60)
		rows = append(rows, []string{name, s.State, strconv.Itoa(s.Tools), strconv.Itoa(s.Restarts), cmp.Or(strings.Join(pids, " "), "-")})
		if failing && s.LastError != "" {
			fmt.Fprintf(&faults, "\n%s: %s", name, oneLine(s.LastError, 400))
		}
	}
	return table(rows) + faults.String()
}

func sessionTable(sessions []daemon.Session) string {
	if len(sessions) == 0 {
		return ""
	}
	rows := [][]string{{"SESSION", "PID", "WORKSPACE"}}
	var problems []string
	for _, s := range sessions {
		who := cmp.Or(s.Client, "a client")
		switch {
		case config.IsUserName(s.Token):
			who = s.Token
		case s.Token != "":
			who = "token " + s.Token
		}
		if s.Only != "" {
			who += ", only " + s.Only
		}
		rows = append(rows, []string{oneLine(who, 60), strconv.Itoa(s.PID), oneLine(cmp.Or(s.Workspace, "-"), 200)})
		problem := "\nConfig not in force: " + oneLine(s.Problem, 400)
		if s.Problem != "" && !slices.Contains(problems, problem) {
			problems = append(problems, problem)
		}
	}
	return table(rows) + strings.Join(problems, "")
}
