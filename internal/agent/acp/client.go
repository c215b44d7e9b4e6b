package acp

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"
	"go.uber.org/zap"

	"mcp-agent-proxy/internal/agent"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wire"
)

// A client answers the program's requests.
type client struct {
	unoffered
	agent.External
	record *record
	run    context.Context // ends when the task is cancelled
	failed atomic.Bool     // the program has answered a request with an error
}

func (c *client) SessionUpdate(_ context.Context, n sdk.SessionNotification) error {
	c.record.update(n.Update)
	return nil
}

// An inbox is the program's output as the SDK reads it, less the updates. Those
// are handled here, at the pace of the journal: the SDK would queue them, and
// hang up on a program that got a thousand ahead.
type inbox struct {
	*client
	lines *wire.LineReader
	ready <-chan struct{} // holds the SDK back until it is set up
	rest  []byte
}

func (in *inbox) Read(p []byte) (int, error) {
	<-in.ready
	for len(in.rest) == 0 {
		line, err := in.lines.Next()
		if _, tooLarge := errors.AsType[*wire.TooLargeError](err); tooLarge {
			in.Log.Warn("passed over a message of the external agent", zap.Error(err))
			in.record.missed()
			continue
		} else if err != nil {
			return 0, err
		}
		var update struct{ Params sdk.SessionNotification }
		switch method := gjson.GetBytes(line, "method").Str; {
		case !json.Valid(line):
			in.Log.Info("stdout", zap.String("line", task.OneLine(string(line), 300)))
		case method == sdk.ClientMethodSessionUpdate:
			if json.Unmarshal(line, &update) == nil { // else it is of a kind that is newer than we are
				_ = in.SessionUpdate(in.run, update.Params)
			}
		case gjson.GetBytes(line, "id").Exists():
			if method == "" && gjson.GetBytes(line, "error").IsObject() {
				in.failed.Store(true)
			}
			in.rest = append(append(in.rest, line...), '\n')
		}
	}
	n := copy(p, in.rest)
	in.rest = in.rest[n:]
	return n, nil
}

// unoffered refuses the methods that we do not advertise. Files and commands
// come through the MCP server, where the grant is checked.
type unoffered struct{}

func (unoffered) ReadTextFile(context.Context, sdk.ReadTextFileRequest) (none sdk.ReadTextFileResponse, _ error) {
	return none, sdk.NewMethodNotFound(sdk.ClientMethodFsReadTextFile)
}

func (unoffered) WriteTextFile(context.Context, sdk.WriteTextFileRequest) (none sdk.WriteTextFileResponse, _ error) {
	return none, sdk.NewMethodNotFound(sdk.ClientMethodFsWriteTextFile)
}

func (unoffered) CreateTerminal(context.Context, sdk.CreateTerminalRequest) (none sdk.CreateTerminalResponse, _ error) {
	return none, sdk.NewMethodNotFound(sdk.ClientMethodTerminalCreate)
}

func (unoffered) KillTerminal(context.Context, sdk.KillTerminalRequest) (none sdk.KillTerminalResponse, _ error) {
	return none, sdk.NewMethodNotFound(sdk.ClientMethodTerminalKill)
}

func (unoffered) TerminalOutput(context.Context, sdk.TerminalOutputRequest) (none sdk.TerminalOutputResponse, _ error) {
	return none, sdk.NewMethodNotFound(sdk.ClientMethodTerminalOutput)
}

func (unoffered) ReleaseTerminal(context.Context, sdk.ReleaseTerminalRequest) (none sdk.ReleaseTerminalResponse, _ error) {
	return none, sdk.NewMethodNotFound(sdk.ClientMethodTerminalRelease)
}

func (unoffered) WaitForTerminalExit(context.Context, sdk.WaitForTerminalExitRequest) (none sdk.WaitForTerminalExitResponse, _ error) {
	return none, sdk.NewMethodNotFound(sdk.ClientMethodTerminalWaitForExit)
}

func (unoffered) CreateElicitation(context.Context, sdk.CreateElicitationRequest) (none sdk.CreateElicitationResponse, _ error) {
	return none, sdk.NewMethodNotFound(sdk.ClientMethodElicitationCreate)
}

func (unoffered) CompleteElicitation(context.Context, sdk.CompleteElicitationNotification) error {
	return nil
}
