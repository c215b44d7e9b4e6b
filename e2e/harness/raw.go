package harness

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"mcp-agent-proxy/internal/testenv"
)

// A Raw client sends and sees the exact lines of a stdio connection. It is for one goroutine.
type Raw struct {
	*Process
	// Skipped holds the messages that Request passed over, in order.
	Skipped []gjson.Result

	lines  *bufio.Reader
	lastID int
}

// Raw starts serve over stdio, with more args. Nothing has been sent yet.
func (s *Setup) Raw(args ...string) *Raw {
	s.t.Helper()
	return NewRaw(s.Start(append([]string{"serve"}, args...)...))
}

// NewRaw speaks JSON-RPC on the standard streams of p.
func NewRaw(p *Process) *Raw { return &Raw{Process: p, lines: bufio.NewReader(p.Stdout)} }

// Send writes one line.
func (r *Raw) Send(line string) {
	r.t.Helper()
	_, err := io.WriteString(r.Stdin, line+"\n")
	must(r.t, err)
}

// Next reads one line, which must be JSON. The result's Raw field is the line itself.
func (r *Raw) Next() gjson.Result {
	r.t.Helper()
	defer time.AfterFunc(testenv.Patience, func() { r.Stdout.Close() }).Stop()
	line, err := r.lines.ReadString('\n')
	if err != nil {
		r.t.Fatalf("wait for a message: %v", err)
	}
	if !gjson.Valid(line) {
		r.t.Fatalf("standard output holds a line that is not JSON: %.200q", line)
	}
	return gjson.Parse(strings.TrimSpace(line))
}

// Request sends a request and returns the whole response. A string for params is sent as it is.
func (r *Raw) Request(method string, params any) gjson.Result {
	r.t.Helper()
	r.lastID++
	id := fmt.Sprint("raw-", r.lastID)
	r.Send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%q,"method":%q,"params":%s}`, id, method, toJSON(r.t, params)))
	for {
		message := r.Next()
		if message.Get("id").Str == id && !message.Get("method").Exists() {
			return message
		}
		r.Skipped = append(r.Skipped, message)
	}
}

// Initialize makes the handshake of a revision that has one, and returns the response.
func (r *Raw) Initialize(revision string, capabilities any) gjson.Result {
	r.t.Helper()
	if capabilities == nil {
		capabilities = M{}
	}
	response := r.Request("initialize", M{
		"protocolVersion": revision, "capabilities": toJSON(r.t, capabilities), "clientInfo": M{"name": "harness", "version": "1"},
	})
	r.Send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return response
}
