package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wire"
)

// optionFlags are task options as flags. They are read by task.Parse, like a
// tool's arguments, so both accept and refuse the same values.
type optionFlags struct{ set *pflag.FlagSet }

func newOptionFlags() optionFlags { return optionFlags{pflag.NewFlagSet("", pflag.ContinueOnError)} }

// withLimits adds the options that every kind of run has, and that a resume may raise.
func (f optionFlags) withLimits() optionFlags {
	f.set.Int64("token-budget", 0, "spend at most `N` tokens in all")
	f.set.Float64("max-cost-usd", 0, "spend at most `N` US dollars in all")
	f.set.Int64("wall-time-secs", 0, "stop after `N` seconds")
	return f
}

// withRights adds the options that take the place of the config's "runs".
func (f optionFlags) withRights() optionFlags {
	f.set.StringSlice("allowed-tools", nil, "the `TOOLS` that it may use: names, globs or @read, with commas between (default: @read)")
	f.set.StringSlice("write-roots", nil, "the `DIRS` of the workspace that it may change, with commas between (default: none)")
	return f
}

// withAgent adds the options that only agents have.
func (f optionFlags) withAgent() optionFlags {
	f.set.String("profile", "", "the `NAME` of an entry of the config's agents")
	f.set.String("role", "", "its `ROLE`: "+strings.Join(task.Roles(), ", "))
	f.set.String("model-strength", "", "`STRENGTH`: same, or faster for the config's fastModel")
	f.set.String("thinking", "", "`LEVEL`: off, low, medium, high or max")
	f.set.String("cwd", "", "the `DIR` of the workspace that it works in")
	f.set.Bool("worktree", false, "work on a new git branch, and leave the checkout alone")
	f.set.String("base", "", "work in a worktree of the git `REVISION`")
	f.set.String("write-authority", "", "`AUTHORITY`: read_only, workspace_write or worktree_write")
	f.set.StringSlice("exact-files", nil, "single `FILES` that it may change, with commas between")
	f.set.StringSlice("coordination-contracts", nil, "the `NAMES` of locks to hold, with commas between")
	f.set.StringArray("dependencies", nil, "a `FACT` to rely on (repeatable)")
	f.set.StringArray("acceptance", nil, "a `CHECK` that the work must meet (repeatable)")
	f.set.Int64("max-depth", 0, "delegate at most `N` levels deep")
	f.set.Int64("max-steps", 0, "stop after `N` steps")
	f.set.String("response-schema", "", "answer with JSON that satisfies this `SCHEMA`, or the one in @FILE")
	f.set.String("label", "", "the `TEXT` that lists of runs show")
	return f
}

// options returns what the user set on cmd, which has these flags.
func (f optionFlags) options(cmd *cobra.Command) (task.Options, error) {
	var given []*pflag.Flag
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed { // Visit would not do, since cmd's own set has parsed them
			given = append(given, flag)
		}
	})
	// As a task option, --model overrides a profile's model. As the config's default it would not.
	members := []string{`"model":` + string(wire.Quote(cmd.Flag("model").Value.String()))}
	for _, flag := range given {
		value, err := flagJSON(cmd.Context(), flag)
		if err != nil {
			return task.Options{}, err
		}
		key := strings.ReplaceAll(flag.Name, "-", "_")
		member := fmt.Sprintf("%q:%s", key, value)
		if _, err := task.Parse(json.RawMessage("{" + member + "}")); err != nil {
			// Parse wraps the cause in the key's name, and the user typed a flag.
			return task.Options{}, usagef("--%s: %v", flag.Name, cmp.Or(errors.Unwrap(err), err))
		}
		members = append(members, member)
	}
	return task.Parse(json.RawMessage("{" + strings.Join(members, ",") + "}"))
}

func flagJSON(ctx context.Context, flag *pflag.Flag) (json.RawMessage, error) {
	list, isList := flag.Value.(pflag.SliceValue)
	switch {
	case isList:
		return json.Marshal(append([]string{}, list.GetSlice()...))
	case flag.Name == "response-schema":
		return readJSON(ctx, "--"+flag.Name, flag.Value.String())
	case flag.Value.Type() == "string", !json.Valid([]byte(flag.Value.String())): // NaN is a float, but no JSON
		return wire.Quote(flag.Value.String()), nil
	}
	return json.RawMessage(flag.Value.String()), nil // a number, true or false
}
