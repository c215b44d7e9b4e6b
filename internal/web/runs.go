package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/run/report"
	"mcp-agent-proxy/internal/task"
)

// How many entries of a run's lists the page is sent.
const (
	maxFailures = 20
	maxBranches = 20
	maxChanges  = 200
)

// A detail is one run, without its steps.
type detail struct {
	Now    int64   `json:"now"`
	Run    runLine `json:"run"`
	Parent string  `json:"parent,omitempty"`
	Root   string  `json:"root"`
	Model  string  `json:"model,omitempty"`
	// DurationMS is a lower bound if the run was interrupted.
	DurationMS int64       `json:"duration_ms"`
	MaxCost    string      `json:"max_cost,omitempty"`
	Retrying   *task.Retry `json:"retrying,omitempty"`
	Tasks      *taskList   `json:"tasks,omitempty"`

	Texts    map[string]excerpt      `json:"texts"` // by the name of the part
	Failures shortList[task.Failure] `json:"failures"`
	Branches shortList[branch]       `json:"branches"`
	Changes  shortList[task.Change]  `json:"changes"`
	Commands map[string]string       `json:"commands"` // by the verb after "runs"
}

// A shortList is the start of a list.
type shortList[T any] struct {
	First []T `json:"first,omitempty"`
	Total int `json:"total"`
}

func shorten[T any](list []T, limit int) shortList[T] {
	return shortList[T]{First: list[:min(len(list), limit)], Total: len(list)}
}

// textParts are the texts of a run, and how many lines of each end the page first shows.
var textParts = map[string]struct {
	read       func(report.Outline) string
	head, tail int
}{
	"prompt": {func(o report.Outline) string { return o.Spec.Options.Prompt }, 8, 3},
	"script": {scriptOf, 8, 3},
	"result": {resultOf, 30, 10},
	"error":  {func(o report.Outline) string { return o.Report.Error }, 8, 12},
	"log":    {logOf, 4, 16},
	"notes":  {notesOf, 12, 4},
}

func scriptOf(o report.Outline) string {
	switch script := o.Spec.Script; {
	case script == nil:
		return ""
	case script.Args == nil:
		return script.Text
	default:
		return fmt.Sprintf("%s\n\n// args: %s", strings.TrimRight(script.Text, "\n"), script.Args)
	}
}

// resultOf indents a value here, since the browser's parser would round its large numbers.
func resultOf(o report.Outline) string {
	if string(o.Report.Result) == "null" {
		return ""
	}
	return o.Report.IndentedAnswer()
}

func logOf(o report.Outline) string {
	if o.Report.WorkflowReport == nil {
		return ""
	}
	return strings.Join(o.Report.Log, "\n")
}

func notesOf(o report.Outline) string {
	return strings.Join(slices.Concat(o.Report.Notes, o.Report.CheckpointErrors), "\n")
}

func (a API) detail(ctx context.Context, r request) (detail, error) {
	outline, err := a.Engine.Reports.Outline(ctx, r.who, r.path("id"))
	if err != nil {
		return detail{}, err
	}
	rep, row := outline.Report, outline.Row
	describe, err := a.newDescriber(ctx)
	if err != nil {
		return detail{}, err
	}
	line, err := describe.line(ctx, row)
	if err != nil {
		return detail{}, err
	}
	tasks, err := timeline{store: a.Store, describe: describe, parent: row}.list(ctx, taskQueryOf(r))
	if err != nil {
		return detail{}, err
	}
	d := detail{
		Now: time.Now().UnixMilli(), Run: line, Parent: row.Lineage.Parent(), Root: row.Lineage.Root(),
		Model: outline.Spec.Model, DurationMS: rep.DurationMS, Retrying: rep.Retrying, Tasks: tasks,
		Texts: map[string]excerpt{}, Commands: a.runCommands(r.who, row.ID),
		Branches: a.branches(r.who, rep), Changes: shorten(rep.Changes, maxChanges),
	}
	if tasks != nil {
		d.Run.Until = max(d.Run.Until, tasks.Until)
	}
	if d.Run.Started != 0 && (row.Status == task.Interrupted || d.Run.State == silent) {
		d.DurationMS = max(row.Active.Milliseconds(), d.Run.Until-d.Run.Started)
	}
	if rep.MaxCost > 0 {
		d.MaxCost = rep.MaxCost.String()
	}
	if rep.WorkflowReport != nil {
		d.Failures = shorten(rep.Failures, maxFailures)
	}
	for name, part := range textParts {
		if text := part.read(*outline); text != "" {
			d.Texts[name] = excerptOf(text, part.head, part.tail)
		}
	}
	return d, nil
}

type branch struct {
	Label    string `json:"label"`
	Name     string `json:"name"`
	Diffstat string `json:"diffstat"`
	Apply    string `json:"apply,omitempty"` // a command, unless the branch is empty or part of another
}

func (a API) branches(who grant.Caller, rep *report.Report) shortList[branch] {
	list := shortList[branch]{Total: len(rep.Branches)}
	for i, b := range rep.Branches[:min(list.Total, maxBranches)] {
		shown := branch{Label: b.Label, Name: b.Name, Diffstat: b.Diffstat}
		if args := rep.ApplyArgs(i); args != nil {
			shown.Apply = cmp.Or(a.command(who, args...), b.Apply)
		}
		list.First = append(list.First, shown)
	}
	return list
}

func (a API) runCommands(who grant.Caller, id string) map[string]string {
	commands := map[string]string{}
	for _, verb := range []string{"show", "resume", "diff", "undo"} {
		commands[verb] = a.command(who, "runs", verb, id)
	}
	return commands
}

var errNoSuchPart = refusal{http.StatusNotFound, "The run has no such part."}

func (a API) runText(ctx context.Context, r request) (string, error) {
	part, ok := textParts[r.path("part")]
	if !ok {
		return "", errNoSuchPart
	}
	outline, err := a.Engine.Reports.Outline(ctx, r.who, r.path("id"))
	if err != nil {
		return "", err
	}
	return part.read(*outline), nil
}

func (a API) diff(ctx context.Context, r request) ([]task.FileDiff, error) {
	return a.Engine.Reports.Diff(ctx, r.who, r.path("id"), report.DiffOptions{Path: r.query("path")})
}

func (a API) cancel(ctx context.Context, r request) (struct{}, error) {
	return struct{}{}, a.Engine.Cancel(ctx, r.who, r.path("id"))
}
