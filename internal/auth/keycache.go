package auth

import (
	"context"
	"crypto"
	"errors"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/sync/singleflight"

	"mcp-agent-proxy/internal/wait"
)

const (
	// fetchEvery is the least time between two fetches of the keys, whatever tokens arrive.
	fetchEvery = 5 * time.Second
	// keysFreshFor is how long keys are used before they are fetched again, so that a withdrawn one stops working.
	keysFreshFor = 10 * time.Minute
	// keysUsableFor is how long they are used while the provider cannot be reached.
	keysUsableFor = time.Hour
	// staleKeyWait is how long a token whose key is no longer fresh waits to hear that the key was withdrawn.
	staleKeyWait = time.Second
)

// errProviderDown means that a token could be judged neither good nor bad.
var errProviderDown = errors.New("the provider's signing keys cannot be fetched")

// A keyCache keeps a provider's keys. go-oidc's RemoteKeySet is not used, since it fetches for every
// token that it cannot verify, never drops a key by itself, and reports an outage as a bad token.
type keyCache struct {
	ctx   context.Context // ends the fetches
	fetch func(context.Context) (keySet, error)

	state   atomic.Pointer[keyState]
	fetches singleflight.Group
}

// A keyState is the outcome of the fetches so far. It is immutable.
type keyState struct {
	keys    keySet
	fetched time.Time // when keys came
	tried   time.Time // when the latest fetch ended
	err     error     // why that failed
}

func newKeyCache(ctx context.Context, fetch func(context.Context) (keySet, error)) *keyCache {
	c := &keyCache{ctx: ctx, fetch: fetch}
	c.state.Store(new(keyState))
	return c
}

// signerOf returns the provider's key that signed a token, or nil if none did. Its error is errProviderDown.
func (c *keyCache) signerOf(ctx context.Context, token *jose.JSONWebSignature) (crypto.PublicKey, error) {
	state := c.state.Load()
	key := state.usable().signerOf(token)
	var giveUp <-chan time.Time
	switch {
	case key != nil && time.Since(state.fetched) < keysFreshFor:
		return key, nil
	case key != nil && state.err != nil:
		c.refresh()
		return key, nil
	case key != nil: // a provider that hangs must not hold up a token that can be checked
		giveUp = time.After(staleKeyWait)
	case state.err != nil && time.Since(state.tried) < fetchEvery:
		return nil, errProviderDown
	}
	// An unknown key may be newer than the last fetch, so even a recent one does not settle it.
	select {
	case <-c.refresh():
	case <-giveUp:
		return key, nil
	case <-ctx.Done():
		return nil, errProviderDown
	}
	state = c.state.Load()
	key = state.usable().signerOf(token)
	if key == nil && state.err != nil {
		return nil, errProviderDown
	}
	return key, nil
}

func (s *keyState) usable() keySet {
	if time.Since(s.fetched) > keysUsableFor {
		return nil
	}
	return s.keys
}

// refresh starts or joins the next fetch that is allowed. The channel yields when that has ended.
func (c *keyCache) refresh() <-chan singleflight.Result {
	return c.fetches.DoChan("", func() (any, error) {
		state := *c.state.Load()
		wait.Sleep(c.ctx, time.Until(state.tried.Add(fetchEvery)))
		keys, err := c.fetch(c.ctx)
		state.tried, state.err = time.Now(), err
		if err == nil {
			state.keys, state.fetched = keys, state.tried
		}
		c.state.Store(&state)
		return nil, nil
	})
}
