package oauth

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/wire"
)

// A User is the person who logs in.
type User struct {
	// Visit sends them to the authorization server's page. It must not block.
	Visit func(page string)
	// Pasted, if not nil, gives the address at which their browser ended up. That
	// serves a browser on another machine, which cannot reach our loopback.
	Pasted <-chan string
}

// Login discovers a server's authorization server, registers with it unless the
// config names a client, has the user approve, and saves the tokens. An earlier
// login stays until then.
func Login(ctx context.Context, stateDir, name string, server config.Server, user User) error {
	if server.Problem != "" {
		return errors.New(server.Problem)
	}
	if err := whyNot(name, server); err != nil {
		return err
	}
	s, set := store(TokenFile(stateDir, name, server)), settings(server)
	earlier, err := s.load()
	if err != nil {
		return err
	}
	req, resp, err := probe(ctx, server)
	if err != nil {
		return fmt.Errorf("reach server %q: %w", name, err)
	}
	defer resp.Body.Close()
	status := resp.StatusCode
	resp.StatusCode = http.StatusUnauthorized // some servers ask for a login only when a tool is called
	client := discoveryClient(ctx, req.URL)
	issuer := discover(ctx, client, req, resp)
	if set.ClientID != "" && earlier.Issuer != "" && earlier.Issuer != issuer {
		return fmt.Errorf("server %q now names the authorization server %q, but mcpServers.%[1]s.oauth.clientId was last used with %[3]q; if you expected that, log in with --logout first",
			name, issuer, earlier.Issuer)
	}

	back, err := listen(set.CallbackPort)
	if err != nil {
		return fmt.Errorf("%w; free that port, or change mcpServers.%s.oauth.callbackPort", err, name)
	}
	defer back.close()

	l := login{Issuer: issuer, WantedScopes: earlier.WantedScopes}
	flow := &auth.AuthorizationCodeHandlerConfig{
		RedirectURL: back.url, Client: client, RequestRefreshToken: true, AcceptUnadvertisedIss: true,
		ScopeFilter: func(discovered []string) []string {
			if len(set.Scopes) > 0 {
				discovered = set.Scopes
			}
			return union(discovered, l.WantedScopes)
		},
		AuthorizationCodeFetcher: func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			page, err := url.Parse(args.URL)
			if err != nil || !isSecure(page) {
				return nil, errors.New("the login page is not an https address")
			}
			l.Resource = page.Query().Get("resource")
			user.Visit(page.String())
			return back.wait(ctx, page.Query().Get("state"), user.Pasted)
		},
		NewTokenSource: func(_ context.Context, c *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
			l.TokenURL, l.AuthStyle, l.ClientID = c.Endpoint.TokenURL, c.Endpoint.AuthStyle, c.ClientID
			if set.ClientID == "" {
				l.ClientSecret = c.ClientSecret
			}
			l.setToken(token)
			return oauth2.StaticTokenSource(token), nil
		},
	}
	identify(flow, set, issuer)
	handler, err := auth.NewAuthorizationCodeHandler(flow)
	if err == nil {
		err = handler.Authorize(ctx, req, resp)
	}
	switch visited := l.Resource != ""; {
	case err == nil:
		return s.update(ctx, func(saved *login) { *saved = l })
	case visited || ctx.Err() != nil:
		return fmt.Errorf("log in to %q: %w", name, err)
	case status != http.StatusUnauthorized:
		return fmt.Errorf("server %q did not ask for a login (it answered HTTP %d), and offers none: %w", name, status, err)
	}
	return fmt.Errorf("log in to %q: %w; if the server wants a client that you have registered, set mcpServers.%s.oauth.clientId, and if it wants an API key, set mcpServers.%[3]s.headers",
		name, err, name)
}

// identify says who the client is: the config's, or a newly registered one.
func identify(flow *auth.AuthorizationCodeHandlerConfig, set config.OAuth, issuer string) {
	if set.ClientID == "" {
		flow.DynamicClientRegistrationConfig = &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
			ClientName: "mcp-agent-proxy", RedirectURIs: []string{flow.RedirectURL}, TokenEndpointAuthMethod: "none",
			GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
		}}
		return
	}
	flow.PreregisteredClient = &oauthex.ClientCredentials{ClientID: set.ClientID, Issuer: issuer}
	if set.ClientSecret != "" {
		flow.PreregisteredClient.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: set.ClientSecret}
	}
}

// probe makes a harmless request without a token, to get the server's challenge.
// The response has no body.
func probe(ctx context.Context, server config.Server) (req *http.Request, resp *http.Response, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	client := &http.Client{CheckRedirect: wire.StayInOrigin}
	for _, method := range []string{http.MethodPost, http.MethodGet} { // the old HTTP+SSE transport knows only GET
		body := ""
		if method == http.MethodPost {
			body = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
		}
		if req, err = http.NewRequestWithContext(ctx, method, server.URL, strings.NewReader(body)); err != nil {
			break
		}
		if !isSecure(req.URL) {
			return nil, nil, errors.New("its url is not https, so a token would travel in the clear")
		}
		req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
		for header, value := range server.Headers {
			req.Header.Set(header, value)
		}
		if resp, err = client.Do(req); err != nil {
			break
		}
		_ = resp.Body.Close()
		resp.Body = http.NoBody
		if resp.StatusCode != http.StatusNotFound && resp.StatusCode != http.StatusMethodNotAllowed {
			break
		}
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err // without the URL, which may hold a key
	}
	return req, resp, err
}

// discover finds the server's metadata, and returns the authorization server that it
// names. The SDK wants the server's own name letter for letter, and at an address that
// goes with it, while servers give it with or without a last slash or the query, or
// give their origin. So req and resp are changed to lead the SDK to what was found.
func discover(ctx context.Context, client *http.Client, req *http.Request, resp *http.Response) (issuer string) {
	const wellKnown = "/.well-known/oauth-protected-resource"
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	at := func(path string) *url.URL { return &url.URL{Scheme: req.URL.Scheme, Host: req.URL.Host, Path: path} }
	bare := strings.TrimSuffix(req.URL.Path, "/")
	addresses := []string{challenge(resp, "resource_metadata"), at(wellKnown + bare).String(), at(wellKnown + bare + "/").String(), at(wellKnown).String()}
	for _, address := range addresses {
		for _, name := range []*url.URL{at(bare), at(bare + "/"), at(""), at("/"), req.URL} {
			found, err := oauthex.GetProtectedResourceMetadata(ctx, address, name.String(), client)
			if err == nil && len(found.AuthorizationServers) > 0 {
				req.URL = name
				resp.Header["Www-Authenticate"] = slices.Insert(resp.Header["Www-Authenticate"], 0, fmt.Sprintf("Bearer resource_metadata=%q", address))
				return strings.TrimSuffix(found.AuthorizationServers[0], "/")
			}
		}
	}
	req.URL = at(req.URL.Path) // the query may hold a key, and the server has not published it
	return at("").String()     // as in revision 2025-03-26, which has no such metadata
}

// discoveryClient returns the client for the addresses that a server names. The
// SDK keeps its default one out of private networks. That is right for a public
// server, but a company's own has its authorization server there too.
func discoveryClient(ctx context.Context, server *url.URL) *http.Client {
	client := &http.Client{Timeout: requestTimeout}
	addrs, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", server.Hostname()) // behind a proxy there may be none
	if len(addrs) > 0 && !slices.ContainsFunc(addrs, func(a netip.Addr) bool { return !a.IsPrivate() }) {
		client.Transport = struct{ http.RoundTripper }{http.DefaultTransport}
	}
	return client
}

func isSecure(u *url.URL) bool {
	addr, _ := netip.ParseAddr(u.Hostname()) // the zero address is no loopback
	return u.Scheme == "https" || u.Scheme == "http" && (u.Hostname() == "localhost" || addr.IsLoopback())
}
