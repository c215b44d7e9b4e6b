package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/proc"
	"mcp-agent-proxy/internal/task"
)

// CommandTimeout is how long the command may run.
func CommandTimeout(c config.Command) time.Duration { return cmp.Or(c.Timeout, 10*time.Minute) }

// CommandTool returns the tool command_NAME. A command that fails or runs out
// of time gives an error result that holds its output.
func (f Folder) CommandTool(name string, c config.Command) task.Func {
	schema := &jsonschema.Schema{
		Type:                 "object",
		Properties:           map[string]*jsonschema.Schema{},
		AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
	}
	for _, key := range slices.Sorted(maps.Keys(c.Params)) {
		p := c.Params[key]
		about := p.Description
		if p.Pattern != "" { // in words, since RE2 is not the dialect of JSON Schema
			about += " Must match " + p.Pattern
		}
		if p.Default != nil {
			about += fmt.Sprintf(" Default: %q", *p.Default)
		} else {
			schema.Required = append(schema.Required, key)
		}
		schema.Properties[key] = &jsonschema.Schema{Type: "string", Description: strings.TrimSpace(about)}
	}
	description := cmp.Or(c.Description, "Run the project's "+name+" command.")
	return toolWithSchema(f, "command_"+name, description, task.Encode(schema),
		func(v *view, ctx context.Context, params map[string]string) (task.ToolResult, error) {
			return v.runCommand(ctx, name, c, params)
		})
}

func (v *view) runCommand(ctx context.Context, name string, c config.Command, params map[string]string) (task.ToolResult, error) {
	if c.Problem != "" {
		return task.ToolResult{}, errors.New(c.Problem)
	}
	args, err := v.fill(c, params)
	if err != nil {
		return task.ToolResult{}, err
	}
	dir, err := v.workDir()
	if err != nil {
		return task.ToolResult{}, err
	}
	limited, cancel := context.WithTimeout(ctx, CommandTimeout(c))
	defer cancel()
	var out clippedOutput
	env := proc.Environ(v.Environ, c.Inherit.All, c.Inherit.Names, c.Env)
	err = execute(limited, proc.Spec{Command: args[0], Args: args[1:], Dir: dir, Env: env}, "", &out, &out)
	_, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return task.TextResult(cmp.Or(out.String(), "[succeeded, with no output]")), nil
	case ctx.Err() != nil:
		return task.ToolResult{}, err
	case exited:
		return task.ErrorResult("%s", withNote(out.String(), "%v", err)), nil
	case limited.Err() != nil:
		return task.ErrorResult("%s", withNote(out.String(), "stopped after %v; commands.%s.timeout sets the limit", CommandTimeout(c), name)), nil
	}
	return task.ToolResult{}, fmt.Errorf("start commands.%s: %w", name, err)
}

// fill returns the command's argument list with its parameters in place.
func (v *view) fill(c config.Command, params map[string]string) ([]string, error) {
	args := slices.Clone(c.Run)
	for key, p := range c.Params {
		value, given := params[key]
		if !given {
			value = *p.Default // the schema requires the others
		}
		if p.Default == nil || value != *p.Default {
			if err := v.checkParam(key, p, value); err != nil {
				return nil, fmt.Errorf("parameter %s: %w", key, err)
			}
		}
		for i, arg := range c.Run {
			if arg == "{"+key+"}" {
				args[i] = value
			}
		}
	}
	return args, nil
}

func (v *view) checkParam(name string, p config.Param, value string) error {
	switch {
	case strings.HasPrefix(value, "-"):
		return fmt.Errorf("%q starts with -, and would be taken for an option", value)
	case strings.ContainsRune(value, 0):
		return errors.New("an argument cannot hold a NUL character")
	case v.namesDenied(name, value):
		return errDenied(value)
	}
	if p.Pattern != "" {
		if ok, _ := regexp.MatchString("^(?:"+p.Pattern+")$", value); !ok { // the config has checked the pattern
			return fmt.Errorf("%q does not match %s", value, p.Pattern)
		}
	}
	return nil
}

// stopGrace lets a program tidy up when it is stopped; git removes its lock files.
const stopGrace = time.Second

// execute runs a program to its end, or ctx's, and leaves none of its processes behind.
func execute(ctx context.Context, spec proc.Spec, input string, stdout, stderr io.Writer) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	p, err := proc.Start(spec)
	if err != nil {
		return err
	}
	var pipes sync.WaitGroup
	var outErr error
	pipes.Go(func() {
		_, _ = io.WriteString(p.Stdin, input) // a program that stops reading says why as it exits
		_ = p.Stdin.Close()
	})
	pipes.Go(func() {
		_, outErr = io.Copy(stdout, p.Stdout)
		_ = p.Stdout.Close()
	})
	pipes.Go(func() {
		_, _ = io.Copy(stderr, p.Stderr) // only ever shown
		_ = p.Stderr.Close()
	})
	select {
	case <-p.Done():
		err = p.Err()
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	p.Stop(stopGrace)
	pipes.Wait()
	if errors.Is(outErr, errTooLong) {
		return outErr
	}
	return err
}

// How much of a command's output is kept. Verdicts come last.
const (
	outputHead = 8 << 10
	outputTail = 16 << 10
)

// clippedOutput keeps the start and the end of what is written to it.
type clippedOutput struct {
	mu         sync.Mutex
	head, tail []byte
	total      int64
}

func (c *clippedOutput) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.total += int64(len(p))
	n := min(len(p), outputHead-len(c.head))
	c.head = append(c.head, p[:n]...)
	c.tail = append(c.tail, p[n:]...)
	c.tail = c.tail[max(0, len(c.tail)-outputTail):]
	return len(p), nil
}

func (c *clippedOutput) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if lost := c.total - int64(len(c.head)+len(c.tail)); lost > 0 {
		return withNote(string(c.head), "%d bytes left out", lost) + "\n" + string(c.tail)
	}
	return string(c.head) + string(c.tail)
}
