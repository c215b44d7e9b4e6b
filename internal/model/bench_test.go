package model_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"mcp-agent-proxy/internal/model"
	. "mcp-agent-proxy/internal/model/modeltest"
)

// BenchmarkStep is the tenth step of an agent with 20 tools, with the server's
// share cut to reading the request and sending a reply that it has ready.
func BenchmarkStep(b *testing.B) {
	for _, api := range APIs() {
		b.Run(api, func(b *testing.B) {
			mock := Start(b, Turns(Reply{Text: "Let me look.", Thinking: strings.Repeat("Hm. ", 50), Calls: []Call{{Name: "tool0", Args: `{"path":"a"}`}}}))
			var reply []byte
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.RawQuery == "" {
					out, _ := http.NewRequest(r.Method, mock.URL+r.URL.Path, r.Body)
					out.Header = r.Header
					res, _ := http.DefaultClient.Do(out)
					reply, _ = io.ReadAll(res.Body)
				}
				io.Copy(io.Discard, r.Body)
				w.Write(reply)
			}))
			defer server.Close()
			settings := mock.Settings(api)
			settings.BaseURL = server.URL + "/v1"
			k := newTalk(b, open(api, settings))
			for i := range 20 {
				k.Tools = append(k.Tools, tool(fmt.Sprint("tool", i), `{"type":"object","properties":{"path":{"type":"string","description":"`+strings.Repeat("Word ", 80)+`"}}}`))
			}
			for range 9 {
				k.next()
				k.answer(model.Result{Text: strings.Repeat("A line of a file.\n", 200)})
			}
			settings.BaseURL += "?ready"
			m := open(api, settings)
			b.ReportAllocs()
			whole := k.Messages
			for b.Loop() {
				// The last turn is new to each request, as it is to an agent's.
				k.Messages = slices.Clone(whole)
				k.Messages[len(whole)-2].Turn = new(*whole[len(whole)-2].Turn)
				if _, err := m.Generate(b.Context(), &k.Request); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
