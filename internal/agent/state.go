package agent

import (
	"fmt"
	"slices"
	"strings"

	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/task"
)

// state is what the journal says. Only records change it.
type state struct {
	start    *startRecord
	messages []model.Message
	meter    meter

	// At most one of these is set. With neither, it is the model's move.
	open  *openTurn   // the last turn, while some of its calls have no answer
	final *turnRecord // the last turn, if it made no calls and nothing was said since

	turns      int    // in the whole run
	steps      int    // since the last follow-up or retry
	repairs    int    // likewise
	followUp   string // the last one
	summarized bool   // the model has not spoken since the last summary

	remarks []string // what the model has said since the last follow-up
	deeds   []deed
	clipped []clippedResult // oldest first
}

// An openTurn tracks a turn's calls, by position.
type openTurn struct {
	calls   []model.Call
	sent    []bool         // its intent is in the journal
	results []model.Result // CallID is empty until the call is answered
	said    []string       // by the user meanwhile; it goes out with the results
}

func (o *openTurn) awaits(i int) bool {
	return o != nil && i >= 0 && i < len(o.calls) && o.results[i].CallID == ""
}

// A deed is one call and its outcome, in a line.
type deed struct {
	line   string
	change bool
}

// key names a call of the open turn.
func (s *state) key(call int) string { return fmt.Sprintf("%d.%d", s.turns, call+1) }

// add appends a turn of the model to the conversation.
func (s *state) add(t *model.Turn) {
	s.messages = append(s.messages, model.Message{Turn: t})
	s.meter.calibrate(s.start, s.messages)
}

// say appends the user's words to the conversation.
func (s *state) say(text string) {
	s.final = nil
	if s.open != nil {
		s.open.said = append(s.open.said, text)
		return
	}
	s.messages = append(s.messages, model.Message{Text: text})
}

// answer files an outcome, and closes the open turn with its last one.
func (s *state) answer(o outcome) {
	open := s.open
	call := open.calls[o.Call]
	open.results[o.Call] = model.Result{CallID: call.ID, Text: o.Text, IsError: o.IsError, Images: o.Images}
	s.deeds = append(s.deeds, deed{task.OneLine(action(call), 200) + " → " + task.OneLine(observation(o), 200), open.sent[o.Call]})
	if o.Whole != "" {
		s.keep(s.key(o.Call), o.Whole)
	}
	if !slices.ContainsFunc(open.results, func(r model.Result) bool { return r.CallID == "" }) {
		s.messages = append(s.messages, model.Message{Results: open.results, Text: strings.Join(open.said, "\n\n")})
		s.open = nil
	}
}

// partial is the work so far: what the model has said or, failing that, done.
func (s *state) partial() string {
	if len(s.remarks) > 0 || len(s.deeds) == 0 {
		return strings.Join(s.remarks, "\n\n")
	}
	return "Calls so far:\n" + listDeeds(s.deeds, 20)
}

// listDeeds lists the last few of deeds.
func listDeeds(deeds []deed, limit int) string {
	var lines []string
	if extra := len(deeds) - limit; extra > 0 {
		lines, deeds = append(lines, fmt.Sprintf("- (%d earlier ones)", extra)), deeds[extra:]
	}
	for _, d := range deeds {
		lines = append(lines, "- "+d.line)
	}
	return strings.Join(lines, "\n")
}
