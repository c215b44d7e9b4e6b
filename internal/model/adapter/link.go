package adapter

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"mcp-agent-proxy/internal/model"
)

const (
	// A model may think, or a local one read its prompt, for minutes without a word.
	defaultStallTimeout = 5 * time.Minute
	// lingering is how long the end of the body may take after the last event.
	// Waiting for it lets the next request use the same connection.
	lingering = 250 * time.Millisecond

	maxReply     = 128 << 20 // several times the longest turn, at one event a token
	maxErrorBody = 64 << 10
)

// client is shared, so that agents share connections. It follows no redirect,
// which would take the key or the conversation to an address that nobody chose.
var client = sync.OnceValue(func() *http.Client {
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
			TLSHandshakeTimeout: 30 * time.Second,
			ForceAttemptHTTP2:   true,
			// Without pings, a connection that died in a laptop's sleep would stall every request on it.
			HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
			MaxIdleConnsPerHost: 256,
			IdleConnTimeout:     time.Minute,
		},
	}
})

// BaseURL returns the address that an SDK adds its path to. People also paste
// the endpoint itself, so it drops the first of endings that it finds.
func BaseURL(s model.Settings, endings ...string) string {
	base, _, _ := strings.Cut(s.BaseURL, "?") // the link puts the query back
	base = strings.TrimRight(base, "/")
	for _, ending := range endings {
		if trimmed, ok := strings.CutSuffix(base, ending); ok {
			return trimmed + "/"
		}
	}
	return base + "/"
}

// Host returns the name of the provider's machine.
func Host(s model.Settings) string {
	u, err := url.Parse(s.BaseURL)
	if err != nil {
		return ""
	}
	return strings.ToLower(u.Hostname())
}

var (
	errStalled = errors.New("stalled")
	errBroken  = errors.New("the reply broke off before the turn's end")
)

// A link carries one request for an SDK, and watches over the reply.
type link struct {
	*Model
	patience time.Duration
	timer    *time.Timer
	cancel   context.CancelCauseFunc

	sent     atomic.Bool
	body     io.ReadCloser
	size     int
	finished bool
}

func (m *Model) dial(ctx context.Context) (context.Context, *link) {
	l := &link{Model: m, patience: cmp.Or(m.settings.StallTimeout, defaultStallTimeout)}
	ctx, l.cancel = context.WithCancelCause(ctx)
	l.timer = time.AfterFunc(l.patience, func() { l.cancel(errStalled) })
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { l.sent.Store(true) }}), l
}

// Do answers with a stream of events, or else with an error.
func (l *link) Do(req *http.Request) (*http.Response, error) {
	_, req.URL.RawQuery, _ = strings.Cut(l.settings.BaseURL, "?")
	for name, value := range l.settings.Headers {
		req.Header.Set(name, value)
	}
	// llama.cpp hangs up after a stream without saying that it will, and the next
	// request on that connection is lost. So a local server must first show that it is another.
	llama := l.llama.Load()
	req.Close = llama == nil && req.URL.Scheme == "http" || llama != nil && *llama
	res, err := client().Do(req)
	if err != nil {
		return nil, err
	}
	l.llama.Store(new(res.Header.Get("Server") == "llama.cpp"))
	l.body, res.Body = res.Body, io.NopCloser(l)
	if res.StatusCode >= http.StatusMultipleChoices {
		body, _ := io.ReadAll(io.LimitReader(l, maxErrorBody))
		return nil, httpRefusal(res, validText(body))
	}
	kind := strings.ToLower(res.Header.Get("Content-Type"))
	if strings.Contains(kind, "html") {
		return nil, &refusal{status: http.StatusNotFound, message: "the answer is a web page, not a model's reply"}
	}
	if strings.HasPrefix(kind, "application/json") {
		// The server does not stream, or sends its error with a 200.
		body, err := io.ReadAll(l)
		if err != nil {
			return nil, err
		}
		if event := bytes.NewBufferString("data: "); json.Compact(event, body) == nil {
			body = append(event.Bytes(), "\n\n"...)
		}
		res.Body = io.NopCloser(bytes.NewReader(body))
	}
	return res, nil
}

func (l *link) Read(p []byte) (int, error) {
	n, err := l.body.Read(p)
	if l.size += n; l.size > maxReply {
		return 0, fmt.Errorf("the reply is longer than %d MB", maxReply>>20)
	}
	if n > 0 && !l.finished {
		l.timer.Reset(l.patience)
	}
	return n, err
}

// finish notes that the last event has come.
func (l *link) finish() {
	l.finished = true
	l.timer.Reset(lingering)
}

func (l *link) close() {
	l.timer.Stop()
	if l.body != nil {
		_ = l.body.Close()
	}
	l.cancel(nil)
}

// failure says why the link gave no whole turn. The SDK's err may be nil.
func (l *link) failure(ctx context.Context, err error) error {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err // without the URL, which may hold a secret
	}
	switch {
	case err == nil || l.finished:
		err = errBroken
	case errors.Is(context.Cause(ctx), errStalled):
		err = fmt.Errorf("the provider sent nothing for %s", l.patience)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		err = errBroken
	}
	return &linkError{err: err, began: l.sent.Load()}
}
