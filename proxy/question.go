package proxy

import (
	"context"
	"encoding/json"
	"strconv"

	"mcp-agent-proxy/internal/wire"
)

// maxQuestions bounds the unanswered questions of one session or exchange.
const maxQuestions = 1024

func errTooManyQuestions() *wire.Error {
	return wire.Errorf(wire.CodeInternal, "too many questions wait for clients already; try again later")
}

func (p *Proxy) answerDeadline(ctx context.Context, method string) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, p.askTimeout, wire.Errorf(wire.CodeInternal, "the client did not answer %s within %v", method, p.askTimeout))
}

// inputRequest is a question as a modern client takes it.
func inputRequest(method string, params json.RawMessage) json.RawMessage {
	return wire.Object(wire.With("method", wire.Quote(method)), wire.With("params", wire.Delete(params, "elicitationId")))
}

func (r *request) inputRequired(questions []wire.Member, state string) json.RawMessage {
	r.ownState = true
	return wire.Object(wire.With("resultType", wire.Quote(wire.ResultInputRequired)),
		wire.With("inputRequests", wire.Object(questions...)), wire.With("requestState", wire.Quote(state)))
}

// stateVisited marks the repeat of a call that a server refused until the user had visited some URLs.
const stateVisited = statePrefix + "visited"

// askToVisit turns a legacy server's demand for such visits, an error that the modern era forbids, into questions.
func (r *request) askToVisit(demand *wire.Error) (json.RawMessage, error) {
	if wire.IsNull(wire.Get(r.capabilities, "elicitation", "url")) {
		return nil, &wire.Error{Code: wire.CodeMissingCapability, Message: demand.Message,
			Data: wire.Set(demand.Data, "requiredCapabilities", json.RawMessage(`{"elicitation":{"url":{}}}`))}
	}
	var questions []wire.Member
	for params := range wire.Elements(wire.Get(demand.Data, "elicitations")) {
		questions = append(questions, wire.With("visit-"+strconv.Itoa(len(questions)+1), inputRequest(wire.MethodElicit, params)))
	}
	if len(questions) == 0 { // the client would repeat the call at once, for ever
		return nil, &wire.Error{Code: wire.CodeInternal, Message: demand.Message, Data: demand.Data}
	}
	return r.inputRequired(questions, stateVisited), nil
}

func checkVisited(answers json.RawMessage) error {
	for _, answer := range wire.Members(answers) {
		if wire.String(wire.Get(answer, "action")) != "accept" {
			return wire.Errorf(wire.CodeInternal, "the user did not agree to open the URL that the server needs, so the call was not repeated")
		}
	}
	return nil
}
