package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/wire"
)

// ErrNeedsLogin is matched by the error of a request that the server refused
// for want of credentials, and so did not carry out. The error's text says
// what the user should do.
var ErrNeedsLogin = errors.New("needs login")

// ErrRefresh is matched by the error of a request that the server refused, and so did
// not carry out, when the authorization server could not be asked for a new token.
var ErrRefresh = errors.New("could not refresh the login")

// requestTimeout bounds each request to an authorization server.
const requestTimeout = 30 * time.Second

// Transport returns base with the server's login added to its requests. It
// turns a rejection that a refresh does not cure into ErrNeedsLogin. For a server
// that does not use OAuth, it returns base.
func Transport(stateDir, name string, server config.Server, base http.RoundTripper) http.RoundTripper {
	origin, err := url.Parse(server.URL)
	if err != nil || checkUsesOAuth(name, server) != nil {
		return base
	}
	return &transport{tokens: refresher{store(TokenFile(stateDir, name, server)), name, server}, origin: origin, base: base}
}

// checkUsesOAuth returns an error for a server that has no login.
func checkUsesOAuth(name string, server config.Server) error {
	switch {
	case server.URL == "":
		return fmt.Errorf("server %q is a local program, and has no login; it takes its keys from mcpServers.%s.env", name, name)
	case settings(server).Disabled:
		return fmt.Errorf("mcpServers.%s.oauth is false; remove that to log in", name)
	case server.HasAuthorization():
		return fmt.Errorf("mcpServers.%s.headers has an Authorization of its own; remove that to log in", name)
	}
	return nil
}

type transport struct {
	tokens refresher
	origin *url.URL
	base   http.RoundTripper
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if !wire.SameOrigin(req.URL, t.origin) || req.Header.Get("Authorization") != "" { // a headersHelper may give one
		return t.base.RoundTrip(req)
	}
	ctx := req.Context()
	l, err := t.tokens.store.load() // each time, so that a login or logout anywhere counts at once
	if err != nil {
		closeBody(req)
		return nil, err
	}
	var refreshErr error
	fresh := (l.AccessToken == "" || l.isDue()) && t.tokens.canRefresh(l)
	if fresh {
		// If this fails, the old token may yet have some life in it.
		l, refreshErr = t.tokens.refresh(ctx, l)
	}
	if refreshErr != nil && l.AccessToken == "" {
		closeBody(req)
		return nil, refreshErr
	}
	resp, v, err := t.send(req, req.Body, l)
	if err != nil {
		return nil, err
	}

	switch {
	case fresh || l.AccessToken == "":
	case v == rejected && !l.Refused:
		_ = resp.Body.Close()
		l, err = t.tokens.refresh(ctx, l)
		if err == nil {
			resp, v, err = t.resend(req, l)
		}
	case (v == suspect || v == suspectMayHaveActed) && t.tokens.canRefresh(l) && l.mayRefreshFor(resp.StatusCode):
		return t.tryNewToken(req, resp, v, l)
	}
	if err != nil {
		return nil, err
	}

	refused := v == rejected
	if l.AccessToken != "" && refreshErr == nil && refused != l.Refused {
		t.amend(ctx, l, func(l *login) { l.Refused = refused })
	}
	if refused || v == suspect && errors.Is(refreshErr, ErrNeedsLogin) { // the token has expired, and cannot be replaced
		_ = resp.Body.Close()
		return nil, cmp.Or(refreshErr, t.tokens.needsLogin())
	}
	if resp.StatusCode == http.StatusForbidden && challenge(resp, "error") == "insufficient_scope" {
		t.explainScope(ctx, resp, l)
	}
	return resp, nil
}

// tryNewToken answers a failure that the token may have caused. It refreshes, and sends the request
// again if that is safe. If a new token is not seen to help, the status brings no refresh for a while.
func (t *transport) tryNewToken(req *http.Request, failed *http.Response, v verdict, old login) (*http.Response, error) {
	status := failed.StatusCode
	l, err := t.tokens.refresh(req.Context(), old)
	resp := failed
	if err == nil && v == suspect {
		_ = failed.Body.Close()
		resp, v, err = t.resend(req, l)
		if err != nil {
			return nil, err
		}
	}
	if v != accepted {
		t.amend(req.Context(), l, func(l *login) { l.FutileRefresh = futileRefresh{Status: status, At: time.Now()} })
	}
	if v == rejected {
		_ = resp.Body.Close()
		return nil, t.tokens.needsLogin()
	}
	return resp, nil
}

func (t *transport) send(req *http.Request, body io.ReadCloser, l login) (*http.Response, verdict, error) {
	if l.AccessToken != "" {
		req = req.Clone(req.Context())
		req.Body = body
		req.Header.Set("Authorization", "Bearer "+l.AccessToken)
	}
	resp, err := t.base.RoundTrip(req)
	if err != nil || l.AccessToken == "" && resp.StatusCode != http.StatusUnauthorized {
		return resp, accepted, err
	}
	return resp, judge(req, resp), nil
}

func (t *transport) resend(req *http.Request, l login) (*http.Response, verdict, error) {
	if req.Body == nil || req.Body == http.NoBody {
		return t.send(req, req.Body, l)
	}
	if req.GetBody == nil {
		return nil, accepted, errors.New("the login has been refreshed, but the request cannot be sent twice; try again")
	}
	body, err := req.GetBody()
	if err != nil {
		return nil, accepted, err
	}
	return t.send(req, body, l)
}

// amend changes the stored login, unless it has been replaced since it was read.
func (t *transport) amend(ctx context.Context, read login, change func(*login)) {
	_ = t.tokens.store.update(ctx, func(l *login) { // if this fails, the next request tries again
		if l.AccessToken == read.AccessToken {
			change(l)
		}
	})
}

// explainScope records the scopes that a 403 asks for, and makes its body say
// how to get them. The server's other tools still work, so it needs no login.
func (t *transport) explainScope(ctx context.Context, resp *http.Response, l login) {
	scopes := strings.Fields(challenge(resp, "scope"))
	if wanted := union(l.WantedScopes, scopes); len(wanted) > len(l.WantedScopes) {
		t.amend(ctx, l, func(l *login) { l.WantedScopes = wanted })
	}
	_ = resp.Body.Close()
	text := fmt.Sprintf("the login lacks the scope %q; to grant it, run: %s", strings.Join(scopes, " "), t.tokens.loginCommand())
	resp.Body, resp.ContentLength = io.NopCloser(strings.NewReader(text)), int64(len(text))
	resp.Header = http.Header{"Content-Type": {"text/plain; charset=utf-8"}}
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
