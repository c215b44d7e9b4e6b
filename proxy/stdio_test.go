package proxy

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tidwall/gjson"
)

func TestTheHandshakeAgreesOnARevision(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	for asked, want := range map[string]string{"2024-11-05": "2024-11-05", "2025-03-26": "2025-03-26", "2025-06-18": "2025-06-18", legacy: legacy, "2024-10-07": legacy} {
		expect(t, r.connect(kind{asked, false}, `{}`).hello, "protocolVersion", want, "serverInfo.name", "mcp-agent-proxy", "capabilities.tools.listChanged", "true")
	}
	expect(t, r.connect(kinds[2], `{}`).hello, "supportedVersions", `["2026-07-28","2025-11-25","2025-06-18","2025-03-26","2024-11-05"]`)
}

func TestBadLinesAreAnsweredAndTheConnectionLives(t *testing.T) {
	t.Parallel()
	c := newRig(t, "").dial(kinds[0])
	mentions(t, c.do("tools/list", `{}`).Get("error.message"), "initialize first")
	c.must("initialize", `{"protocolVersion":"2025-11-25"}`)
	for _, bad := range []struct{ line, id, code string }{
		{`hello`, "null", "-32700"},
		{`{"jsonrpc":"2.0","id":7,"method":"ping",}`, "7", "-32700"},
		{`{"id":7,"method":"ping"}`, "7", "-32600"},
		{`[` + ping + `]`, "null", "-32600"},
		{`{"jsonrpc":"2.0","id":7,"method":"tools/call"}`, "7", "-32602"},
		{`{"jsonrpc":"2.0","id":7,"method":"tools/call","params":[]}`, "7", "-32602"},
	} {
		c.send(bad.line)
		expect(t, c.next(), "id", bad.id, "error.code", bad.code)
	}
	c.send(`{"jsonrpc":"2.0","method":"notifications/unknown"}` + "\r\n\n" + `{"jsonrpc":"2.0","id":99,"result":{}}`)
	c.send(`{"jsonrpc":"2.0","id":18446744073709551617,"method":"ping"}`)
	expect(t, c.next(), "id", "18446744073709551617", "result", "{}")
}

func TestAnIDInFlightCannotBeUsedAgain(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := newRig(t, "").connect(kinds[0], `{}`)
		_, call := c.message("tools/call", `{"name":"own","arguments":{"seconds":1}}`)
		c.send(call)
		c.send(call)
		expect(t, c.next(), "error.code", "-32600")
		expect(t, c.next(), "result.content", "[]")
	})
}

func TestBatchesOfTheRevisionThatHasThem(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	for _, overHTTP := range []bool{false, true} {
		c := r.connect(kind{"2025-03-26", overHTTP}, `{}`)
		c.send(`[` + ping + `,{"jsonrpc":"2.0","method":"notifications/unknown"},{"jsonrpc":"2.0","id":2,"method":"no/such"},5]`)
		expect(t, c.next(), "#", "3", "#(id==1).result", "{}", "#(id==2).error.code", "-32601")
	}
}

func TestRequestsPipedInGetTheirReplies(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		in := `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}
			{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"own","arguments":{"seconds":1}}}`
		if err := newRig(t, "").proxy.ServeStdio(t.Context(), strings.NewReader(in), &out); err != nil {
			t.Fatal(err)
		}
		expect(t, gjson.Get(out.String(), "..1"), "id", "2", "result.content", "[]")
	})
}
