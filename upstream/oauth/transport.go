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

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/proc"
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
// turns a 401 that a refresh does not cure into ErrNeedsLogin. For a server
// that does not use OAuth, it returns base.
func Transport(stateDir, name string, server config.Server, base http.RoundTripper) http.RoundTripper {
	origin, err := url.Parse(server.URL)
	if err != nil || whyNot(name, server) != nil {
		return base
	}
	return &transport{store(TokenFile(stateDir, name, server)), name, origin, settings(server).ClientSecret, base}
}

// whyNot says why a server does not use OAuth, if it does not.
func whyNot(name string, server config.Server) error {
	switch {
	case server.URL == "":
		return fmt.Errorf("server %q is a local program, and has no login; it takes its keys from mcpServers.%s.env", name, name)
	case settings(server).Disabled:
		return fmt.Errorf("mcpServers.%s.oauth is false; remove that to log in", name)
	}
	for header := range server.Headers {
		if strings.EqualFold(header, "Authorization") {
			return fmt.Errorf("mcpServers.%s.headers has an Authorization of its own; remove that to log in", name)
		}
	}
	return nil
}

type transport struct {
	store  store
	name   string
	origin *url.URL
	secret string // the config's, if the client was registered by hand
	base   http.RoundTripper
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if !wire.SameOrigin(req.URL, t.origin) {
		return t.base.RoundTrip(req)
	}
	l, err := t.store.load() // each time, so that a login or logout anywhere counts at once
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	var refreshErr error
	fresh := l.isDue() && l.RefreshToken != ""
	if fresh {
		// If this fails, the old token may yet have some life in it.
		l, refreshErr = t.refresh(req.Context(), l)
	}
	resp, err := t.send(req, req.Body, l)
	if isUnauthorized(resp) && !fresh && l.AccessToken != "" && !l.Refused {
		_ = resp.Body.Close()
		if l, err = t.refresh(req.Context(), l); err != nil {
			return nil, err
		}
		resp, err = t.resend(req, l)
	}
	if err != nil {
		return nil, err
	}

	refused := isUnauthorized(resp)
	if l.AccessToken != "" && refreshErr == nil && refused != l.Refused {
		t.note(req.Context(), l, func(l *login) { l.Refused = refused })
	}
	if refused {
		_ = resp.Body.Close()
		return nil, cmp.Or(refreshErr, t.needsLogin())
	}
	if resp.StatusCode == http.StatusForbidden && challenge(resp, "error") == "insufficient_scope" {
		t.explainScope(req.Context(), resp, l)
	}
	return resp, nil
}

func isUnauthorized(resp *http.Response) bool {
	return resp != nil && resp.StatusCode == http.StatusUnauthorized
}

func (t *transport) send(req *http.Request, body io.ReadCloser, l login) (*http.Response, error) {
	if l.AccessToken != "" {
		req = req.Clone(req.Context())
		req.Body = body
		req.Header.Set("Authorization", "Bearer "+l.AccessToken)
	}
	return t.base.RoundTrip(req)
}

func (t *transport) resend(req *http.Request, l login) (*http.Response, error) {
	if req.Body == nil || req.Body == http.NoBody {
		return t.send(req, req.Body, l)
	}
	if req.GetBody == nil {
		return nil, errors.New("the login has been refreshed, but the request cannot be sent twice; try again")
	}
	body, err := req.GetBody()
	if err != nil {
		return nil, err
	}
	return t.send(req, body, l)
}

// note changes the stored login, unless it has been replaced since it was read.
func (t *transport) note(ctx context.Context, read login, change func(*login)) {
	_ = t.store.update(ctx, func(l *login) { // a lost note is made again by the next request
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
		t.note(ctx, l, func(l *login) { l.WantedScopes = wanted })
	}
	_ = resp.Body.Close()
	text := fmt.Sprintf("the login lacks the scope %q; to grant it, run: %s", strings.Join(scopes, " "), t.command())
	resp.Body, resp.ContentLength = io.NopCloser(strings.NewReader(text)), int64(len(text))
	resp.Header = http.Header{"Content-Type": {"text/plain; charset=utf-8"}}
}

func (t *transport) needsLogin() error {
	return fmt.Errorf("%w; run: %s", ErrNeedsLogin, t.command())
}

func (t *transport) command() string { return proc.ShellLine("mcp-agent-proxy", "login", t.name) }

// refresh returns a newer login than old, or old and an error. Of all the
// callers in all processes that hold old, only the first spends the refresh token.
func (t *transport) refresh(ctx context.Context, old login) (login, error) {
	unlock, err := t.store.lock(ctx)
	if err != nil {
		return old, err
	}
	var l login
	done := make(chan error, 1)
	go func() {
		defer unlock()
		// Not cancelled with the call: the reply holds the only copy of the next refresh token.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
		defer cancel()
		var err error
		if l, err = t.store.load(); err == nil && (l.AccessToken == old.AccessToken || l.AccessToken == "") {
			err = t.exchange(ctx, &l)
		}
		done <- err
	}()
	select {
	case err = <-done:
		if err == nil {
			return l, nil
		}
		return old, err
	case <-ctx.Done():
		return old, context.Cause(ctx)
	}
}

// exchange spends l's refresh token, and saves the new tokens.
func (t *transport) exchange(ctx context.Context, l *login) error {
	if l.RefreshToken == "" {
		return t.needsLogin()
	}
	// oauth2.Config cannot add to a refresh the resource that MCP demands. This
	// one can, and lets its grant type be replaced.
	grant := clientcredentials.Config{
		ClientID: l.ClientID, ClientSecret: cmp.Or(l.ClientSecret, t.secret), TokenURL: l.TokenURL, AuthStyle: l.AuthStyle,
		EndpointParams: url.Values{"grant_type": {"refresh_token"}, "refresh_token": {l.RefreshToken}, "resource": {l.Resource}},
	}
	// Not t.base, which may add the server's own headers.
	client := &http.Client{CheckRedirect: wire.StayInOrigin}
	defer client.CloseIdleConnections()
	token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// Its text is not passed on, since some servers quote the token in it.
		status := refusal.Response.StatusCode
		if status < 500 && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout {
			return t.needsLogin()
		}
		err = fmt.Errorf("the authorization server answered HTTP %d", status)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrRefresh, err)
	}
	l.setToken(token)
	return t.store.save(*l)
}

// challenge returns a parameter of the response's Bearer challenge, or "".
func challenge(resp *http.Response, param string) string {
	challenges, _ := oauthex.ParseWWWAuthenticate(resp.Header.Values("WWW-Authenticate")) // a malformed one says nothing
	for _, c := range challenges {
		if c.Scheme == "bearer" {
			return c.Params[param]
		}
	}
	return ""
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
