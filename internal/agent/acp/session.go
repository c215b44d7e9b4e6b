package acp

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	sdk "github.com/coder/acp-go-sdk"
	"go.uber.org/zap"

	"mcp-agent-proxy/internal/agent"
	"mcp-agent-proxy/internal/proc"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wire"
)

const (
	startupTimeout = 2 * time.Minute // a launcher may have to download the program first
	codeLogin      = -32000          // ACP's "authentication required"
)

var (
	errExited    = errors.New("the external agent stopped before its answer")
	errNoSession = fmt.Errorf("the external agent did not open a session within %s; check that its arguments make it speak ACP", startupTimeout)
)

// A session is our side of the conversation with one program.
type session struct {
	job    agent.External
	record *record
	run    context.Context // ends when the task is cancelled
	output *outputFilter
	conn   *sdk.Connection
	id     atomic.Pointer[sdk.SessionId] // nil until it is open
}

func newSession(ctx context.Context, x agent.External, rec *record, p *proc.Process) *session {
	ready := make(chan struct{})
	defer close(ready)
	s := &session{job: x, record: rec, run: ctx}
	s.output = &outputFilter{lines: wire.NewLineReader(p.Stdout), record: rec, log: x.Log, ready: ready}
	s.conn = sdk.NewConnection(s.handle, p.Stdin, s.output)
	s.conn.SetLogger(slog.New(slog.DiscardHandler)) // it would write whole messages to stderr
	return s
}

// runTask opens the session, and prompts until the answer is usable or the repairs are used up.
func (s *session) runTask(ctx context.Context, tools []sdk.McpServer) (end task.Completion, err error) {
	var schema *task.Schema
	if len(s.job.Options.ResponseSchema) > 0 {
		if schema, err = task.CompileSchema(s.job.Options.ResponseSchema); err != nil {
			return end, fmt.Errorf("response_schema: %w", err)
		}
	}
	if err := s.open(ctx, tools); err != nil {
		return end, err
	}
	prompt := agent.Brief(s.job.Options, s.job.Instructions)
	for repairs := 0; ; repairs++ {
		text, err := s.prompt(ctx, prompt)
		switch {
		case err != nil:
			return end, err
		case text == "" && repairs == agent.MaxRepairs:
			return end, errors.New("the external agent gave no answer; its steps show whether it was refused something that it needs")
		case text == "":
			prompt = agent.EmptyPrompt
			continue
		case schema == nil:
			return task.Completion{Status: task.Completed, Text: text}, nil
		}
		value, err := agent.ParseAnswer(text, schema)
		if err == nil {
			return task.Completion{Status: task.Completed, Text: string(value), Value: value}, nil
		}
		problem := task.Clip(err.Error(), 2000)
		if repairs == agent.MaxRepairs {
			return task.Completion{Status: task.Failed, Text: text, BadAnswer: true,
				Error: fmt.Sprintf("the answer does not match response_schema after %d repair turns: %s", repairs, problem)}, nil
		}
		prompt = agent.RepairPrompt(problem)
	}
}

func (s *session) open(ctx context.Context, tools []sdk.McpServer) error {
	ctx, cancel := context.WithTimeoutCause(ctx, startupTimeout, errNoSession)
	defer cancel()
	s.record.report("starting the external agent")
	hello, err := sdk.SendRequest[sdk.InitializeResponse](s.conn, ctx, sdk.AgentMethodInitialize, sdk.InitializeRequest{ProtocolVersion: sdk.ProtocolVersionNumber})
	if err != nil {
		return s.explain(ctx, err)
	}
	if hello.ProtocolVersion != sdk.ProtocolVersionNumber {
		return fmt.Errorf("the external agent speaks version %d of ACP, and the proxy speaks %d; use a release of it that does too",
			hello.ProtocolVersion, sdk.ProtocolVersionNumber)
	}
	opened, err := sdk.SendRequest[openedSession](s.conn, ctx, sdk.AgentMethodSessionNew, sdk.NewSessionRequest{Cwd: s.job.Dir, McpServers: tools})
	if err != nil {
		return s.explain(ctx, err)
	}
	s.id.Store(&opened.standard.SessionId)
	return s.configure(ctx, opened)
}

// prompt takes one turn, and returns its answer if that is whole.
func (s *session) prompt(ctx context.Context, text string) (string, error) {
	if err := s.run.Err(); err != nil {
		return "", err
	}
	s.record.report("the external agent is working")
	request := sdk.PromptRequest{SessionId: *s.id.Load(), Prompt: []sdk.ContentBlock{sdk.TextBlock(text)}}
	res, err := sdk.SendRequest[sdk.PromptResponse](s.conn, ctx, sdk.AgentMethodSessionPrompt, request)
	if err != nil {
		return "", s.explain(ctx, err)
	}
	answer, whole := s.record.endTurn(res)
	switch {
	case s.run.Err() != nil: // some agents call a cancelled turn ended
		return "", s.run.Err()
	case res.StopReason == sdk.StopReasonRefusal:
		return "", errors.New("the external agent refused")
	case res.StopReason != sdk.StopReasonEndTurn:
		return "", fmt.Errorf("the external agent's turn was cut off (%s)", task.OneLine(string(res.StopReason), 100))
	case !whole:
		return "", fmt.Errorf("the external agent's answer was cut off at %d MB", maxText>>20)
	}
	return answer, nil
}

func (s *session) cancel() {
	if id := s.id.Load(); id != nil {
		if err := s.conn.SendNotification(context.Background(), sdk.AgentMethodSessionCancel, sdk.CancelNotification{SessionId: *id}); err != nil {
			s.job.Log.Debug("cannot ask the external agent to stop", zap.Error(err))
		}
	}
}

// explain puts a failed request in the user's terms.
func (s *session) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// The SDK reports a closed pipe as it does the agent's own errors. One of
	// those has been noted before the SDK sees it.
	failure, ok := errors.AsType[*sdk.RequestError](err)
	switch {
	case !ok || !s.output.sawError.Load():
		s.job.Log.Debug("request to the external agent failed", zap.Error(err))
		return errExited
	case failure.Code == codeLogin:
		return fmt.Errorf("the external agent needs a login (%s); log in with the program itself, or pass its key in agents.%s.acp.env",
			task.OneLine(failure.Message, 300), s.job.Options.Profile)
	}
	return fmt.Errorf("the external agent failed: %s", task.OneLine(failure.Message+" "+string(failure.Data), 1000))
}
