package workspace

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/task"
)

// ReadTools returns the file and git tools that change nothing.
func (f Folder) ReadTools() []task.Func {
	tools := []task.Func{
		tool(&f, "read_file", "Read a text file, with a number and a tab before each line, or look at an image.", readFile),
		tool(&f, "list_files", "List the files in and below a folder, one a line, without those that .gitignore names.", listFiles),
		tool(&f, "search_files", "Search the text files that list_files shows. Gives path:line:text.", searchFiles),
		tool(&f, "git_status", "Show the branch, and the changed and untracked files. Paths start at the workspace's root.", gitStatus),
		tool(&f, "git_diff", "Show changes as a patch: by default all uncommitted ones. Paths in it start at the workspace's root.", gitDiff),
		tool(&f, "git_log", "List commits, newest first.", gitLog),
	}
	for i := range tools {
		tools[i].Kind = grant.Reader
		tools[i].ReadOnly = true
	}
	return tools
}

// WriteTools returns the tools that change files in the write scope.
func (f Folder) WriteTools() []task.Func {
	tools := []task.Func{
		tool(&f, "write_file", "Create a text file, with its folders, or replace one that you have read whole. For part of a file, use edit_file.", writeFile),
		tool(&f, "edit_file", "Replace an exact piece of text in a file.", editFile),
		tool(&f, "delete_file", "Delete a file that you have read, a symlink or an empty folder.", deleteFile),
	}
	for i := range tools {
		tools[i].Kind = grant.Writer
		tools[i].QuotesNoFile = tools[i].Name == "write_file" || tools[i].Name == "delete_file"
	}
	return tools
}

// A handler carries out one call, whose arguments are an A.
type handler[A any] func(context.Context, *view, A) (task.ToolResult, error)

// inputSchemas holds one for each argument type, since every task asks for them all.
var inputSchemas sync.Map

// tool publishes a handler, under the schema of its argument type.
func tool[A any](f *Folder, name, description string, h handler[A]) task.Func {
	known, ok := inputSchemas.Load(reflect.TypeFor[A]())
	if !ok {
		schema, err := jsonschema.For[A](nil)
		if err != nil {
			panic(err) // A is one of our own structs of strings, numbers and booleans
		}
		known, _ = inputSchemas.LoadOrStore(reflect.TypeFor[A](), task.Encode(schema))
	}
	return toolWithSchema(f, name, description, known.(json.RawMessage), h)
}

func toolWithSchema[A any](f *Folder, name, description string, schema json.RawMessage, h handler[A]) task.Func {
	return task.Func{
		Tool: task.Tool{Name: name, Description: description, InputSchema: schema},
		Call: func(ctx context.Context, raw json.RawMessage) (task.ToolResult, error) {
			var args A
			if err := json.Unmarshal(raw, &args); err != nil {
				return task.ToolResult{}, fmt.Errorf("bad arguments for %s: %w", name, err)
			}
			v, err := f.open()
			if err != nil {
				return task.ToolResult{}, err
			}
			defer v.close()
			return h(ctx, v, args)
		},
	}
}
