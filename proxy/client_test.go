package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/testenv"
	"mcp-agent-proxy/internal/wait"
)

const legacy, modern = "2025-11-25", "2026-07-28"

// An inbox holds the messages that one end has received and the test has not yet taken.
type inbox struct {
	t       testing.TB
	lock    *sync.Mutex
	arrived chan struct{}
	held    []gjson.Result
}

func newInbox(t testing.TB) inbox {
	return inbox{t: t, lock: new(sync.Mutex), arrived: make(chan struct{}, 1)}
}

func (in *inbox) put(m gjson.Result) {
	in.lock.Lock()
	defer in.lock.Unlock()
	in.held = append(in.held, m)
	wait.Wake(in.arrived)
}

// take waits for the first message that fits.
func (in *inbox) take(what string, fits func(gjson.Result) bool) gjson.Result {
	in.t.Helper()
	patience := time.NewTimer(testenv.Patience + time.Minute) // beyond the longest call, on the fake clock
	defer patience.Stop()
	for {
		in.lock.Lock()
		if i := slices.IndexFunc(in.held, fits); i >= 0 {
			m := in.held[i]
			in.held = slices.Delete(in.held, i, i+1)
			in.lock.Unlock()
			return m
		}
		in.lock.Unlock()
		select {
		case <-in.arrived:
		case <-patience.C:
			in.t.Fatalf("gave up waiting for %s; got %.2000s", what, fmt.Sprint(in.rest()))
		}
	}
}

func (in *inbox) await(path, value string) gjson.Result {
	in.t.Helper()
	return in.take(path+" "+value, func(m gjson.Result) bool { return m.Get(path).String() == value })
}

func (in *inbox) next() gjson.Result {
	in.t.Helper()
	return in.take("a message", func(gjson.Result) bool { return true })
}

// rest takes all that is there.
func (in *inbox) rest() (all []gjson.Result) {
	in.lock.Lock()
	defer in.lock.Unlock()
	all, in.held = in.held, nil
	return all
}

// A kind of client.
type kind struct {
	revision string
	http     bool
}

var kinds = []kind{{legacy, false}, {legacy, true}, {modern, false}, {modern, true}}

func (k kind) String() string {
	if k.http {
		return k.revision + " over HTTP"
	}
	return k.revision + " over stdio"
}

// A testClient sends and sees exact messages. It shares no code with the product.
type testClient struct {
	inbox
	kind
	rig          *rig
	token        string
	capabilities string
	hello        gjson.Result // the handshake's result

	stdin     io.WriteCloser
	sessionID string
	lastID    int
	hangUp    map[string]context.CancelFunc // by request id
}

func (r *rig) connect(k kind, capabilities string) *testClient {
	r.t.Helper()
	return r.connectAs(userToken, k, capabilities)
}

func (r *rig) connectAs(token string, k kind, capabilities string) *testClient {
	r.t.Helper()
	c := r.dial(k)
	c.token, c.capabilities = token, capabilities
	if k.revision == modern {
		c.hello = c.must("server/discover", `{}`)
		return c
	}
	hello := fmt.Sprintf(`{"protocolVersion":%q,"capabilities":%s,"clientInfo":{"name":"c","version":"1"}}`, k.revision, capabilities)
	if k.http {
		res, body := c.exchange(http.MethodPost, `{"jsonrpc":"2.0","id":0,"method":"initialize","params":`+hello+`}`)
		c.sessionID, c.hello = res.Header.Get("Mcp-Session-Id"), body.Get("result")
	} else {
		c.hello = c.must("initialize", hello)
	}
	c.send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return c
}

// dial returns a client that has sent nothing yet.
func (r *rig) dial(k kind) *testClient {
	c := &testClient{inbox: newInbox(r.t), kind: k, rig: r, token: userToken, capabilities: `{}`, hangUp: map[string]context.CancelFunc{}}
	if !k.http {
		var stdout io.Reader
		c.stdin, stdout = r.stdio()
		go c.read(stdout)
	}
	return c
}

// read takes JSON, lines of it, or an event stream.
func (c *testClient) read(from io.Reader) {
	for lines := bufio.NewReader(from); ; {
		line, err := lines.ReadString('\n')
		if line = strings.TrimPrefix(line, "data: "); strings.HasPrefix(line, "{") || strings.HasPrefix(line, "[") {
			c.put(gjson.Parse(line))
		}
		if err != nil {
			return
		}
	}
}

// request builds an HTTP request with the headers that the client's era asks for, and then pairs of others.
func (c *testClient) request(ctx context.Context, method, body string, headers ...string) *http.Request {
	req, _ := http.NewRequestWithContext(ctx, method, "http://"+rigAddr+"/mcp", strings.NewReader(body))
	all := []string{"Content-Type", "application/json", "Accept", "application/json, text/event-stream",
		"Authorization", "Bearer " + c.token, "Mcp-Session-Id", c.sessionID, "Mcp-Protocol-Version", c.revision}
	if c.revision == modern {
		all = append(all, "Mcp-Method", gjson.Get(body, "method").Str, "Mcp-Name", gjson.Get(body, "params.name").Str+gjson.Get(body, "params.uri").Str)
	}
	for pair := range slices.Chunk(append(all, headers...), 2) {
		if req.Header.Set(pair[0], pair[1]); pair[1] == "" {
			req.Header.Del(pair[0])
		}
	}
	req.Host = req.Header.Get("Host")
	return req
}

// open starts an HTTP request, and leaves its body unread.
func (c *testClient) open(method, body string, headers ...string) *http.Response {
	c.t.Helper()
	res, err := c.rig.http.Do(c.request(c.t.Context(), method, body, headers...))
	if err != nil {
		c.t.Fatal(err)
	}
	return res
}

// exchange makes one HTTP request, and reads all of its response.
func (c *testClient) exchange(method, body string, headers ...string) (*http.Response, gjson.Result) {
	c.t.Helper()
	res := c.open(method, body, headers...)
	defer res.Body.Close()
	text, _ := io.ReadAll(res.Body)
	return res, gjson.ParseBytes(text)
}

func (c *testClient) send(message string) {
	if !c.http {
		io.WriteString(c.stdin, message+"\n")
		return
	}
	ctx, hangUp := context.WithCancel(c.t.Context())
	req := c.request(ctx, http.MethodPost, message)
	post := func() {
		defer hangUp()
		if res, err := c.rig.http.Do(req); err == nil {
			defer res.Body.Close()
			c.read(res.Body)
		}
	}
	if id := gjson.Get(message, "id"); id.Exists() && gjson.Get(message, "method").Exists() {
		c.hangUp[id.String()] = hangUp
		go post()
	} else {
		post()
	}
}

// withMember returns an object with more members.
func withMember(object, members string) string {
	if object == "{}" {
		return "{" + members + "}"
	}
	return "{" + members + "," + object[1:]
}

// message builds the next request.
func (c *testClient) message(method, params string) (id, message string) {
	if c.revision == modern {
		about := `"io.modelcontextprotocol/protocolVersion":"` + modern + `","io.modelcontextprotocol/clientCapabilities":` + c.capabilities
		if meta := gjson.Get(params, "_meta"); meta.Exists() {
			params = params[:meta.Index] + withMember(meta.Raw, about) + params[meta.Index+len(meta.Raw):]
		} else {
			params = withMember(params, `"_meta":{`+about+`}`)
		}
	}
	c.lastID++
	id = fmt.Sprint("c", c.lastID)
	return id, fmt.Sprintf(`{"jsonrpc":"2.0","method":%q,"params":%s,"id":%q}`, method, params, id)
}

func (c *testClient) start(method, params string) (id string) {
	id, message := c.message(method, params)
	c.send(message)
	return id
}

// do returns the whole response to a request.
func (c *testClient) do(method, params string) gjson.Result {
	c.t.Helper()
	return c.await("id", c.start(method, params))
}

// must returns the result of a request that must have one.
func (c *testClient) must(method, params string) gjson.Result {
	c.t.Helper()
	response := c.do(method, params)
	if !response.Get("result").Exists() {
		c.t.Fatalf("%s %.200s: %s", method, params, response)
	}
	return response.Get("result")
}

func (c *testClient) cancel(id string) {
	if c.http && c.revision == modern {
		c.hangUp[id]()
	} else {
		c.send(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"` + id + `"}}`)
	}
}

// listen makes the client hear of changed lists and of updates to uris.
func (c *testClient) listen(uris ...string) (id string) {
	c.t.Helper()
	if c.revision == modern {
		id = c.start("subscriptions/listen", fmt.Sprintf(`{"notifications":{"toolsListChanged":true,"resourceSubscriptions":%s}}`, task.Encode(append([]string{}, uris...))))
		c.await("method", "notifications/subscriptions/acknowledged")
		return id
	}
	if c.http {
		go c.read(c.open(http.MethodGet, "").Body)
	}
	for _, uri := range uris {
		c.must("resources/subscribe", `{"uri":"`+uri+`"}`)
	}
	return ""
}

// answer waits for the question that a tools/call causes, and answers it in the way of the
// client's era. It returns the question, and the id under which the call's result will come.
func (c *testClient) answer(id, params, answer string) (question gjson.Result, lastID string) {
	c.t.Helper()
	if c.revision != modern {
		question = c.take("a question", func(m gjson.Result) bool { return m.Get("method").Exists() && m.Get("id").Exists() })
		c.send(`{"jsonrpc":"2.0","id":` + question.Get("id").Raw + `,"result":` + answer + `}`)
		return question, id
	}
	response := c.await("id", id)
	expect(c.t, response, "result.resultType", "input_required")
	retry := fmt.Sprintf(`"requestState":%s,"inputResponses":{%s:%s}`, response.Get("result.requestState").Raw, response.Get("result.inputRequests.@keys.0").Raw, answer)
	return response.Get("result.inputRequests.@values.0"), c.start("tools/call", withMember(params, retry))
}

// expect checks pairs of a path and its value. Objects, arrays and numbers are compared as they were sent; "" means absent.
func expect(t testing.TB, m gjson.Result, pairs ...string) {
	t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		got := m.Get(pair[0])
		if got.Type == gjson.String {
			got.Raw = got.Str
		}
		if got.Raw != pair[1] {
			t.Fatalf("%s is %.300q, want %.300q in %.1000s", pair[0], got.Raw, pair[1], m.Raw)
		}
	}
}

func mentions(t testing.TB, m gjson.Result, words string) {
	t.Helper()
	if !strings.Contains(m.String(), words) {
		t.Fatalf("%.1000q does not mention %q", m, words)
	}
}
