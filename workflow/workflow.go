// Package workflow runs a user's JavaScript in a sandbox, and reaches the world
// only through a [Driver]. It knows nothing of models, servers or storage.
//
// The script runs in a child process: this binary again, with an empty
// environment. Only plain data crosses to it.
//
// Script and driver move in lockstep. The script runs until it is idle; then one
// outcome is taken from the driver and delivered, and so on. The script has no
// clock and no randomness, so what it does is a pure function of its source, its
// arguments and the driver's answers in their order. A driver that gives the
// same answers again replays it exactly.
//
// This package enforces the [Limits]. The number of tasks, the token budget and
// wall time are the driver's.
package workflow

import (
	"context"
	"encoding/json"
	"time"

	"mcp-agent-proxy/internal/task"
)

// A Driver does what a script asks for. Its methods are called from one
// goroutine. Ids count up from 1 in script order, across all kinds of request;
// a refused request uses up its id.
//
// StartTask, CallTool, Merge and Ask admit a request and return at once. A
// *[task.Refusal] from them, or from Saved, is thrown in the script. Any other
// error, from any method, ends the run.
type Driver interface {
	// StartTask gets options that passed Check, with Phase and Label filled in
	// only as far as the script gave them.
	StartTask(ctx context.Context, id int, options task.Options) error
	CallTool(ctx context.Context, id int, call Call) error
	// Merge gets nil labels for all of the run's finished worktree tasks.
	Merge(ctx context.Context, id int, labels []string) error
	// Ask puts a question to a person. schema may be nil. The outcome's Value is the answer, or null.
	Ask(ctx context.Context, id int, question string, schema json.RawMessage) error
	// Next waits for the outcome of any admitted request. Each comes exactly
	// once. It is only called while one is outstanding.
	Next(ctx context.Context) (Outcome, error)
	Budget(ctx context.Context) (Budget, error)
	// Saved returns the source of a saved workflow.
	Saved(ctx context.Context, name string) (source string, err error)
	// Progress reports phases, log lines and answers that broke their schema.
	// The starts and ends of tasks are the driver's own to report.
	Progress(task.Event)
	// CancelAll ends whatever is outstanding. It must be idempotent.
	CancelAll()
}

// A Call is a script's call of a tool.
type Call struct {
	Name string
	Args json.RawMessage // an object
	Base string          // the branch or revision to run it on; "" for the workspace
}

// An Outcome is how an admitted request ended.
type Outcome struct {
	ID    int    `json:"id"`
	RunID string `json:"run_id,omitempty"` // of a task
	// A merge has its {branch, conflicts} in Value. A tool call that could not
	// be made is Failed.
	task.Completion
	Tool *task.ToolResult `json:"tool,omitempty"`
}

// A Budget is a reading of the run's tokens.
type Budget struct {
	Total int64 `json:"total"` // 0 if there is no ceiling
	Spent int64 `json:"spent"` // includes reservations
}

// A Script is one workflow to run.
type Script struct {
	// Name is what positions in errors call the source, such as its file name.
	Name   string
	Source string
	// Args is any JSON value. A string that holds a JSON object or array is
	// parsed. It is checked against the script's meta.inputSchema.
	Args json.RawMessage `json:",omitempty"`
	// Tools are the names that the script may call.
	Tools  []string
	Limits Limits
}

// Limits bound one run of a script, with the workflows that it calls. A zero
// field takes its default.
type Limits struct {
	ScriptBytes int           // 1 MiB
	MemoryMB    int           // 256
	FanOut      int           // 4,096
	ToolCalls   int           // 10,000
	CPU         time.Duration // 30 s
}

// A Result is how a script ended.
type Result struct {
	// Value is what the script returned, as JSON; nil for undefined.
	Value json.RawMessage
	// Err is why it did not return. It wraps the driver's error or the
	// context's cause, if one of them ended the run.
	Err error
	// Status is that of Err: Failed, Cancelled or BudgetExhausted. It is empty
	// without one.
	Status task.Status
	// Failures lists each failed task and fan-out slot once, in the order that
	// the script met them.
	Failures []task.Failure
	Log      []string
	// Abandoned counts the tasks that were cancelled because the script ended.
	Abandoned int
}

// Meta is what a script says about itself in `export const meta`.
type Meta struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	InputSchema json.RawMessage `json:"inputSchema"`
}

// Description tells a model how to write a script.
const Description = `Run JavaScript that fans out sub-agents and calls tools; only its return value comes back. Use top-level await and return. No imports, files, network, timers, Date.now or Math.random.

Globals:
- args: this call's args.
- await task({prompt, label?, role?, model?, allowedTools?, responseSchema?, writeRoots?, exactFiles?, worktree?, base?, maxSteps?, tokenBudget?}): runs an agent, which sees only its prompt. Gives text, or a value matching responseSchema (JSON Schema). Throws on failure. Read-only without writeRoots or exactFiles. Roles: general, builder, scout, planner, reviewer, verifier.
- await agent(prompt, options?): the same, but null on failure, and it inherits the call's write_roots.
- await tools.NAME(arguments, {base}?): calls a granted tool, e.g. tools["my-server__search"]({q}). Gives {text, data, content}; throws on error.
  read_file({path}); list_files({glob}) has data.files; search_files({pattern}) has data.matches, each {path, line, text}.
- await parallel([() => task(...), ...]): takes functions; results in order, null if one fails.
- await pipeline(items, ...stages): each item goes through stage(previous, item, index) on its own; null if it fails.
- await merge(labels?): merges the branches of finished worktree tasks. Gives {branch, conflicts}. base: that, or a git revision.
- await workflow(name, args): runs a saved workflow.
- await ask(question, schema?): the user's answer, or null.
- phase(title), log(message): progress.
- budget.total, budget.spent(), budget.remaining(): tokens.

Example:
const found = await parallel(args.files.map(f => () => task({label: f, role: "reviewer", prompt: "List the bugs in " + f})));
return await task({prompt: "Rank these:\n" + found.filter(Boolean).join("\n")});

allowed_tools (default ["@read"]) and write_roots (default none) cap the script and all its tasks. failures lists failed tasks. If the status is running, call get_run. resume: RUN_ID reuses finished work, also with an edited script.`
