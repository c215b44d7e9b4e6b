package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/doctor"
	"mcp-agent-proxy/internal/install"
)

func (a *app) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the config, servers, models, store, git and workspace",
		Long: `Check the config, servers, models, store, git and workspace.

It starts every server once, and calls no model. Each fault comes with its cause
and the next step. Warnings alone leave the exit code at 0.`,
		Example: `  mcp-agent-proxy doctor
  mcp-agent-proxy doctor --import ~/.cursor/mcp.json --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.quiet()
			var findings []doctor.Finding
			err := a.with(func(sys *system) (err error) {
				findings, err = sys.examine(cmd.Context())
				return err
			})
			if errors.As(err, new(*config.Error)) {
				_, printErr := a.printFindings(doctor.BadConfig(err))
				return errors.Join(printErr, &config.Error{Message: "the config does not load"})
			}
			if err != nil {
				return err
			}
			healthy, err := a.printFindings(findings)
			if err == nil && !healthy {
				return errReported
			}
			return err
		},
	}
	a.addJSONFlag(cmd)
	return cmd
}

func (s *system) examine(ctx context.Context) ([]doctor.Finding, error) {
	tools, err := s.listTools(ctx)
	if err != nil {
		return nil, err
	}
	patient := doctor.Patient{
		Config: s.cfg, Servers: s.fleet.Status(), Tools: len(tools), PingStore: s.store.Ping, Editors: install.Find(ctx, s.flags, os.Environ()),
	}
	if s.cluster != nil {
		patient.PingTemporal = s.cluster.Check
	}
	s.fleet.Apply(doctor.WithoutFilters(s.cfg)) // restarts nothing
	patient.Unfiltered = s.fleet.Current().Tools
	return doctor.Examine(ctx, patient), ctx.Err()
}

func (a *app) printFindings(findings []doctor.Finding) (healthy bool, err error) {
	healthy = !slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Status == doctor.Fail })
	if a.json {
		return healthy, printJSON(struct {
			OK       bool             `json:"ok"`
			Findings []doctor.Finding `json:"findings"`
		}{healthy, findings})
	}
	const indent = "\n      "
	var b strings.Builder
	for _, f := range findings {
		fmt.Fprintf(&b, "%-4s  %s: %s\n", f.Status, oneLine(f.Check+" "+f.Name, 100), strings.ReplaceAll(f.Detail, "\n", indent))
		if f.Next != "" {
			b.WriteString(indent[1:] + "Next: " + f.Next + "\n")
		}
	}
	return healthy, printText(b.String())
}
