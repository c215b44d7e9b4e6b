package oauth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/entry"
)

// A User is the person who logs in.
type User struct {
	// Visit sends them to the authorization server's page. It must not block.
	Visit func(page string)
	// Pasted, if not nil, gives the address at which their browser ended up. That
	// serves a browser on another machine, which cannot reach our loopback.
	Pasted <-chan string
}

// Login discovers a server's authorization server, gets tokens from it, and saves
// them. Unless the grant is client credentials, the user has to approve. An
// earlier login stays until then.
func Login(ctx context.Context, stateDir, name string, server config.Server, user User) error {
	if server.Problem != "" {
		return errors.New(server.Problem)
	}
	if err := checkUsesOAuth(name, server); err != nil {
		return err
	}
	s := store(TokenFile(stateDir, name, server))
	earlier, err := s.load()
	if err != nil {
		return err
	}
	d, err := newDiscovery(ctx, name, server)
	if err != nil {
		return err
	}
	var l login
	if d.set.Grant == entry.ClientCredentials {
		l, err = loginAsClient(ctx, d, earlier)
	} else {
		l, err = loginAsUser(ctx, d, earlier, user)
	}
	if err != nil {
		return fmt.Errorf("log in to %q: %w", name, d.advise(err))
	}
	return s.update(ctx, func(saved *login) { *saved = l })
}

// loginAsClient uses the client-credentials grant.
func loginAsClient(ctx context.Context, d *discovery, earlier login) (login, error) {
	p, err := d.find(ctx, earlier.Issuer)
	if err != nil {
		return login{}, err
	}
	l := newLogin(p, earlier)
	l.ClientID = d.set.ClientID
	l.AuthStyle = authStyle(d.set.ClientSecret, p.TokenEndpointAuthMethodsSupported...)
	params := url.Values{"audience": d.set.Audiences}
	if scopes := union(p.scopes, l.WantedScopes); len(scopes) > 0 {
		params.Set("scope", strings.Join(scopes, " "))
	}
	err = l.requestToken(ctx, d.client(), d.set.ClientSecret, params)
	if errors.Is(err, errRefused) {
		err = fmt.Errorf("%w; check %s, its clientSecret and its scopes", err, d.setting("clientId"))
	}
	return l, err
}

func newLogin(p *provider, earlier login) login {
	return login{Issuer: p.named, TokenURL: p.TokenEndpoint, Resource: p.resource, WantedScopes: earlier.WantedScopes}
}

// loginAsUser uses the authorization-code grant, with PKCE.
func loginAsUser(ctx context.Context, d *discovery, earlier login, user User) (login, error) {
	p, err := d.find(ctx, earlier.Issuer)
	if err != nil {
		return login{}, err
	}
	if page, err := url.Parse(p.AuthorizationEndpoint); err != nil || !config.IsSecure(page) {
		return login{}, errors.New("the login page is not an https address")
	}
	back, err := listen(d.set.RedirectURI, d.set.CallbackPort)
	if err != nil {
		return login{}, fmt.Errorf("%w; free that port, or change %s or its redirectUri", err, d.setting("callbackPort"))
	}
	defer back.close()

	flow := &oauth2.Config{
		Endpoint:    oauth2.Endpoint{AuthURL: p.AuthorizationEndpoint, TokenURL: p.TokenEndpoint},
		RedirectURL: back.url,
		Scopes:      union(p.scopes, earlier.WantedScopes),
	}
	if slices.Contains(p.ScopesSupported, "offline_access") {
		flow.Scopes = union(flow.Scopes, []string{"offline_access"})
	}
	if err := identify(ctx, d, p, flow); err != nil {
		return login{}, err
	}

	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	resource := oauth2.SetAuthURLParam("resource", p.resource)
	page := flow.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier), resource)
	if len(d.set.Audiences) > 0 {
		page += "&" + url.Values{"audience": {strings.Join(d.set.Audiences, " ")}}.Encode()
	}
	user.Visit(page)
	answer, err := back.wait(ctx, state, user.Pasted)
	if err != nil {
		return login{}, err
	}
	code, err := codeOf(answer, p)
	if err != nil {
		return login{}, err
	}
	token, err := flow.Exchange(context.WithValue(ctx, oauth2.HTTPClient, d.client()), code, oauth2.VerifierOption(verifier), resource)
	if err != nil {
		return login{}, fmt.Errorf("exchange the code for a token: %w", err)
	}

	l := newLogin(p, earlier)
	l.ClientID = flow.ClientID
	l.AuthStyle = flow.Endpoint.AuthStyle
	if d.set.ClientID == "" {
		l.ClientSecret = flow.ClientSecret
	}
	l.setToken(token)
	return l, nil
}

// codeOf returns the code in the answer that the browser brought, if that is from p (RFC 9207).
func codeOf(answer url.Values, p *provider) (string, error) {
	switch iss := answer.Get("iss"); {
	case iss == "" && p.AuthorizationResponseIssParameterSupported:
		return "", errors.New("the answer names no issuer, though the authorization server says that its answers do")
	case iss != "" && p.Issuer != "" && iss != p.Issuer:
		return "", fmt.Errorf("the answer names the issuer %q, but the login was begun with %q", iss, p.Issuer)
	case answer.Has("error"):
		return "", fmt.Errorf("the authorization server refused: %s", strings.TrimSpace(answer.Get("error")+" "+answer.Get("error_description")))
	case answer.Get("code") == "":
		return "", errors.New("the address holds no code; paste the one at which the browser ends")
	}
	return answer.Get("code"), nil
}

// identify says in flow who the client is: the config's, that of a metadata document, or a newly registered one.
func identify(ctx context.Context, d *discovery, p *provider, flow *oauth2.Config) error {
	methods := p.TokenEndpointAuthMethodsSupported
	switch {
	case d.set.ClientID != "":
		flow.ClientID, flow.ClientSecret = d.set.ClientID, d.set.ClientSecret
	case d.set.ClientMetadataURL != "" && p.ClientIDMetadataDocumentSupported:
		flow.ClientID = d.set.ClientMetadataURL
	default:
		client, err := register(ctx, d, p, flow)
		if err != nil {
			return adviseClient(d, p, err)
		}
		flow.ClientID, flow.ClientSecret = client.ClientID, client.ClientSecret
		if client.TokenEndpointAuthMethod != "" {
			methods = []string{client.TokenEndpointAuthMethod}
		}
		if client.TokenEndpointAuthMethod == "none" {
			flow.ClientSecret = ""
		}
	}
	flow.Endpoint.AuthStyle = authStyle(flow.ClientSecret, methods...)
	return nil
}

const (
	secretInBody   = "client_secret_post"
	secretInHeader = "client_secret_basic"
)

func register(ctx context.Context, d *discovery, p *provider, flow *oauth2.Config) (*oauthex.ClientRegistrationResponse, error) {
	if p.RegistrationEndpoint == "" {
		return nil, errors.New("the authorization server does not register clients")
	}
	client := &oauthex.ClientRegistrationMetadata{
		ClientName:              "mcp-agent-proxy",
		ApplicationType:         "native",
		RedirectURIs:            []string{flow.RedirectURL},
		GrantTypes:              []string{"authorization_code", "refresh_token"},
		ResponseTypes:           []string{"code"},
		Scope:                   strings.Join(flow.Scopes, " "),
		TokenEndpointAuthMethod: "none",
	}
	if strings.HasPrefix(flow.RedirectURL, "https:") {
		client.ApplicationType = "web"
	}
	for _, method := range []string{"none", secretInBody, secretInHeader} {
		if slices.Contains(p.TokenEndpointAuthMethodsSupported, method) {
			client.TokenEndpointAuthMethod = method
			break
		}
	}
	return oauthex.RegisterClient(ctx, p.RegistrationEndpoint, client, d.client())
}

// adviseClient explains a failure to register.
func adviseClient(d *discovery, p *provider, err error) error {
	if _, unreached := errors.AsType[*url.Error](err); unreached {
		return err
	}
	apiKey := "if it wants an API key, set mcpServers." + d.name + ".headers"
	switch {
	case p.guessed && p.status != http.StatusUnauthorized:
		return fmt.Errorf("the server did not ask for a login (it answered HTTP %d), and offers none", p.status)
	case p.guessed: // err is about an address that we made up, and often holds a web page
		return fmt.Errorf("the server publishes no OAuth metadata, and registers no clients; if it uses OAuth, set %s, authorizationUrl and tokenUrl, and %s",
			d.setting("clientId"), apiKey)
	case p.ClientIDMetadataDocumentSupported:
		return fmt.Errorf("%w; set %s to a client that you have registered, or %s to a client ID metadata document that you host",
			err, d.setting("clientId"), d.setting("clientMetadataUrl"))
	}
	return fmt.Errorf("%w; if the server wants a client that you have registered, set %s, and %s", err, d.setting("clientId"), apiKey)
}

// authStyle says how to show a client's secret to a token endpoint that takes these methods.
func authStyle(secret string, methods ...string) oauth2.AuthStyle {
	switch {
	case secret == "", slices.Contains(methods, secretInBody):
		return oauth2.AuthStyleInParams
	case slices.Contains(methods, secretInHeader):
		return oauth2.AuthStyleInHeader
	}
	return oauth2.AuthStyleAutoDetect
}
