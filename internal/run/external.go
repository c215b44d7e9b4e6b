package run

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"mcp-agent-proxy/internal/agent"
	"mcp-agent-proxy/internal/changes"
	"mcp-agent-proxy/internal/confine"
	"mcp-agent-proxy/internal/gateway"
	"mcp-agent-proxy/internal/proc"
	"mcp-agent-proxy/internal/run/spec"
	"mcp-agent-proxy/internal/store"
	"mcp-agent-proxy/internal/task"
)

var errPrompted = errors.New("the external agent was interrupted, and what it had done is unknown, so it was not prompted again; " +
	"check its work, then resume the run to start it anew")

// runExternal runs the program of the run's profile.
func runExternal(ctx context.Context, r *activeRun, with adapters, own *agentResources) (end task.Completion, err error) {
	s, cfg := r.spec, r.session.Config()
	files, tools := own.files(), own.tools
	program := cfg.Agents[s.Options.Profile].ACP
	switch {
	case agent.WasPrompted(r.history):
		return end, errPrompted
	case program == nil:
		return end, fmt.Errorf("the config on %s has no agents.%s.acp; add it, and resume the run", r.site.name, s.Options.Profile)
	case files.Root == "":
		return end, fmt.Errorf("an external agent needs a folder, but %w", gateway.ErrNoWorkspace)
	case s.Tree == nil && !s.Grant.Write.HasTree("."):
		return end, errors.New("the external agent worked in the checkout itself, which this run may no longer write whole; start a new run")
	}
	if err := s.CheckExternal(program); err != nil {
		return end, err
	}
	if err := checkAskTools(r); err != nil {
		return end, err
	}
	instructions, err := externalInstructions(ctx, s, own.memory)
	if err != nil {
		return end, err
	}
	options := s.Options
	options.Prompt += agent.LaterMessages(r.history)
	// This makes its cost unknown, not zero, until it reports one.
	if _, err := r.budget.reserve(ctx, store.Call{Unpriced: true}); errors.Is(err, store.ErrUnpriced) {
		return end, s.ErrCapOnExternal()
	} else if err != nil {
		return end, err
	}
	if err := r.journal.Write(agent.Prompting()); err != nil {
		return end, fmt.Errorf("the external agent was not started, since the journal could not be written first: %w", err)
	}

	activity := new(changes.Activity)
	r.asker.activity = activity
	done := r.watch(ctx, []string{"."}, activity)
	defer done()

	var job *confine.Job
	defer func() {
		if job != nil {
			job.FinishExternal(end.Status == task.Failed)
		}
	}()
	confined := func(program proc.Spec) (proc.Spec, error) {
		prepared, err := files.Sandbox.PrepareExternal(ctx, program)
		if err != nil {
			return program, err
		}
		job = prepared
		return job.Spec, nil
	}
	masked := maskedReport{tools: tools, journal: r.journal, progress: r.progress.step}
	return masked.completion(with.acp(ctx, agent.External{
		Command:      program.Command,
		Args:         program.Args,
		Env:          proc.Environ(cfg.Environ, program.Inherit.All, program.Inherit.Names, program.Env),
		Dir:          filepath.Join(files.Root, s.Options.Cwd),
		Checkout:     filepath.Join(s.Workspace, s.Options.Cwd),
		Confine:      confined,
		Options:      options,
		Instructions: tools.Masker().Text(instructions),
		Tools:        tools,
		Journal:      masked,
		Allows:       files.Allows,
		Busy:         activity.SetBusy,
		Progress:     masked.event,
		Log:          r.log,
	})), nil
}

// externalInstructions are the profile's, the write scope, and what the agent remembers.
func externalInstructions(ctx context.Context, s *spec.Spec, memory *agentMemory) (string, error) {
	parts := []string{s.Instructions}
	if s.Tree != nil && s.Grant.Write.Empty() {
		parts = append(parts, "Change no files.")
	} else if !s.Grant.Write.HasTree(".") {
		parts = append(parts, "Change only these paths: "+s.Grant.Write.String())
	}
	if memory != nil {
		recalled, err := memory.briefing(ctx)
		if err != nil {
			return "", fmt.Errorf("read the agent's memory: %w", err)
		}
		parts = append(parts, recalled)
	}
	return strings.TrimSpace(strings.Join(parts, "\n\n")), nil
}
