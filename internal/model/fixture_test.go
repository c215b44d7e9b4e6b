package model_test

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/model/anthropic"
	"mcp-agent-proxy/internal/model/modeltest"
	"mcp-agent-proxy/internal/model/openai"
	"mcp-agent-proxy/internal/task"
)

func open(api string, s model.Settings) model.Model {
	return map[string]func(model.Settings) model.Model{
		modeltest.Anthropic: anthropic.New, modeltest.Chat: openai.NewChat, modeltest.Responses: openai.NewResponses,
	}[api](s)
}

func eachAPI(t *testing.T, test func(t *testing.T, api string)) {
	t.Parallel()
	for _, api := range modeltest.APIs() {
		t.Run(api, func(t *testing.T) {
			t.Parallel()
			test(t, api)
		})
	}
}

func tool(name, schema string) task.Tool {
	return task.Tool{Name: name, Description: "A tool.", InputSchema: json.RawMessage(schema)}
}

var lookup = tool("lookup", `{"type":"object","properties":{"q":{"type":"integer"}},"required":["q"]}`)

// A talk is a conversation as an agent holds it.
type talk struct {
	t     testing.TB
	model model.Model
	model.Request
}

func newTalk(t testing.TB, m model.Model, tools ...task.Tool) *talk {
	return &talk{t, m, model.Request{System: "Be brief.", Tools: tools, Messages: []model.Message{{Text: "Go."}}, MaxOutput: 16384, CacheKey: "run-1", Memo: new(model.Memo)}}
}

// scripted returns a talk with a server that gives these replies in order.
func scripted(t *testing.T, api string, replies ...modeltest.Reply) (*talk, *modeltest.Server) {
	server := modeltest.Start(t, modeltest.Sequence(replies...))
	return newTalk(t, open(api, server.Settings(api)), lookup), server
}

// next takes a turn, which joins the conversation by way of JSON, as after a resume.
func (k *talk) next() *model.Turn {
	k.t.Helper()
	turn, err := k.model.Generate(k.t.Context(), &k.Request)
	if err != nil {
		k.t.Fatal(err)
	}
	data, err := json.Marshal(turn)
	var resumed model.Turn
	if err := errors.Join(err, json.Unmarshal(data, &resumed)); err != nil {
		k.t.Fatal(err)
	}
	k.Messages = append(k.Messages, model.Message{Turn: &resumed})
	return turn
}

// answer gives each call of the last turn this result.
func (k *talk) answer(result model.Result) {
	var results []model.Result
	for _, call := range k.Messages[len(k.Messages)-1].Turn.Calls {
		result.CallID = call.ID
		results = append(results, result)
	}
	k.Messages = append(k.Messages, model.Message{Results: results})
}

// step takes a turn, and answers its calls.
func (k *talk) step() *model.Turn {
	k.t.Helper()
	turn := k.next()
	k.answer(model.Result{Text: "ok"})
	return turn
}

func (k *talk) say(text string) { k.Messages = append(k.Messages, model.Message{Text: text}) }

func (k *talk) fail() *model.Error {
	k.t.Helper()
	turn, err := k.model.Generate(k.t.Context(), &k.Request)
	failure, ok := errors.AsType[*model.Error](err)
	if !ok {
		k.t.Fatalf("got the turn %+v and the error %v, want a *model.Error", turn, err)
	}
	return failure
}

func last(server *modeltest.Server) *modeltest.Request {
	requests := server.Requests()
	return requests[len(requests)-1]
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// actions lists a turn's calls as "name arguments".
func actions(turn *model.Turn) (all []string) {
	for _, call := range turn.Calls {
		all = append(all, call.Name+" "+string(call.Args))
	}
	return all
}
