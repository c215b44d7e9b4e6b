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

	"golang.org/x/net/http/httpguts"

	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/trust"
)

const (
	// A model may think, or a local one read its prompt, for minutes and send nothing.
	defaultStallTimeout = 5 * time.Minute
	// drainTimeout is how long the end of the body may take after the last event.
	// Waiting for it lets the next request use the same connection.
	drainTimeout = 250 * time.Millisecond

	maxReply     = 128 << 20 // several times the longest turn, at one event a token
	maxErrorBody = 64 << 10
)

// clients are shared, so that agents share connections. There is one for each
// set of authorities that a config has named.
var (
	clientsMu sync.Mutex
	clients   = map[trust.Authorities]*http.Client{}
)

func clientFor(authorities trust.Authorities) *http.Client {
	clientsMu.Lock()
	defer clientsMu.Unlock()
	if clients[authorities] == nil {
		clients[authorities] = newClient(authorities)
	}
	return clients[authorities]
}

// newClient follows no redirect, which would take the key or the conversation to an address that nobody chose.
func newClient(authorities trust.Authorities) *http.Client {
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
			TLSClientConfig:     authorities.TLSConfig(),
			TLSHandshakeTimeout: 30 * time.Second,
			ForceAttemptHTTP2:   true,
			// Without pings, a connection that died in a laptop's sleep would stall every request on it.
			HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
			MaxIdleConnsPerHost: 256,
			IdleConnTimeout:     time.Minute,
		},
	}
}

// BaseURL returns the address that an SDK adds its path to. People also paste
// the endpoint itself, so it drops the first of endings that it finds.
func BaseURL(s model.Settings, endings ...string) string {
	base, _, _ := strings.Cut(s.BaseURL, "?") // the attempt puts the query back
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
	errStalled   = errors.New("stalled")
	errBroken    = errors.New("the reply broke off before the turn's end")
	errBadHeader = errors.New("the key or one of the provider's headers holds a character that HTTP forbids")
)

// An attempt is the HTTP client of one request. It bounds the size of the reply, and how long that may stall.
type attempt struct {
	settings     model.Settings
	llama        *atomic.Pointer[bool] // see Model.llama
	stallTimeout time.Duration
	timer        *time.Timer
	cancel       context.CancelCauseFunc

	sent     atomic.Bool // the request's headers, at least
	sentAll  atomic.Bool // so that no connection reads its body any more
	body     io.ReadCloser
	size     int
	finished bool
}

// newAttempt also returns the context in which to make the request.
func newAttempt(ctx context.Context, settings model.Settings, llama *atomic.Pointer[bool]) (context.Context, *attempt) {
	ctx, cancel := context.WithCancelCause(ctx)
	a := &attempt{settings: settings, llama: llama, stallTimeout: cmp.Or(settings.StallTimeout, defaultStallTimeout), cancel: cancel}
	a.timer = time.AfterFunc(a.stallTimeout, func() { cancel(errStalled) })
	trace := &httptrace.ClientTrace{
		GetConn:      func(string) { a.sentAll.Store(false) }, // net/http may try a second connection
		WroteHeaders: func() { a.sent.Store(true) },
		WroteRequest: func(wrote httptrace.WroteRequestInfo) { a.sentAll.Store(wrote.Err == nil) },
	}
	return httptrace.WithClientTrace(ctx, trace), a
}

// Do answers with a stream of events, or else with an error.
func (a *attempt) Do(req *http.Request) (*http.Response, error) {
	_, req.URL.RawQuery, _ = strings.Cut(a.settings.BaseURL, "?")
	for name, value := range a.settings.Headers {
		req.Header.Set(name, value)
	}
	if !validHeader(req.Header) {
		return nil, errBadHeader
	}
	// llama.cpp hangs up after a stream without saying that it will, and the next
	// request on that connection is lost. So a local server must first show that it is another.
	if isLlama := a.llama.Load(); isLlama != nil {
		req.Close = *isLlama
	} else {
		req.Close = req.URL.Scheme == "http"
	}
	res, err := clientFor(a.settings.Authorities).Do(req)
	if err != nil {
		return nil, err
	}
	a.llama.Store(new(res.Header.Get("Server") == "llama.cpp"))
	a.body = res.Body
	// Some servers leave out the blank line after the last event.
	res.Body = io.NopCloser(io.MultiReader(a, strings.NewReader("\n\n")))
	if res.StatusCode >= http.StatusMultipleChoices {
		body, _ := io.ReadAll(io.LimitReader(a, maxErrorBody)) // the status says enough without it
		return nil, responseError(res, validUTF8(body), a.settings.Name)
	}
	contentType := strings.ToLower(res.Header.Get("Content-Type"))
	if strings.Contains(contentType, "html") {
		return nil, &providerError{status: http.StatusNotFound, message: "the answer is a web page, not a model's reply"}
	}
	if strings.HasPrefix(contentType, "application/json") {
		// The server does not stream, or sends its error with a 200.
		body, err := io.ReadAll(a)
		if err != nil {
			return nil, err
		}
		event := bytes.NewBufferString("data: ")
		if json.Compact(event, body) == nil {
			body = append(event.Bytes(), "\n\n"...)
		}
		res.Body = io.NopCloser(bytes.NewReader(body))
	}
	return res, nil
}

// validHeader makes the check that net/http would, whose error has no type to tell it by.
func validHeader(header http.Header) bool {
	for name, values := range header {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(strings.Join(values, "")) {
			return false
		}
	}
	return true
}

func (a *attempt) Read(p []byte) (int, error) {
	n, err := a.body.Read(p)
	a.size += n
	if a.size > maxReply {
		return 0, fmt.Errorf("the reply is longer than %d MB", maxReply>>20)
	}
	if n > 0 && !a.finished {
		a.timer.Reset(a.stallTimeout)
	}
	return n, err
}

// finish notes that the last event has come.
func (a *attempt) finish() {
	a.finished = true
	a.timer.Reset(drainTimeout)
}

func (a *attempt) close() {
	a.timer.Stop()
	if a.body != nil {
		_ = a.body.Close()
	}
	a.cancel(nil)
}

// failure says why the attempt gave no whole turn. The SDK's err may be nil.
func (a *attempt) failure(ctx context.Context, err error) error {
	if refusal, ok := errors.AsType[*providerError](err); ok {
		return refusal
	}
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err // without the URL, which may hold a secret
	}
	switch {
	case err == nil || a.finished:
		err = errBroken
	case errors.Is(context.Cause(ctx), errStalled):
		err = fmt.Errorf("the provider sent nothing for %s", a.stallTimeout)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		err = errBroken
	}
	return &transportError{err: err, began: a.sent.Load()}
}
