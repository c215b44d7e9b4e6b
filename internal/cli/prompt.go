package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/term"

	"mcp-agent-proxy/internal/app"
	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/gateway"
	"mcp-agent-proxy/internal/question"
	"mcp-agent-proxy/internal/run"
	"mcp-agent-proxy/internal/run/desk"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/upstream"
)

// typeAheadFor is how long the lines that were typed before a question are thrown away. They must not answer it.
const typeAheadFor = 150 * time.Millisecond

var errNoTerminal = errors.New("there is no terminal to ask in")

// startSession starts the servers for a run of the terminal's. They are told that it takes elicitations.
func startSession(a *app.App) *gateway.Session {
	a.Fleet.AwaitClient()
	a.StartServers()
	return a.Gateway.Connect(terminal, upstream.Window, json.RawMessage(`{"elicitation":{"form":{},"url":{}}}`))
}

// promptForQuestions asks the user a run's questions until stop is called. Without a terminal, it says how to answer them.
func promptForQuestions(ctx context.Context, c *cli, a *app.App, id string, view *progressView) (stop func()) {
	ask := func(ctx context.Context, q desk.Open) (question.Answer, error) {
		defer view.hideFooter()()
		answer, err := prompt(ctx, c.stderr, q.Question)
		if err != nil && ctx.Err() == nil {
			c.stderr.printf("To answer: %s", answerCommands(c, q))
		}
		return answer, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var attending sync.WaitGroup
	attending.Go(func() { a.Engine.Attend(ctx, id, run.Person{Who: terminal, Ask: ask}) })
	return func() {
		cancel()
		attending.Wait()
	}
}

func answerCommands(c *cli, q desk.Open) string {
	switch {
	case q.Kind == question.Rights:
		return c.commandLine("runs", "approve", q.ID) + " (or with --always, or deny)"
	case q.TakesYesOrNo():
		return c.commandLine("runs", "approve", q.ID) + " (or deny)"
	}
	return c.commandLine("runs", "answer", q.ID, "TEXT") + " (or deny)"
}

// promptingClient returns the options of the client behind call. It takes elicitations only if askTools needs that, and a person is there.
func promptingClient(out *console, cfg *config.Config) *mcp.ClientOptions {
	options := &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}}
	if len(cfg.AskTools) == 0 || !canPrompt() {
		return options
	}
	options.ElicitationHandler = func(ctx context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		answer, err := prompt(ctx, out, question.Question{Kind: question.Server, Message: r.Params.Message, Schema: task.Encode(r.Params.RequestedSchema)})
		if err != nil {
			return nil, err
		}
		result := new(mcp.ElicitResult)
		return result, json.Unmarshal(answer.Result(), result)
	}
	return options
}

func canPrompt() bool {
	return term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stderr.Fd()))
}

// prompt shows a question, and reads lines until one answers it.
func prompt(ctx context.Context, out *console, q question.Question) (question.Answer, error) {
	if !canPrompt() {
		out.printf("Question:\n%s", describeQuestion(q))
		return question.Answer{}, errNoTerminal
	}
	discardTypeAhead(ctx)
	out.printf("Question:\n%s", describeQuestion(q))
	for {
		out.printf("%s", promptLine(q))
		select {
		case <-ctx.Done():
			out.printf("The question is no longer asked here.")
			return question.Answer{}, context.Cause(ctx)
		case line, ok := <-typedLines():
			if !ok {
				return question.Answer{}, io.EOF
			}
			reply := question.Reply{Verb: question.Say, Text: line}
			if strings.TrimSpace(line) == "" && !q.TakesYesOrNo() {
				reply.Verb = question.Deny
			}
			answer, err := q.Read(reply)
			if err == nil {
				return answer, nil
			}
			out.printf("%v", err)
		}
	}
}

func promptLine(q question.Question) string {
	switch {
	case q.Kind == question.Rights:
		return "Type once, always (in this project) or no:"
	case q.TakesYesOrNo():
		return "Type yes or no:"
	}
	return "Type your answer, or an empty line to decline:"
}

func discardTypeAhead(ctx context.Context) {
	for {
		select {
		case _, ok := <-typedLines():
			if !ok {
				return
			}
		case <-time.After(typeAheadFor):
			return
		case <-ctx.Done():
			return
		}
	}
}

// typedLines reads standard input from the first question on. A read of a terminal cannot be interrupted, so its goroutine ends with the process.
var typedLines = sync.OnceValue(func() <-chan string {
	lines := make(chan string)
	go func() {
		defer close(lines)
		for input := bufio.NewScanner(os.Stdin); input.Scan(); {
			lines <- input.Text()
		}
	}()
	return lines
})
