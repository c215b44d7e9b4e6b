package oauth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/entry"
	"mcp-agent-proxy/internal/trust"
	"mcp-agent-proxy/internal/wire"
)

// maxMetadata bounds a metadata document.
const maxMetadata = 1 << 20

// A discovery finds out how to log in to one server. The SDK's own has no way
// to trust an issuer, to take an endpoint by hand, or to reach a tailnet.
type discovery struct {
	name    string
	server  config.Server
	set     config.OAuth
	address *url.URL
	guard   *guard
}

// A provider is what discovery found, with the config's settings laid over it.
type provider struct {
	oauthex.AuthServerMeta
	named    string   // the authorization server that the MCP server names
	resource string   // the MCP server's name there
	scopes   []string // those to ask for
	// guessed says that there was no metadata, so that the endpoints are the defaults of revision 2025-03-26.
	guessed bool
	status  int // of the server's answer to a request without a token
}

func newDiscovery(ctx context.Context, name string, server config.Server) (*discovery, error) {
	address, err := url.Parse(server.URL)
	if err != nil || !config.IsSecure(address) {
		return nil, fmt.Errorf("mcpServers.%s.url is not https, so a token would travel in the clear", name)
	}
	return &discovery{name: name, server: server, set: settings(server), address: address, guard: newGuard(ctx, server, address)}, nil
}

// setting returns the path of one of the login's settings, for advice.
func (d *discovery) setting(key string) string { return "mcpServers." + d.name + ".oauth." + key }

// client is for requests that hold a secret, which no redirect takes to another origin.
func (d *discovery) client() *http.Client {
	return &http.Client{Transport: d.guard, Timeout: requestTimeout, CheckRedirect: wire.StayInOrigin}
}

// advise adds the next step to a failure to connect, if there is a known one.
func (d *discovery) advise(err error) error {
	if errors.Is(err, errOffLimits) {
		return fmt.Errorf("%w; if you trust the authorization server there, name it in %s", err, d.setting("issuer"))
	}
	return adviseTLS(err, d.name)
}

func adviseTLS(err error, name string) error {
	if advice := trust.Advice(err, "mcpServers."+name, "url"); advice != "" {
		return fmt.Errorf("%w; %s", err, advice)
	}
	return err
}

// find asks the server and its authorization server. The earlier issuer is that of the last login, or "".
func (d *discovery) find(ctx context.Context, earlierIssuer string) (*provider, error) {
	answer, err := d.probe(ctx)
	if err != nil {
		return nil, fmt.Errorf("reach the server: %w", err)
	}
	about, err := d.resourceMetadata(ctx, answer.metadataURL)
	if err != nil {
		return nil, err
	}
	p := &provider{
		named:    d.chooseIssuer(about.AuthorizationServers),
		resource: cmp.Or(d.set.Resource, about.Resource),
		scopes:   d.set.Scopes,
		status:   answer.status,
	}
	if len(p.scopes) == 0 {
		p.scopes = strings.Fields(answer.scope)
	}
	if len(p.scopes) == 0 {
		p.scopes = about.ScopesSupported
	}
	chosenByUser := d.set.Issuer != "" || d.set.MetadataURL != "" || d.set.TokenURL != ""
	if d.set.ClientID != "" && !chosenByUser && earlierIssuer != "" && earlierIssuer != p.named {
		return nil, fmt.Errorf("the server now names the authorization server %q, but %s was last used with %q; if you expected that, log in with --logout first",
			p.named, d.setting("clientId"), earlierIssuer)
	}
	if d.needsMetadata() {
		if err := d.describe(ctx, p); err != nil {
			return nil, err
		}
	}
	p.Issuer = cmp.Or(p.Issuer, d.set.Issuer)
	p.AuthorizationEndpoint = cmp.Or(d.set.AuthorizationURL, p.AuthorizationEndpoint)
	p.TokenEndpoint = cmp.Or(d.set.TokenURL, p.TokenEndpoint)
	p.RegistrationEndpoint = cmp.Or(d.set.RegistrationURL, p.RegistrationEndpoint)
	return p, nil
}

// needsMetadata reports whether the config leaves out an endpoint that the login will use.
func (d *discovery) needsMetadata() bool {
	switch {
	case d.set.TokenURL == "" || d.set.MetadataURL != "":
		return true
	case d.set.Grant == entry.ClientCredentials:
		return false
	}
	return d.set.AuthorizationURL == "" || d.set.ClientID == "" && d.set.RegistrationURL == ""
}

// A refusal is the server's answer to a request without a token, and its challenge.
type refusal struct {
	status      int
	metadataURL string
	scope       string
}

// probe makes a harmless request without a token.
func (d *discovery) probe(ctx context.Context) (*refusal, error) {
	answer, err := d.probeWith(ctx, http.MethodPost, `{"jsonrpc":"2.0","id":1,"method":"ping"}`)
	if err == nil && (answer.status == http.StatusNotFound || answer.status == http.StatusMethodNotAllowed) {
		return d.probeWith(ctx, http.MethodGet, "") // the old HTTP+SSE transport knows only GET
	}
	return answer, err
}

func (d *discovery) probeWith(ctx context.Context, method, body string) (*refusal, error) {
	req, err := http.NewRequestWithContext(ctx, method, d.server.URL, strings.NewReader(body))
	if err != nil {
		return nil, withoutURL(err)
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	for name, value := range d.server.Headers {
		req.Header.Set(name, value)
	}
	resp, err := d.client().Do(req)
	if err != nil {
		return nil, withoutURL(err)
	}
	_ = resp.Body.Close()
	return &refusal{status: resp.StatusCode, metadataURL: challenge(resp, "resource_metadata"), scope: challenge(resp, "scope")}, nil
}

// withoutURL leaves the URL, which may hold a key, out of an HTTP client's error.
func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

// resourceMetadata finds the server's metadata (RFC 9728), at the announced address or a well-known one.
func (d *discovery) resourceMetadata(ctx context.Context, announced string) (*oauthex.ProtectedResourceMetadata, error) {
	origin := originOf(d.address)
	root := origin + "/.well-known/oauth-protected-resource"
	path := strings.TrimSuffix(d.address.EscapedPath(), "/")
	addresses := slices.Compact([]string{root + path, root + path + "/", root})
	if u, err := d.address.Parse(announced); announced != "" && err == nil {
		addresses = slices.Insert(addresses, 0, u.String())
	}
	var problem error
	for _, address := range addresses {
		var found oauthex.ProtectedResourceMetadata
		ok, err := d.getJSON(ctx, address, &found)
		if address == announced {
			problem = err // servers that have no metadata answer the guessed addresses in any way
		}
		if !ok || len(found.AuthorizationServers) == 0 {
			continue
		}
		resource, err := url.Parse(found.Resource)
		switch {
		case d.set.Resource != "", err == nil && covers(resource, d.address):
			return &found, nil
		case err != nil || !wire.SameOrigin(resource, d.address):
			return nil, fmt.Errorf("the server's metadata describes another resource, %q, whose token it must not get; if that is its own name, set %s to it",
				found.Resource, d.setting("resource"))
		}
	}
	if problem != nil && d.set.Issuer == "" && d.set.TokenURL == "" {
		return nil, problem
	}
	// Revision 2025-03-26 has no such metadata. The query is left out, since it may hold a key.
	return &oauthex.ProtectedResourceMetadata{Resource: origin + d.address.EscapedPath(), AuthorizationServers: []string{origin}}, nil
}

// covers reports whether a resource is the server, or a part of its site that holds it.
func covers(resource, server *url.URL) bool {
	folder := func(u *url.URL) string { return strings.TrimSuffix(u.Path, "/") + "/" }
	return wire.SameOrigin(resource, server) && strings.HasPrefix(folder(server), folder(resource))
}

func originOf(u *url.URL) string { return u.Scheme + "://" + u.Host }

// chooseIssuer returns where to look for the authorization server's metadata. A
// trusted issuer may have a tenant's at another path, but never at another origin.
func (d *discovery) chooseIssuer(named []string) string {
	choice := named[0]
	if trusted, err := url.Parse(d.set.Issuer); d.set.Issuer != "" && err == nil {
		i := slices.IndexFunc(named, func(issuer string) bool {
			u, err := url.Parse(issuer)
			return err == nil && wire.SameOrigin(u, trusted) && strings.Trim(u.Path, "/") != ""
		})
		choice = d.set.Issuer
		isTrusted := func(issuer string) bool { return sameIssuer(issuer, d.set.Issuer) }
		if i >= 0 && !slices.ContainsFunc(named, isTrusted) {
			choice = named[i]
		}
	}
	return strings.TrimSuffix(choice, "/")
}

func sameIssuer(a, b string) bool { return strings.TrimSuffix(a, "/") == strings.TrimSuffix(b, "/") }

// describe fills p from the authorization server's metadata (RFC 8414), and checks that.
func (d *discovery) describe(ctx context.Context, p *provider) error {
	addresses := []string{d.set.MetadataURL}
	if d.set.MetadataURL == "" {
		addresses = metadataAddresses(p.named)
	}
	for _, address := range addresses {
		var found oauthex.AuthServerMeta
		ok, err := d.getJSON(ctx, address, &found)
		if err != nil {
			return err
		}
		if ok && found.TokenEndpoint != "" {
			p.AuthServerMeta = found
			return d.check(p)
		}
	}
	if d.set.MetadataURL != "" {
		return fmt.Errorf("there is no metadata at %s", d.setting("authServerMetadataUrl"))
	}
	p.guessed = true
	p.Issuer = p.named
	p.AuthorizationEndpoint = p.named + "/authorize"
	p.TokenEndpoint = p.named + "/token"
	p.RegistrationEndpoint = p.named + "/register"
	return nil
}

// metadataAddresses lists where an issuer may have its metadata, in the specification's order.
func metadataAddresses(issuer string) []string {
	u, err := url.Parse(issuer)
	if err != nil {
		return nil
	}
	const oauth, openID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	origin, path := originOf(u), u.EscapedPath()
	return slices.Compact([]string{origin + oauth + path, origin + openID + path, origin + path + openID})
}

// check makes the specification's checks of the issuer and of PKCE.
func (d *discovery) check(p *provider) error {
	trusted := d.set.Issuer != ""
	trustIt := fmt.Sprintf("if you trust it, set %s to %q", d.setting("issuer"), p.Issuer)
	methods := p.CodeChallengeMethodsSupported
	switch {
	case trusted && !sameIssuer(p.Issuer, d.set.Issuer):
		return fmt.Errorf("the authorization server calls itself %q, but %s is %q", p.Issuer, d.setting("issuer"), d.set.Issuer)
	case !trusted && d.set.MetadataURL == "" && !sameIssuer(p.Issuer, p.named):
		return fmt.Errorf("the metadata of the authorization server %q names another issuer; %s", p.named, trustIt)
	case d.set.Grant == entry.ClientCredentials:
		return nil
	case len(methods) == 0 && !trusted:
		return fmt.Errorf("the authorization server does not say that it supports PKCE, which protects the login; %s", trustIt)
	case len(methods) > 0 && !slices.Contains(methods, "S256"):
		return errors.New("the authorization server does not support PKCE with S256, which MCP requires")
	}
	return nil
}

// getJSON reads a metadata document, and reports whether there is one at that address.
func (d *discovery) getJSON(ctx context.Context, address string, into any) (found bool, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return false, fmt.Errorf("read metadata: %w", err)
	}
	req.Header.Set("Accept", "application/json")
	client := &http.Client{Transport: d.guard, Timeout: requestTimeout} // the guard checks each redirect too
	resp, err := client.Do(req)
	if err != nil {
		return false, fmt.Errorf("read metadata: %w", err)
	}
	defer resp.Body.Close()
	if isTemporary(resp.StatusCode) {
		return false, fmt.Errorf("read metadata: %s answered HTTP %d; try again later", req.URL.Host, resp.StatusCode)
	}
	// Many sites answer every path with a page.
	return resp.StatusCode == http.StatusOK && json.NewDecoder(io.LimitReader(resp.Body, maxMetadata)).Decode(into) == nil, nil
}

// isTemporary reports whether a status says nothing about the request.
func isTemporary(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}
