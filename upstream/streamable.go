package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
)

// maxResumes is how often in a row a call's broken stream is taken up again without bringing anything new.
const maxResumes = 5

// streamable is the Streamable HTTP transport, in either era.
type streamable struct {
	remote
	url       string
	sessionID atomic.Pointer[string]
}

func (t *streamable) header(accept string) http.Header {
	h := http.Header{"Accept": {accept}}
	if revision := t.c.agreed.Load().revision; revision != "" {
		h.Set(wire.HeaderVersion, revision)
	}
	if id := t.sessionID.Load(); id != nil {
		h.Set(wire.HeaderSession, *id)
	}
	return h
}

// Servers built on the TypeScript SDK's examples answer an unknown session with 400, not 404, and with this code.
const codeTransport = -32000

var aboutSession = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)session|not initialized`) })

func (t *streamable) post(ctx context.Context, m wire.Message, schema raw) (*http.Response, error) {
	h := t.header("application/json, " + eventStream)
	if m.Method == wire.MethodDiscover || m.Method != "" && t.c.agreed.Load().modern {
		h.Set(wire.HeaderVersion, wire.Latest)
		wire.SetHeaders(h, m, schema)
	}
	resp, err := t.do(ctx, http.MethodPost, t.url, h, m.Append(nil))
	status, refused := errors.AsType[*statusError](err)
	if !refused {
		return resp, err
	}
	reply, malformed := wire.Parse(status.body)
	answered := malformed == nil && reply.Error != nil && m.IsRequest() && callID(reply.ID) == callID(m.ID)
	lost := false
	switch status.code {
	case http.StatusNotFound:
		lost = !answered || reply.Error.Code != wire.CodeMethodNotFound
	case http.StatusBadRequest: // one that names the request may come from its handler, unless it has the transport's own code
		lost = (!answered || reply.Error.Code == codeTransport) && aboutSession().Match(status.body)
	}
	if lost && h[wire.HeaderSession] != nil {
		t.c.lose(errSessionLost)
		return nil, undelivered(errSessionLost)
	}
	if answered && !status.isOutage() {
		t.c.receiveResponse(reply, nil)
	}
	return nil, err
}

func (t *streamable) start(k *call, m wire.Message) {
	t.exchange(k, func(ctx context.Context) error {
		resp, err := t.post(ctx, m, k.schema)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if id := resp.Header.Get(wire.HeaderSession); id != "" && m.Method == wire.MethodInitialize {
			t.sessionID.Store(&id)
		}
		if mediaType(resp) == eventStream {
			return t.readAnswer(ctx, k, resp.Body)
		}
		body, err := wire.ReadAll(resp.Body)
		if err != nil && !t.c.receiveTooLarge(err, k) {
			return unknownOutcome(fmt.Errorf("broke off its answer: %w", err))
		}
		if len(body) > 0 {
			t.c.receive(body, k)
		}
		if t.c.find(k.id) == nil {
			return nil
		}
		text := fmt.Sprintf("answered HTTP %d with no MCP response (Content-Type %q); check mcpServers.%s.url", resp.StatusCode, mediaType(resp), t.c.s.name)
		return unknownOutcome(&statusError{code: resp.StatusCode, text: text}).forGood()
	})
}

// readAnswer reads a call's event stream. A legacy server may end it early, to be asked for the rest.
func (t *streamable) readAnswer(ctx context.Context, k *call, body io.ReadCloser) error {
	var at cursor
	err := t.readUntilSettled(k, body, &at)
	for tries := 0; err != nil && at.id != "" && !t.c.agreed.Load().modern && tries < maxResumes; tries++ {
		if !wait.Sleep(ctx, cmp.Or(at.retry, minBackoff<<tries)) {
			break
		}
		before := at.id
		if body, err = t.get(ctx, at); err == nil {
			err = t.readUntilSettled(k, body, &at)
		} else if f, ok := errors.AsType[*failure](err); ok && f.final {
			break
		}
		if at.id != before || body != nil && at.retry > 0 { // a server that asks to be polled may have nothing new for long
			tries = -1
		}
	}
	if err != nil {
		return unknownOutcome(fmt.Errorf("broke off its answer: %v", err))
	}
	return nil
}

func (t *streamable) readUntilSettled(k *call, body io.ReadCloser, at *cursor) error {
	defer body.Close()
	err := t.readEvents(&untilSettled{body: body, c: t.c, k: k}, k, at.advance)
	if t.c.find(k.id) == nil {
		return nil
	}
	return err
}

// untilSettled reads a call's stream. Once the call has its answer, the stream
// gets a moment to end, which lets the connection be used again.
type untilSettled struct {
	body io.ReadCloser
	c    *conn
	k    *call
	over time.Time
}

func (u *untilSettled) Read(p []byte) (int, error) {
	if u.over.IsZero() && u.c.find(u.k.id) == nil {
		u.over = time.Now().Add(time.Second)
	}
	if !u.over.IsZero() {
		defer time.AfterFunc(time.Until(u.over), u.k.hangUp).Stop()
	}
	return u.body.Read(p)
}

func (t *streamable) get(ctx context.Context, at cursor) (io.ReadCloser, error) {
	h := t.header(eventStream)
	if at.id != "" {
		h.Set(wire.HeaderLastEventID, at.id)
	}
	resp, err := t.do(ctx, http.MethodGet, t.url, h, nil)
	if err != nil {
		return nil, err
	}
	if mediaType(resp) != eventStream {
		_ = resp.Body.Close()
		return nil, undelivered(&statusError{code: http.StatusMethodNotAllowed, text: "has no event stream"}).forGood()
	}
	return resp.Body, nil
}

// listen keeps a legacy session's stream of notifications open, if the server has one.
func (t *streamable) listen(tried func()) {
	var at cursor
	everOpen := false
	t.c.persist(t.c.ctx, func() (again bool) {
		body, err := t.get(t.c.ctx, at)
		tried()
		if status, ok := errors.AsType[*statusError](err); ok && status.code < http.StatusInternalServerError {
			at = cursor{} // it may be what the server refuses
			passing := status.code == http.StatusConflict || status.code == http.StatusTooManyRequests
			if !passing && (!everOpen || status.code == http.StatusMethodNotAllowed) {
				return false
			}
		}
		if err == nil {
			if everOpen {
				t.c.relistAll(coalesceTime) // notices may have been missed
			}
			everOpen = true
			err = t.readEvents(body, nil, at.advance)
			_ = body.Close()
			wait.Sleep(t.c.ctx, at.retry)
		} else if everOpen {
			wait.Wake(t.c.suspect) // a probe tells whether the server or the session is gone
		}
		t.c.s.debug("the stream of notifications ended", err)
		return true
	})
}

func (t *streamable) tell(ctx context.Context, m wire.Message) error {
	resp, err := t.post(ctx, m, nil)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func (t *streamable) close(bool) int64 {
	if t.sessionID.Load() != nil && !t.c.outlastsItself() {
		ctx, cancel := context.WithTimeout(context.Background(), killGrace)
		defer cancel()
		if resp, err := t.do(ctx, http.MethodDelete, t.url, t.header("application/json, "+eventStream), nil); err == nil { // else it expires
			_ = resp.Body.Close()
		}
	}
	t.pool.CloseIdleConnections()
	return 0
}
