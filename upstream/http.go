package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"mcp-agent-proxy/internal/wire"
	"mcp-agent-proxy/upstream/oauth"
)

const eventStream = "text/event-stream"

// A remote is what both HTTP transports share: the client, the headers and the meaning of failures.
type remote struct {
	c      *conn
	pool   *http.Transport
	client *http.Client
}

func newRemote(c *conn) remote {
	pool := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: c.s.f.dial, ForceAttemptHTTP2: true,
		TLSHandshakeTimeout: 10 * time.Second, IdleConnTimeout: 90 * time.Second, MaxIdleConnsPerHost: 64,
		// All requests share one HTTP/2 connection, so a dead one must be noticed.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}
	login := oauth.Transport(c.s.born.StateDir, c.s.name, *c.s.settings(), pool)
	return remote{c, pool, &http.Client{Transport: login, CheckRedirect: checkRedirect}}
}

// checkRedirect follows a redirect only within the origin, and only if the request stays what it was.
func checkRedirect(next *http.Request, via []*http.Request) error {
	if next.Method != via[0].Method {
		return http.ErrUseLastResponse
	}
	return wire.StayInOrigin(next, via)
}

// A statusError is an HTTP response that carries no result.
type statusError struct {
	code int
	text string
	body []byte
}

func (e *statusError) Error() string { return e.text }

// isOutage reports whether a status says that the server is out of service, rather than anything about the request.
func (e *statusError) isOutage() bool {
	return e.code >= http.StatusBadGateway && e.code != http.StatusHTTPVersionNotSupported
}

// do makes one HTTP request, and returns a response with a 2xx status or a *failure.
func (r remote) do(ctx context.Context, method, address string, header http.Header, body []byte) (*http.Response, error) {
	var wrote atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { wrote.Store(true) }})
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, undelivered(errors.New("has a URL that is not valid")).forGood()
	}
	req.Header.Set("User-Agent", r.c.s.f.userAgent)
	for name, value := range r.c.s.settings().Headers {
		if req.Header.Set(name, value); strings.EqualFold(name, "Host") {
			req.Host = value
		}
	}
	for name, values := range header {
		req.Header[name] = values
	}
	req.Header.Set(loopHeader, r.c.s.f.id)
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}

	resp, err := r.client.Do(req)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // without the URL, which may hold a key
	}
	switch {
	case errors.Is(err, oauth.ErrNeedsLogin):
		return nil, r.needsLogin(err.Error())
	case errors.Is(err, oauth.ErrRefresh):
		return nil, undelivered(fmt.Errorf("wants a new token, and the proxy %w", err)).forGood()
	case err != nil && wrote.Load():
		return nil, unknownOutcome(fmt.Errorf("did not answer: %w", err))
	case err != nil:
		return nil, undelivered(fmt.Errorf("cannot be reached: %w", err))
	case resp.StatusCode/100 == 2:
		return resp, nil
	}
	defer resp.Body.Close()
	return nil, r.refusal(resp)
}

func (r remote) needsLogin(text string) error {
	cause := wordf(ErrNeedsLogin, "%s", text)
	r.c.lose(cause)
	return undelivered(cause).forGood()
}

func (r remote) refusal(resp *http.Response) error {
	s := r.c.s
	if resp.StatusCode == http.StatusUnauthorized {
		return r.needsLogin(fmt.Sprintf("needs credentials: it answered HTTP 401; check mcpServers.%s.headers", s.name))
	}
	status := &statusError{code: resp.StatusCode, text: strings.TrimSpace(fmt.Sprintf("answered HTTP %d %s", resp.StatusCode, http.StatusText(resp.StatusCode)))}
	status.body, _ = wire.ReadAll(resp.Body) // the status says enough without it
	if to, err := resp.Location(); err == nil && resp.StatusCode/100 == 3 {
		status.text += fmt.Sprintf(", a redirect to %s://%s%s that is not followed; if you trust that address, put it in mcpServers.%s.url", to.Scheme, to.Host, to.EscapedPath(), s.name)
	} else if text := s.quote(status.body); text != "" && mediaType(resp) != "text/html" {
		status.text += ": " + text
	}
	if resp.StatusCode >= http.StatusInternalServerError { // even a gateway's 503 may come after the work was done
		return unknownOutcome(status)
	}
	return undelivered(status).forGood()
}

func mediaType(resp *http.Response) string {
	media, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type")) // a malformed one is none
	return media
}

// A cursor is the place at which an event stream can be resumed.
type cursor struct {
	id    string
	retry time.Duration
}

// readEvents passes a stream's messages to the conn, until the stream ends. Each event is shown to seen first.
func (r remote) readEvents(body io.Reader, via *call, seen func(wire.Event)) error {
	for events := wire.NewEventReader(body); ; {
		event, err := events.Next()
		if err != nil && !r.c.receiveTooLarge(err, via) {
			return err
		}
		seen(event)
		if len(event.Data) > 0 && (event.Name == "" || event.Name == "message") {
			r.c.receive(event.Data, via)
		}
	}
}

func (c *cursor) advance(event wire.Event) {
	if event.ID != "" {
		c.id = event.ID
	}
	if event.Retry > 0 {
		c.retry = min(event.Retry, maxBackoff)
	}
}

// exchange runs the HTTP side of a call in a goroutine. If that ends with an error, so does the call.
func (r remote) exchange(k *call, run func(context.Context) error) {
	ctx, cancel := context.WithCancel(r.c.ctx)
	k.hangUp = cancel
	r.c.spawn(func() {
		defer cancel()
		k.offset.Store(0)
		// After a hang-up the call stays on the books, as the server may still be at work on it.
		if err := run(ctx); err != nil && (ctx.Err() == nil || r.c.ctx.Err() != nil) {
			if errors.Is(err, ErrUnknownOutcome) {
				r.c.noteStray(k)
			}
			r.c.settle(k.id, nil, err)
		}
	})
}
