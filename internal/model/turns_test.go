package model_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"mcp-agent-proxy/internal/model"
	. "mcp-agent-proxy/internal/model/modeltest"
)

func TestConversation(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		for _, quirks := range []Quirk{0, NoIndex, ObjectArgs, Unstreamed, WrongFinish} {
			k, server := scripted(t, api,
				Reply{Text: "Looking <&> 世界.", Thinking: "Two of them.\n", Quirks: quirks, Usage: &Usage{Input: 1000, Cached: 800, Output: 50},
					Calls: []Call{{Name: "lookup", Args: `{"q":9223372036854775807}`}, {Name: "lookup", Args: `{"q":2}`}}},
				Reply{Text: "Done.", Thinking: "That is all.", Quirks: quirks})
			turn := k.next()
			same(t, "turn", []string{turn.Text, turn.Thought, string(turn.Stop)}, []string{"Looking <&> 世界.", "Two of them.\n", "done"})
			same(t, "calls", actions(turn), []string{`lookup {"q":9223372036854775807}`, `lookup {"q":2}`})
			usage := model.Usage{InputTokens: 1000, OutputTokens: 50, CachedInputTokens: 800}
			if api == Anthropic {
				usage.CachedInputTokens, usage.CacheWriteTokens = 600, 200
			}
			same(t, "usage", turn.Usage, &usage)

			first, second := turn.Calls[0].ID, turn.Calls[1].ID
			k.Messages = append(k.Messages, model.Message{Text: "Hurry.",
				Results: []model.Result{{CallID: first, Text: " \n"}, {CallID: second, Text: "no such q", IsError: true}}})
			turn = k.next()
			same(t, "answer", []any{turn.Text, turn.Stop, len(turn.Calls)}, []any{"Done.", model.Done, 0})
			r := last(server)
			same(t, "request", []any{r.System, r.Prompt, r.Last, r.Turn, r.MaxOutput}, []any{"Be brief.", "Go.", "Hurry.", 2, int64(16384)})
			same(t, "results", r.Results, []Result{{ID: first, Name: "lookup", Text: "(no output)"}, {ID: second, Name: "lookup", Text: "no such q", IsError: true}})

			k.say("Once more.")
			k.next()
			r = last(server)
			same(t, "reasoning sent back", []string{r.Messages[1].Thinking, r.Messages[3].Thinking}, []string{"Two of them.\n", "That is all."})
		}
	})
}

// The other tests mean little unless the server minds what the providers do.
func TestAlteredReasoningIsRejected(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		for name, alter := range map[string]func(*model.Turn){
			"changed": func(turn *model.Turn) {
				turn.Native = []byte(strings.ReplaceAll(string(turn.Native), "secret", "other"))
			},
			"dropped": func(turn *model.Turn) { turn.Native = nil },
		} {
			server := StartWith(t, Options{Broke: func(error) {}}, Turns(Reply{Thinking: "secret", Calls: []Call{{Name: "lookup"}}}))
			k := newTalk(t, open(api, server.Settings(api)), lookup)
			k.step()
			alter(k.Messages[1].Turn)
			same(t, name, k.fail().Kind, model.Rejected)
		}
	})
}

func TestCallsGetUniqueIDs(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		for _, quirks := range []Quirk{0, NoIndex} {
			k, server := scripted(t, api,
				Reply{Quirks: quirks, Calls: []Call{{ID: "c1", Name: "lookup", Args: `{"q":1}`}, {ID: "c1", Name: "lookup", Args: `{"q":2}`}}},
				Reply{Quirks: quirks, Calls: []Call{{ID: "c1", Name: "lookup", Args: `{"q":3}`}}},
				Reply{Quirks: quirks, Calls: []Call{{NoID: true, Name: "lookup", Args: `{"q":4}`}}},
				Say("Done."))
			var calls []string
			for range 3 {
				calls = append(calls, actions(k.step())...)
			}
			same(t, "calls", calls, []string{`lookup {"q":1}`, `lookup {"q":2}`, `lookup {"q":3}`, `lookup {"q":4}`})
			k.next() // the server checks that ids are unique, and paired with their results
			same(t, "turn", last(server).Turn, 4)
		}
	})
}

func TestArguments(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		for _, test := range []struct {
			sent, want, broken string
			quirks             Quirk
		}{
			{sent: `{"q":1}`, want: `{"q":1}`, quirks: ObjectArgs},
			{sent: ``, want: `{}`},
			{sent: `null`, want: `{}`},
			{sent: `"{\"q\":1}"`, want: `{"q":1}`},
			{sent: `{"q":`, want: `{}`, broken: "not valid JSON"},
			{sent: `{"q":1}{"q":2}`, want: `{}`, broken: "not valid JSON"},
			{sent: `[1]`, want: `{}`, broken: "not a JSON object"},
		} {
			k, server := scripted(t, api, Reply{Calls: []Call{{Name: "lookup", Args: test.sent}}, Quirks: test.quirks}, Say("Done."))
			call := k.step().Calls[0]
			if string(call.Args) != test.want || !strings.Contains(call.Broken, test.broken) || test.broken == "" && call.Broken != "" {
				t.Errorf("%s became %s (%q), want %s (%q)", test.sent, call.Args, call.Broken, test.want, test.broken)
			}
			k.next()
			same(t, "history of "+test.sent, last(server).Messages[1].Calls[0].Arguments(), test.want)
		}
	})
}

func TestMadeUpToolDoesNotSpoilTheHistory(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		k, _ := scripted(t, api, Reply{Text: "\n\n", Calls: []Call{{Name: "multi_tool.use <x>"}, {Name: ""}}}, Say("Done."))
		same(t, "calls", actions(k.step()), []string{"multi_tool.use <x> {}", " {}"})
		same(t, "answer", k.next().Text, "Done.")
	})
}

func TestUnfinishedTurnsHaveNoCalls(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		calls := []Call{{Name: "lookup", Args: `{"q":1}`}, {Name: "lookup", Args: `{"q":2}`}}
		k, _ := scripted(t, api, Reply{Text: "So far", Calls: calls, CutOff: true})
		turn := k.next()
		same(t, "cut off", []any{turn.Stop, turn.Text, len(turn.Calls), turn.Usage.OutputTokens}, []any{model.CutOff, "So far", 0, k.MaxOutput})

		k, _ = scripted(t, api, Reply{Refusal: "I cannot.", Calls: calls})
		turn = k.next()
		same(t, "refused", []any{turn.Stop, turn.Detail, len(turn.Calls)}, []any{model.Refused, "I cannot.", 0})

		k, _ = scripted(t, api, Reply{Calls: []Call{{Name: "lookup", Args: `{"q`}}, Usage: &Usage{Input: 1, Output: 16384}})
		same(t, "cut off, but called complete", k.next().Stop, model.CutOff)
	})
}

func TestOnlyAKnownEndingIsAnAnswer(t *testing.T) {
	t.Parallel()
	for reason, want := range map[string]model.Stop{
		"STOP": model.Done, "eos": model.Done, "end_turn": model.Done, "stop_sequence": model.Done, "function_call": model.Done,
		"content_filter: RECITATION": model.Refused, "SAFETY": model.Refused, "sensitive": model.Refused,
		"max_tokens": model.CutOff, "repetition": model.CutOff, "newer_than_we_are": model.CutOff,
	} {
		for api, reply := range map[string]Reply{
			Chat:      deltas(reason, `{"content":"Half"}`),
			Anthropic: events(`{"type":"message","content":[{"type":"text","text":"Half"}],"stop_reason":"` + reason + `"}`),
		} {
			k, _ := scripted(t, api, reply)
			same(t, api+" "+reason, k.next().Stop, want)
		}
	}
}

func TestACutOffFarBelowTheLimitIsAFullWindow(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		for output, full := range map[int64]bool{700: true, 16380: false, 8192: false, 4000: false} {
			k, _ := scripted(t, api, Reply{Text: "So far", CutOff: true, Usage: &Usage{Input: 7492, Output: output}})
			same(t, fmt.Sprint("full after ", output), k.next().WindowFull, full)
		}
	})
}

func TestOutputLimitIsNeverRaised(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		k, server := scripted(t, api, Say(strings.Repeat("word ", 100)))
		k.MaxOutput, k.Thinking = 5, "high"
		same(t, "stop", k.next().Stop, model.CutOff)
		for _, r := range server.Requests() {
			same(t, "limit", r.MaxOutput, 5)
		}
	})
}

func TestMissingUsageIsUnknown(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		k, _ := scripted(t, api, Reply{Text: "Hi.", Quirks: NoUsage})
		same(t, "usage", k.next().Usage, nil)
	})
}

func TestPrefixIsStableAndCached(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		k, server := scripted(t, api, Reply{Thinking: "Hm.", Calls: []Call{{Name: "lookup"}}})
		k.Tools = append(k.Tools, tool("a.b", `{"properties":{"z":{},"$y":{},"x":{}},"oneOf":[{"required":["z"]},{"required":["x"]}]}`))
		for range 4 {
			k.step()
		}
		requests := server.Requests()
		for i, r := range requests[1:] {
			// The messages come last, so a request starts with all of the one before.
			if before := strings.TrimSuffix(requests[i].Body, "]}"); !strings.HasPrefix(r.Body, before) {
				t.Errorf("request %d does not start with the one before:\n%s\n%s", i+2, before, r.Body)
			}
		}
		want := map[string]map[string]string{
			Anthropic: {"cache_control.type": "ephemeral", "system.0.cache_control.type": "ephemeral"},
			Responses: {"prompt_cache_key": "run-1"},
		}
		for path, value := range want[api] {
			same(t, path, gjson.Get(last(server).Body, path).Str, value)
		}
	})
}

func TestAnotherModelTakesOver(t *testing.T) {
	eachAPI(t, func(t *testing.T, from string) {
		for _, to := range APIs() {
			server := Start(t, Turns(Reply{Text: "Looking.", Thinking: "Private.",
				Calls: []Call{{ID: "functions.a.b:0" + strings.Repeat("x", 50), Name: "a_b", Args: `{"q":1}`}}}, Say("Done.")))
			k := newTalk(t, open(from, server.Settings(from)), tool("a.b", `{}`))
			k.step()
			other := server.Settings(to)
			other.Name = "other-model"
			k.model = open(to, other)
			k.next()
			turn := last(server).Messages[1]
			same(t, "turn for "+to, []any{turn.Text, turn.Thinking, turn.Calls[0].Name, turn.Calls[0].Args}, []any{"Looking.", "", "a_b", `{"q":1}`})
		}
	})
}

// events is a reply of hand-written events.
func events(data ...string) Reply {
	return Reply{Header: http.Header{"Content-Type": {"text/event-stream"}}, Raw: ": comment\n\ndata: " + strings.Join(data, "\n\ndata: ") + "\n\n"}
}

func deltas(finish string, all ...string) Reply {
	for i, delta := range all {
		all[i] = `{"choices":[{"delta":` + delta + `}],"error":null,"usage":{"prompt_tokens":7,"completion_tokens":3,"total_tokens":30}}`
	}
	return events(append(all, `{"choices":[{"finish_reason":"`+finish+`"}]}`, `{"choices":[]}`, "[DONE]")...)
}

func TestStreamsOfRealServers(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		api    string
		reply  Reply
		text   string
		calls  []string
		native string
	}{
		"OpenRouter's reasoning details": {api: Chat, text: "Hi.", reply: deltas("stop",
			`{"reasoning":"a","reasoning_details":[{"type":"reasoning.text","text":"a","index":0}]}`,
			`{"reasoning":"b","reasoning_details":[{"type":"reasoning.text","text":"b","index":0}]}`,
			`{"reasoning_details":[{"type":"reasoning.text","signature":"S","index":0},{"type":"reasoning.encrypted","data":"E","index":1}]}`,
			`{"content":"Hi."}`),
			native: `{"role":"assistant","content":"Hi.","reasoning":"ab","reasoning_details":[` +
				`{"type":"reasoning.text","text":"ab","index":0,"signature":"S"},{"type":"reasoning.encrypted","data":"E","index":1}]}`},
		"DeepSeek's empty reasoning": {api: Chat, text: "Hi.", reply: deltas("stop", `{"reasoning_content":"","content":"Hi."}`),
			native: `{"role":"assistant","content":"Hi.","reasoning_content":""}`},
		"reasoning left in the text": {api: Chat, text: "Hi.", reply: deltas("stop", `{"content":"<think>a</th"}`, `{"content":"ink>\nHi."}`)},
		"one index for all calls": {api: Chat, calls: []string{`lookup {}`, `lookup {"q":2}`}, reply: deltas("stop",
			`{"tool_calls":[{"index":0,"id":"a","function":{"name":"lookup","arguments":""}}]}`,
			`{"tool_calls":[{"index":0,"id":"b","function":{"name":"lookup","arguments":"{\"q\":2}"}}]}`)},
		"interleaved calls that repeat their names": {api: Chat, calls: []string{`lookup {"q":{}}`, `lookup {"q":2}`}, reply: deltas("tool_calls",
			`{"tool_calls":[{"index":0,"id":"a","function":{"name":"lookup","arguments":"{\"q\":"}}]}`,
			`{"tool_calls":[{"index":1,"id":"b","function":{"name":"lookup","arguments":"{\"q\":"}}]}`,
			`{"tool_calls":[{"index":0,"id":"a","function":{"name":"lookup","arguments":"{}}"}}]}`,
			`{"tool_calls":[{"index":1,"id":"","function":{"name":"","arguments":"2}"}}]}`)},
		"redacted and empty thinking": {api: Anthropic, text: "Hi.", reply: events(
			`{"type":"content_block_start","index":0,"content_block":{"type":"redacted_thinking","data":"R"}}`,
			`{"type":"content_block_start","index":1,"content_block":{"type":"thinking","thinking":"","signature":"","new":1}}`,
			`{"type":"content_block_start","index":2,"content_block":{"type":"text","text":"Hi."}}`,
			`{"type":"content_block_delta","index":1,"delta":{"type":"signature_delta","signature":"S"}}`,
			`{"type":"message_delta","delta":{"stop_reason":"end_turn"}}`, `{"type":"message_stop"}`),
			native: `[{"type":"redacted_thinking","data":"R"},{"type":"thinking","thinking":"","signature":"S","new":1},{"type":"text","text":"Hi."}]`},
		"reasoning that cannot be replayed": {api: Responses, text: "Hi.", reply: events(`{"type":"response.completed","response":{"output":[` +
			`{"type":"reasoning","id":"rs_1","summary":[]},` +
			`{"type":"message","id":"m_1","phase":"commentary","content":[{"text":"Wait."}]},{"type":"message","id":"m_2","content":[{"text":"Hi."}]},` +
			`{"type":"reasoning","id":"rs_2","encrypted_content":"E"}]}}`),
			native: `[{"type":"message","phase":"commentary","content":[{"text":"Wait."}]},{"type":"message","content":[{"text":"Hi."}]}]`},
	} {
		k, _ := scripted(t, test.api, test.reply)
		turn := k.next()
		same(t, name, []any{turn.Text, actions(turn)}, []any{test.text, test.calls})
		if test.native != "" {
			same(t, name, string(turn.Native), test.native)
		}
		if test.api == Chat { // repeated totals are not added up, and hidden reasoning is counted
			same(t, name, turn.Usage, &model.Usage{InputTokens: 7, OutputTokens: 23})
		}
	}
}

// Whatever a server sends, Generate keeps the promises of model.Turn.
func FuzzReply(f *testing.F) {
	f.Add(deltas("stop", `{"reasoning_details":[{"type":"reasoning.text"},1],"tool_calls":[{"function":{"arguments":{}}},2]}`).Raw)
	f.Add(events(`{"type":"message","content":[{"type":"tool_use","input":1},{"type":"thinking"},3]}`).Raw)
	f.Add(events(`{"output":[{"type":"function_call","arguments":"["},{"type":"reasoning","content":[{"text":"a"}]},{"type":"message"}]}`).Raw)
	var body atomic.Pointer[string]
	server := StartWith(f, Options{Forget: true}, func(*Request) Reply {
		return Reply{Header: http.Header{"Content-Type": {"text/event-stream"}}, Raw: *body.Load() + "\n"}
	})
	var models []model.Model
	for _, api := range APIs() {
		models = append(models, open(api, server.Settings(api)))
	}
	f.Fuzz(func(t *testing.T, reply string) {
		body.Store(&reply)
		for _, m := range models {
			turn, err := m.Generate(t.Context(), &newTalk(t, m, lookup).Request)
			if _, ok := errors.AsType[*model.Error](err); ok {
				continue
			}
			if _, encodeErr := json.Marshal(turn); err != nil || encodeErr != nil {
				t.Fatal(err, encodeErr)
			}
			ids := map[string]bool{"": true}
			for _, call := range turn.Calls {
				if ids[call.ID] || !gjson.ParseBytes(call.Args).IsObject() || turn.Stop != model.Done {
					t.Fatalf("%+v", turn)
				}
				ids[call.ID] = true
			}
		}
	})
}

func TestAMemoChangesNothingThatIsSent(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		k, server := scripted(t, api, Use("lookup", `{"q":1}`))
		for i, change := range []func(){
			func() {},
			func() {},
			func() { k.MaxOutput = 2000 },
			func() { k.Messages[2].Results[0].Text = "other" },
			func() { k.Messages = k.Messages[:3] },
			func() { k.Messages = []model.Message{{Text: "A summary."}} },
			func() { k.System, k.Tools = "", nil },
		} {
			change()
			fresh := k.Request
			fresh.Memo = nil
			if _, err := k.model.Generate(t.Context(), &fresh); err != nil {
				t.Fatal(err)
			}
			k.next()
			k.answer(model.Result{Text: "<found>"})
			if sent := server.Requests()[2*i:]; sent[0].Body != sent[1].Body {
				t.Errorf("request %d is\n%s\nand with a memo\n%s", i, sent[0].Body, sent[1].Body)
			}
		}
	})
}

// answerEarly answers each request of a connection before it reads the body.
func answerEarly(conn net.Conn) {
	defer conn.Close()
	const answer = `{"choices":[{"message":{"role":"assistant","content":"hi"},"finish_reason":"stop"}]}`
	for reader := bufio.NewReader(conn); ; {
		r, err := http.ReadRequest(reader)
		if err != nil {
			return
		}
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(answer), answer)
		_, _ = io.Copy(io.Discard, r.Body)
	}
}

// The race detector finds it if the next request is written over one that is still being sent.
func TestAServerMayAnswerBeforeItHasTheRequest(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go answerEarly(conn)
		}
	}()
	k := newTalk(t, open(Chat, model.Settings{Provider: "p", Name: "m", BaseURL: "http://" + listener.Addr().String()}))
	answered := 0
	for i := range 60 {
		if i%2 == 0 {
			k.Messages = []model.Message{{Text: strings.Repeat(fmt.Sprint(i%10), 300_000)}}
		}
		if turn, err := k.model.Generate(t.Context(), &k.Request); err == nil { // net/http may take an early answer for a failure
			k.Messages = append(k.Messages, model.Message{Turn: turn}, model.Message{Text: "More."})
			answered++
		}
	}
	if answered == 0 {
		t.Error("no request was answered")
	}
}
