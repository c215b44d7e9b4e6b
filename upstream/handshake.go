package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/wire"
)

// An agreement is the result of a handshake.
type agreement struct {
	revision     string
	modern       bool
	capabilities raw
	instructions string
	isProxy      bool // it is a program like this one, and so needs to tell our clients apart
}

func (a *agreement) can(path ...string) bool {
	v := wire.Get(a.capabilities, path...)
	return !wire.IsNull(v) && string(v) != "false"
}

// An opening is a way to begin a handshake.
type opening int

const (
	eitherEra   opening = iota // server/discover, then initialize
	legacyFirst                // initialize, then server/discover
	legacyOnly
	modernOnly
)

// A redial is the error of a handshake that another opening will cure, on a new connection.
type redial struct{ opening }

func (redial) Error() string { return "needs another handshake" }

// dial returns a conn that has finished its handshake.
func (s *server) dial(ctx context.Context) (*conn, error) {
	spec := s.settings()
	kind, how := spec.Type, eitherEra
	switch {
	case wire.IsModern(spec.Protocol):
		how = modernOnly
	case spec.Protocol != "" || kind == config.SSE:
		how = legacyOnly
	case s.offer.Load().shunsDiscover:
		how = legacyFirst
	}
	var refusal error // of Streamable HTTP, when a bare URL has gone on to SSE
	for {
		c, err := s.openConn(kind)
		if err != nil {
			return nil, err
		}
		agreed, err := c.handshake(ctx, how)
		if how == legacyFirst { // it is remembered only for as long as it works
			s.update(func(o *offer) { o.shunsDiscover = err == nil && !agreed.modern })
		}
		if err == nil {
			return c, nil
		}
		again, cured := errors.AsType[redial](err)
		status, _ := errors.AsType[*statusError](err)
		err = c.abandon(err)
		switch {
		case ctx.Err() != nil || errors.Is(err, ErrNeedsLogin):
			return nil, err
		case cured:
			how = again.opening
		case kind == "" && how != modernOnly && status != nil && suggestsSSE(status.code):
			kind, how, refusal = config.SSE, legacyOnly, err
		case refusal != nil && refusal.Error() != err.Error():
			return nil, fmt.Errorf("%w; tried as an HTTP+SSE server, it %v", refusal, err)
		default:
			return nil, err
		}
	}
}

func suggestsSSE(status int) bool {
	return status < http.StatusMultipleChoices || status >= http.StatusBadRequest && status <= http.StatusNotImplemented &&
		status != http.StatusTooManyRequests && status != http.StatusInternalServerError
}

// abandon ends a conn that never became ready, and returns why.
func (c *conn) abandon(cause error) error {
	if refusal, ok := errors.AsType[*wire.Error](cause); ok {
		cause = fmt.Errorf("refused the handshake: %s", c.s.quote([]byte(refusal.Message)))
	}
	if c.s.ctx.Err() != nil {
		cause = errStopped
	}
	c.lose(cause)
	<-c.gone
	return c.err
}

func (s *server) openConn(kind string) (*conn, error) {
	c := s.newConn()
	switch kind {
	case config.Stdio:
		t, err := startStdio(c)
		if err != nil {
			c.cancel(err)
			return nil, err
		}
		c.t = t
		t.run()
	case config.SSE:
		t := &sse{remote: newRemote(c), named: make(chan struct{})}
		c.t = t
		c.spawn(t.read)
	default:
		c.t = &streamable{remote: newRemote(c), url: s.settings().URL}
	}
	s.conns.Go(c.live)
	s.change(func() { s.latest.Store(c) })
	return c, nil
}

func (c *conn) handshake(ctx context.Context, how opening) (agreed *agreement, err error) {
	switch how {
	case eitherEra:
		agreed, err = c.findEra(ctx)
	case modernOnly:
		agreed, err = discovered(c.request(ctx, wire.MethodDiscover, nil))
	default:
		agreed, err = initialized(c.request(ctx, wire.MethodInitialize, c.hello()))
		if _, refused := errors.AsType[*wire.Error](err); refused && how == legacyFirst {
			if modern, failed := discovered(c.request(ctx, wire.MethodDiscover, nil)); failed == nil {
				agreed, err = modern, nil
			}
		}
	}
	if err != nil {
		return nil, err
	}
	c.agreed.Store(agreed)
	if !agreed.modern {
		err = c.tell(ctx, wire.Message{Method: wire.NotifyInitialized})
	}
	return agreed, err
}

// hello returns the params of initialize. A session learns the client's
// capabilities only once, so it is told all; what a caller lacks is refused when asked for.
func (c *conn) hello() raw {
	revision := cmp.Or(c.s.settings().Protocol, wire.LatestLegacy)
	capabilities := `{"roots":{"listChanged":true},"sampling":{}}`
	if revision >= wire.Rev20251125 {
		capabilities = `{"roots":{"listChanged":true},"sampling":{"tools":{}},"elicitation":{"form":{},"url":{}}}`
	} else if revision >= wire.Rev20250618 {
		capabilities = `{"roots":{"listChanged":true},"sampling":{},"elicitation":{}}`
	}
	return wire.Object(wire.With("protocolVersion", wire.Quote(revision)), wire.With("capabilities", raw(capabilities)), wire.With("clientInfo", c.s.f.info))
}

func agree(revision string, modern bool, result raw) *agreement {
	isProxy := modern && wire.String(wire.Get(result, "_meta", wire.MetaServerInfo, "name")) == Name
	return &agreement{revision, modern, wire.Get(result, "capabilities"), wire.String(wire.Get(result, "instructions")), isProxy}
}

func discovered(result raw, err error) (*agreement, error) {
	if err != nil {
		return nil, err
	}
	for revision := range wire.Elements(wire.Get(result, "supportedVersions")) {
		if wire.String(revision) == wire.Latest {
			return agree(wire.Latest, true, result), nil
		}
	}
	return nil, fmt.Errorf("does not speak revision %s", wire.Latest)
}

func initialized(result raw, err error) (*agreement, error) {
	if err != nil {
		return nil, err
	}
	revision := wire.String(wire.Get(result, "protocolVersion"))
	if _, err := time.Parse(time.DateOnly, revision); err != nil {
		return nil, errors.New("answered initialize without a protocolVersion, so it may not be an MCP server")
	}
	return agree(revision, false, result), nil
}
