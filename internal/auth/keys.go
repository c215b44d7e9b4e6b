package auth

import (
	"context"
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/trust"
)

const (
	fetchTimeout = 10 * time.Second
	// maxDocument bounds a provider's metadata, and its set of keys.
	maxDocument = 1 << 20
)

// A keySet is a provider's public signing keys.
type keySet []jose.JSONWebKey

// signerOf returns the key that signed a token, or nil. The token's key id only narrows
// the search: it is optional, and a provider may give a new key the old one's.
func (s keySet) signerOf(token *jose.JSONWebSignature) crypto.PublicKey {
	id := token.Signatures[0].Header.KeyID
	for _, key := range s {
		if id != "" && key.KeyID != id {
			continue
		}
		if _, err := token.Verify(key.Key); err == nil {
			return key.Key
		}
	}
	return nil
}

// CheckProvider fetches a provider's signing keys. Its error ends in a next step.
func CheckProvider(ctx context.Context, settings *config.OIDC) error {
	_, err := fetchKeys(ctx, settings)
	return err
}

// fetchKeys reads the provider's metadata, and then the keys that it points to.
func fetchKeys(ctx context.Context, settings *config.OIDC) (keySet, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: settings.Authorities.TLSConfig()}
	defer transport.CloseIdleConnections()
	client := &http.Client{Transport: secureTransport{transport}}

	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, client), settings.Issuer)
	if err != nil {
		return nil, explainFetch(err)
	}
	var metadata struct {
		KeysURL string `json:"jwks_uri"`
	}
	if err := provider.Claims(&metadata); err != nil {
		return nil, explainFetch(err)
	}
	keys, err := readKeys(ctx, client, metadata.KeysURL)
	if err != nil {
		return nil, explainFetch(fmt.Errorf("its jwks_uri %q: %w", metadata.KeysURL, err))
	}
	return keys, nil
}

func readKeys(ctx context.Context, client *http.Client, address string) (keySet, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Cache-Control", "no-cache")
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	var document struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := json.NewDecoder(resp.Body).Decode(&document); err != nil {
		return nil, err
	}
	var keys keySet
	for _, raw := range document.Keys {
		var key jose.JSONWebKey
		// RFC 7517 has a key of an unknown kind ignored. Keycloak lists one for encryption too.
		if key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("it lists no public key for signatures")
	}
	return keys, nil
}

func explainFetch(err error) error {
	if mismatch, ok := errors.AsType[*oidc.IssuerMismatchError](err); ok {
		return fmt.Errorf("the provider calls itself %q; write exactly that in auth.oidc.issuer", mismatch.Discovered)
	}
	if trust.Advice(err, "", "") != "" {
		return fmt.Errorf("%w; check auth.oidc.issuer, and if your company signed the provider's certificate, name that authority in the config's caFile", err)
	}
	return fmt.Errorf("%w; check auth.oidc.issuer, and that this machine can reach it", err)
}

// A secureTransport takes keys only over a secure connection, also after a redirect, and bounds what it reads.
type secureTransport struct{ next http.RoundTripper }

func (t secureTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if !config.IsSecure(req.URL) {
		return nil, errors.New("the address is not https")
	}
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode >= http.StatusBadRequest { // go-oidc would put the whole error page in its error
		resp.Body.Close()
		return nil, fmt.Errorf("HTTP status %d", resp.StatusCode)
	}
	resp.Body = http.MaxBytesReader(nil, resp.Body, maxDocument)
	return resp, nil
}
