package proxy

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"mcp-agent-proxy/internal/wire"
)

// arbitrary writes JSON in spellings that decoding and encoding again would change.
type arbitrary struct{ *rand.Rand }

func (a arbitrary) pick(choices ...string) string { return choices[a.IntN(len(choices))] }

func (a arbitrary) repeat(separator string, item func() string) string {
	items := make([]string, a.IntN(5))
	for i := range items {
		items[i] = item()
	}
	return strings.Join(items, separator)
}

func (a arbitrary) text() string {
	return `"` + a.repeat("", func() string {
		return a.pick("a", "é", "😀", "\u2028", "<&>", `\"`, `\\`, `\/`, `\n`, `\u0000`, `\ud800`, `\uD83D\uDE00`, "{", "}", "]", ",", ":", "%s", "data: ", "12345678")
	}) + `"`
}

func (a arbitrary) object(depth int) string {
	return "{" + a.repeat(a.pick(",", " ,\t"), func() string {
		return a.pick(a.text(), `"id"`, `"name"`, `"_meta"`, `"result"`, `"resultType"`, `"progressToken"`) + a.pick(":", " : ") + a.value(depth-1)
	}) + "}"
}

func (a arbitrary) value(depth int) string {
	switch n := a.IntN(6); {
	case n == 0 && depth > 0:
		return "[" + a.repeat(",", func() string { return a.value(depth - 1) }) + "]"
	case n <= 2 && depth > 0:
		return a.object(depth)
	case n == 3:
		return a.text()
	case n == 4:
		return a.pick("", "-") + fmt.Sprint(a.Uint64()) + a.pick("", "0000", ".10", "e400", "E-07")
	}
	return a.pick("null", "true", "false", "-0", "1.0", "9007199254740993", "9223372036854775807")
}

func TestArbitraryJSONSurvivesTheRoundTrip(t *testing.T) {
	eachPairing(t, func(t *testing.T, r *rig, s *server, k kind) {
		a := arbitrary{rand.New(rand.NewPCG(2026, 728))}
		c := r.connect(k, `{}`)
		for range 100 {
			arguments, meta, extra := a.object(4), a.value(3), a.value(3)
			id := c.start("tools/call", fmt.Sprintf(`{"name":"a__play","arguments":%s,"_meta":{"example/x":%s},"extra":%s}`, arguments, meta, extra))
			call := s.nextCall()
			same(t, call.Get("params"), "arguments", arguments, "_meta.example/x", meta, "extra", extra)

			if a.IntN(4) == 0 {
				code, message, data := fmt.Sprint(a.Int32()-1<<30), a.text(), a.value(4)
				s.fail(call, fmt.Sprintf(`{"code":%s,"message":%s,"data":%s}`, code, message, data))
				failure := c.await("id", id).Get("error")
				same(t, failure, "code", code, "data", data)
				var sent, got string
				if json.Unmarshal([]byte(message), &sent); json.Unmarshal([]byte(failure.Get("message").Raw), &got) != nil || got != sent {
					t.Fatalf("the message %s became %s", message, failure.Get("message").Raw)
				}
				continue
			}
			content, structured := `[{"type":"hologram","of":`+a.value(3)+`}]`, a.object(4)
			s.reply(call, `{"content":%s,"structuredContent":%s,"_meta":{"example/x":%s},"extra":%s}`, content, structured, meta, extra)
			same(t, c.await("id", id).Get("result"), "content", content, "structuredContent", structured, "_meta.example/x", meta, "extra", extra)
		}
	})
}

func TestArbitraryDefinitionsSurvive(t *testing.T) {
	t.Parallel()
	a := arbitrary{rand.New(rand.NewPCG(2025, 1125))}
	var definitions []string
	for i := range 100 {
		schema := `{"type":"object","properties":{"p":{"default":` + a.value(3) + `}}}`
		definitions = append(definitions, fmt.Sprintf(`{"name":"t%02d","description":%s,"inputSchema":%s,"outputSchema":%[3]s,"_meta":%s,"annotations":{"x":%s},"extra":%s}`,
			i, a.text(), schema, a.object(3), a.value(2), a.value(3)))
	}
	for _, revision := range []string{legacy, modern} {
		s := newServer(t, "a", revision)
		s.tools = "[" + strings.Join(definitions, ",") + "]"
		r := newRig(t, "", s)
		for _, k := range kinds {
			listed := r.connect(k, `{}`).must("tools/list", `{}`).Get("tools").Array()
			for i, definition := range definitions {
				for key, value := range gjson.Get(definition, "@ugly").ForEach {
					if key.Str != "name" {
						same(t, listed[i], key.Str, value.Raw)
					}
				}
			}
		}
	}
}

// same checks pairs of a path and its exact bytes.
func same(t *testing.T, m gjson.Result, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := m.Get(pairs[i]).Raw; got != pairs[i+1] {
			t.Fatalf("%s: sent %.500s, got %.500s", pairs[i], pairs[i+1], got)
		}
	}
}

// The subtests run in turn, to keep the memory that they need small.
func TestMessagesUpToTheLimitPassAndLargerOnesFailOneCall(t *testing.T) {
	t.Parallel()
	s := newServer(t, "a", legacy)
	r := newRig(t, "", s)
	tooMuch := strings.Repeat("x", wire.MaxMessage)
	most := tooMuch[1024:]
	for _, k := range []kind{{legacy, false}, {modern, true}} {
		c := r.connect(k, `{}`)
		if got := c.must("tools/call", `{"name":"a__echo","arguments":{"text":"`+most+`"}}`); !strings.Contains(got.Raw, `"`+most+`"`) {
			t.Errorf("%s: the result has %d bytes", k, len(got.Raw))
		}

		id, message := c.message("tools/call", `{"name":"a__echo","arguments":{"text":"HERE"}}`)
		if k.http {
			req := c.request(t.Context(), http.MethodPost, message)
			message = strings.Replace(message, "HERE", tooMuch, 1)
			req.Body, req.ContentLength = io.NopCloser(strings.NewReader(message)), int64(len(message))
			res, err := r.http.Do(req)
			if err != nil || res.StatusCode != http.StatusRequestEntityTooLarge {
				t.Fatal(res, err)
			}
			c.read(res.Body)
		} else {
			c.send(strings.Replace(message, "HERE", tooMuch, 1))
		}
		refusal := c.next()
		expect(t, refusal, "id", id)
		mentions(t, refusal.Get("error.message"), "64 MiB")

		id = c.start("tools/call", play)
		s.send(`{"jsonrpc":"2.0","result":{"content":"%s"},"id":%s}`, tooMuch, s.nextCall().Get("id").Raw)
		mentions(t, c.await("id", id), "64 MiB")
		c.must("tools/call", echo)
	}
	if restarts := r.fleet.Status()[0].Restarts; restarts != 0 {
		t.Errorf("the server was restarted %d times", restarts)
	}
}
