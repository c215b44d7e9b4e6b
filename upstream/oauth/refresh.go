package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/entry"
	"mcp-agent-proxy/internal/proc"
	"mcp-agent-proxy/internal/wire"
)

// A refresher gets new tokens for one stored login, without the user.
type refresher struct {
	store  store
	name   string
	server config.Server
}

// isUnattended reports whether the client's own credentials are all that a login takes.
func (r *refresher) isUnattended() bool { return settings(r.server).Grant == entry.ClientCredentials }

func (r *refresher) canRefresh(l login) bool { return l.RefreshToken != "" || r.isUnattended() }

func (r *refresher) loginCommand() string { return proc.ShellLine("mcp-agent-proxy", "login", r.name) }

func (r *refresher) needsLogin() error {
	if r.isUnattended() {
		return fmt.Errorf("%w; it refuses the token that mcpServers.%s.oauth.clientId gets; check that client's rights and scopes", ErrNeedsLogin, r.name)
	}
	return fmt.Errorf("%w; run: %s", ErrNeedsLogin, r.loginCommand())
}

// refresh returns a newer login than old, or old and an error. Of all the
// callers in all processes that hold old, only the first spends the refresh token.
func (r *refresher) refresh(ctx context.Context, old login) (login, error) {
	unlock, err := r.store.lock(ctx)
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
		l, err = r.store.load()
		if err == nil && (l.AccessToken == old.AccessToken || l.AccessToken == "") {
			err = r.renew(ctx, &l)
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

// renew gets new tokens for l, and saves them.
func (r *refresher) renew(ctx context.Context, l *login) error {
	var err error
	switch {
	case r.isUnattended():
		err = r.logInAgain(ctx, l)
	case l.RefreshToken != "":
		err = r.spendRefreshToken(ctx, l)
	default:
		return r.needsLogin()
	}
	switch {
	case errors.Is(err, errRefused) && r.isUnattended():
		return fmt.Errorf("%w: %w", ErrNeedsLogin, err)
	case errors.Is(err, errRefused):
		return r.needsLogin()
	case err != nil:
		return fmt.Errorf("%w: %w", ErrRefresh, err)
	}
	return r.store.save(*l)
}

func (r *refresher) logInAgain(ctx context.Context, l *login) error {
	d, err := newDiscovery(ctx, r.name, r.server)
	if err != nil {
		return err
	}
	next, err := loginAsClient(ctx, d, *l)
	if err != nil {
		return d.advise(err)
	}
	next.FutileRefresh = l.FutileRefresh
	*l = next
	return nil
}

// spendRefreshToken needs no guard: the token endpoint passed one at the login.
func (r *refresher) spendRefreshToken(ctx context.Context, l *login) error {
	client := &http.Client{Transport: newPlainTransport(r.server), CheckRedirect: wire.StayInOrigin}
	secret := cmp.Or(l.ClientSecret, settings(r.server).ClientSecret)
	err := l.requestToken(ctx, client, secret, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {l.RefreshToken}})
	return adviseTLS(err, r.name)
}
