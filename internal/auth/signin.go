package auth

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/wire"
)

// SignIn makes the proxy an OAuth resource server for the provider in auth.oidc. It follows edits of that setting.
type SignIn struct {
	ctx        context.Context
	log        *zap.Logger
	onNewToken func(grant.Caller)

	mu       sync.Mutex
	verifier *verifier // for the latest settings that were used; nil before any
}

// NewSignIn returns a SignIn whose requests to the provider end with ctx. It calls onNewToken,
// which must not block, with the user of each good token that it has not seen, even one in no listed group.
func NewSignIn(ctx context.Context, log *zap.Logger, onNewToken func(grant.Caller)) *SignIn {
	return &SignIn{ctx: ctx, log: log, onNewToken: onNewToken}
}

// Prepare fetches the provider's keys in the background if they are not at hand, so that
// a wrong setting is logged before anyone signs in. settings may be nil.
func (s *SignIn) Prepare(settings *config.OIDC) {
	if settings == nil {
		return
	}
	if keys := s.verifierFor(settings).keys; keys.state.Load().keys == nil {
		keys.refresh()
	}
}

// Problem says why the latest fetch of the provider's keys failed, or returns "".
func (s *SignIn) Problem(settings *config.OIDC) string {
	if err := s.verifierFor(settings).keys.state.Load().err; err != nil {
		return err.Error()
	}
	return ""
}

// verifierFor starts afresh after each reload, but keeps the keys of a provider that stays.
func (s *SignIn) verifierFor(settings *config.OIDC) *verifier {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.verifier
	switch {
	case old != nil && old.settings == settings:
	case old != nil && old.settings.Issuer == settings.Issuer && old.settings.Authorities == settings.Authorities:
		s.verifier = newVerifier(settings, old.keys)
	default:
		s.verifier = newVerifier(settings, newKeyCache(s.ctx, s.fetcher(settings)))
	}
	return s.verifier
}

// fetcher returns a function that fetches the provider's keys, and logs when an outage begins and ends.
func (s *SignIn) fetcher(settings *config.OIDC) func(context.Context) (keySet, error) {
	failing := false // a keyCache makes one fetch at a time
	return func(ctx context.Context) (keySet, error) {
		keys, err := fetchKeys(ctx, settings)
		switch {
		case err != nil && !failing && ctx.Err() == nil:
			s.log.Error("cannot fetch the sign-in provider's keys", zap.String("issuer", settings.Issuer), zap.Error(err))
		case err == nil && failing:
			s.log.Info("the sign-in provider answers again", zap.String("issuer", settings.Issuer))
		}
		failing = err != nil
		return keys, err
	}
}

// admit returns the user of a request's access token. Otherwise it answers the request, and ok is false.
// The go-sdk's RequireBearerToken is not used, since it has no 503, and requires every scope that it advertises.
func (s *SignIn) admit(w http.ResponseWriter, r *http.Request, settings *config.OIDC, token string) (who grant.Caller, ok bool) {
	if token == "" {
		challenge(w, r, settings, "")
		wire.Refuse(w, http.StatusUnauthorized, `sign in at %s, and send the access token as "Authorization: Bearer TOKEN"`, settings.Issuer)
		return who, false
	}
	u, isNew, err := s.verifierFor(settings).verify(r.Context(), token)
	if errors.Is(err, errProviderDown) { // a 401 would have the client sign in again and again
		w.Header().Set("Retry-After", strconv.Itoa(int(fetchEvery.Seconds())))
		wire.Refuse(w, http.StatusServiceUnavailable, "the token cannot be checked, since the proxy cannot fetch the signing keys of %s; "+
			"try again shortly, or have its operator run mcp-agent-proxy doctor", settings.Issuer)
		return who, false
	}
	if err != nil {
		challenge(w, r, settings, "invalid_token")
		wire.Refuse(w, http.StatusUnauthorized, "the token is refused: %v", err)
		return who, false
	}
	who, ok = settings.Member(u.name, u.membership)
	if isNew {
		s.onNewToken(who)
	}
	if !ok {
		challenge(w, r, settings, "insufficient_scope")
		wire.Refuse(w, http.StatusForbidden, "you are signed in, but none of the %d groups in your token's %q claim is in the proxy's auth.oidc.groups; ask its operator for access",
			len(u.membership.Groups), settings.GroupsClaim)
	}
	return who, ok
}
