package metrics

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"mcp-agent-proxy/internal/run"
	"mcp-agent-proxy/upstream"
)

func TestLabelsAreBounded(t *testing.T) {
	calls := NewCalls()
	var servers []upstream.Status
	handler := Handler(Sources{Calls: calls, Servers: func() []upstream.Status { return servers }, Runs: func() run.Metrics { return run.Metrics{} }})

	for i := range maxTools {
		calls.Observe("a", fmt.Sprint("a__", i), time.Millisecond, false)
	}
	var callers sync.WaitGroup
	for i := range 500 {
		callers.Go(func() {
			calls.Observe("a", "a__0", time.Second, false)
			calls.Observe("b\xff", fmt.Sprint("b__", i), time.Second, true)
		})
	}
	callers.Wait()
	servers = []upstream.Status{{Name: "b\xff", State: upstream.Ready}} // added by a config edit

	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	text := w.Body.String()
	if n := strings.Count(text, prefix+"tool_calls_total{"); n != maxTools+1 || len(calls.tools) != n {
		t.Errorf("%d series are shown and %d kept, want %d", n, len(calls.tools), maxTools+1)
	}
	for _, want := range []string{
		`tool_calls_total{server="a",tool="a__0"} 501`,
		`tool_errors_total{server="a",tool="a__0"} 0`,
		`tool_errors_total{server="b�",tool="(other)"} 500`,
		`server_state{server="b�",state="ready"} 1`,
	} {
		if !strings.Contains(text, prefix+want+"\n") {
			t.Errorf("no line %s", want)
		}
	}
}

func BenchmarkObserve(b *testing.B) {
	calls := NewCalls()
	b.ReportAllocs()
	for b.Loop() {
		calls.Observe("files", "files__read_file", time.Millisecond, false)
	}
}
