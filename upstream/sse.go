package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
)

// sse is the HTTP+SSE transport of 2024-11-05: one stream carries all that the
// server says, and its first event names the address that takes our messages.
type sse struct {
	remote
	endpoint string // set before named is closed
	named    chan struct{}
}

// read holds the stream, whose end is the end of the session.
func (t *sse) read() {
	resp, err := t.do(t.c.ctx, http.MethodGet, t.c.s.settings().URL, http.Header{"Accept": {eventStream}}, nil)
	if err != nil {
		if f, ok := errors.AsType[*failure](err); ok {
			err = f.cause // it ends the conn, and says nothing of any one request
		}
		t.c.lose(err)
		return
	}
	defer resp.Body.Close()
	if mediaType(resp) != eventStream {
		t.c.lose(fmt.Errorf("answered with %q, not an event stream; check mcpServers.%s.url", mediaType(resp), t.c.s.name))
		return
	}
	err = t.readEvents(resp.Body, nil, func(event wire.Event) {
		if event.Name != "endpoint" || wait.Ready(t.named) {
			return
		}
		endpoint, err := resp.Request.URL.Parse(strings.TrimSpace(string(event.Data)))
		if err != nil || !wire.SameOrigin(endpoint, resp.Request.URL) {
			t.c.lose(errors.New("named an endpoint outside its own origin, to which nothing is sent"))
			return
		}
		t.endpoint = endpoint.String()
		close(t.named)
	})
	t.c.lose(fmt.Errorf("ended its event stream: %w", err))
}

func (t *sse) start(k *call, m wire.Message) {
	t.exchange(k, func(ctx context.Context) error { return t.tell(ctx, m) })
}

func (t *sse) tell(ctx context.Context, m wire.Message) error {
	select {
	case <-t.named:
	case <-ctx.Done():
		return undelivered(context.Cause(ctx))
	}
	h := http.Header{"Accept": {"application/json, " + eventStream}}
	if revision := t.c.agreed.Load().revision; revision != "" {
		h.Set(wire.HeaderVersion, revision)
	}
	resp, err := t.do(ctx, http.MethodPost, t.endpoint, h, m.Append(nil))
	if status, ok := errors.AsType[*statusError](err); ok && status.code == http.StatusNotFound {
		err = errors.New("has forgotten the session") // not errSessionLost: no call can be answered without it
		t.c.lose(err)
		return undelivered(err)
	} else if err != nil {
		return err
	}
	return resp.Body.Close()
}

func (t *sse) close(bool) int64 {
	t.pool.CloseIdleConnections()
	return 0
}
