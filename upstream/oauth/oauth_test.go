package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/testenv"
)

// A site is an MCP server and its authorization server, which takes each refresh
// token once.
type site struct {
	*testing.T
	url, state string
	server     config.Server

	mu              sync.Mutex
	access, refresh string     // the tokens that are valid
	asked           url.Values // of the last authorization
	issued          int
	refreshes       int
	tokenStatus     int    // if set, how the token endpoint fails
	onRefresh       func() // if set, runs before a refresh is answered
	refuseAll       bool
	issuer          string                    // if set, the authorization server that it names in place of itself
	name            string                    // what follows its origin in its name for itself
	wellKnown       string                    // if set, the path of its metadata, which its challenge then does not name
	documents       map[string]string         // see override
	refuse          func(http.ResponseWriter) // if set, how it answers a bad token
}

func newSite(t *testing.T) *site {
	s := &site{T: t, state: t.TempDir(), name: "/mcp", documents: map[string]string{}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.url, s.server = server.URL, config.Server{URL: server.URL + "/mcp/?tenant=1"}
	return s
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	if document, ok := s.documents[r.URL.Path]; ok {
		if document == "" {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, document)
		return
	}
	switch r.URL.Path {
	case cmp.Or(s.wellKnown, "/about"):
		fmt.Fprintf(w, `{"resource":%q,"authorization_servers":[%q],"scopes_supported":["read"]}`, s.url+s.name, cmp.Or(s.issuer, s.url))
	case "/.well-known/oauth-authorization-server":
		fmt.Fprintf(w, `{"issuer":"%s","authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token","registration_endpoint":"%[1]s/register",
			"code_challenge_methods_supported":["S256"],"token_endpoint_auth_methods_supported":["client_secret_post"],"scopes_supported":["offline_access"]}`, s.url)
	case "/register":
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, `{"client_id":"registered","client_secret":"secret of registered","token_endpoint_auth_method":"client_secret_post"}`)
	case "/authorize":
		s.asked = r.URL.Query()
		http.Redirect(w, r, s.asked.Get("redirect_uri")+"?code=c&state="+s.asked.Get("state"), http.StatusFound)
	case "/token":
		s.token(w, r)
	case "/mcp/":
		body, _ := io.ReadAll(r.Body)
		if s.refuseAll || s.access == "" || r.Header.Get("Authorization") != "Bearer "+s.access {
			if s.refuse != nil {
				s.refuse(w)
				return
			}
			if s.wellKnown == "" {
				w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="`+s.url+`/about"`)
			}
			w.WriteHeader(http.StatusUnauthorized)
		} else if string(body) == "write" && !strings.Contains(s.asked.Get("scope"), "write") {
			w.Header().Set("WWW-Authenticate", `Bearer error="insufficient_scope", scope="write"`)
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = w.Write(body)
	default:
		http.NotFound(w, r)
	}
}

func (s *site) token(w http.ResponseWriter, r *http.Request) {
	ok := oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) == s.asked.Get("code_challenge")
	client := s.asked.Get("client_id")
	if r.FormValue("grant_type") == "client_credentials" {
		ok, client = r.FormValue("scope") == "read", r.FormValue("client_id")
	}
	if r.FormValue("grant_type") == "refresh_token" {
		s.refreshes++
		ok = r.FormValue("refresh_token") == s.refresh
		if s.onRefresh != nil {
			s.onRefresh()
		}
	}
	switch {
	case s.tokenStatus != 0:
		http.Error(w, "trouble with "+s.refresh, s.tokenStatus)
	case !ok || r.FormValue("resource") != s.url+s.name || r.FormValue("client_secret") != "secret of "+client:
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, `{"error":"invalid_grant"}`)
	default:
		s.issued++
		s.access, s.refresh = fmt.Sprint("access-", s.issued), fmt.Sprint("refresh-", s.issued)
		fmt.Fprintf(w, `{"access_token":%q,"refresh_token":%q,"token_type":"bearer","expires_in":3600}`, s.access, s.refresh)
	}
}

func (s *site) with(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *site) browse(page string) {
	go func() {
		if resp, err := http.Get(page); err == nil {
			resp.Body.Close()
		}
	}()
}

func (s *site) login() {
	s.Helper()
	if err := Login(s.Context(), s.state, "docs", s.server, User{Visit: s.browse}); err != nil {
		s.Fatal(err)
	}
}

func (s *site) store() store { return store(TokenFile(s.state, "docs", s.server)) }

func (s *site) expire() {
	if err := s.store().update(s.Context(), func(l *login) { l.RefreshAt = time.Now().Add(-time.Hour) }); err != nil {
		s.Fatal(err)
	}
}

// post makes a call through a transport of its own, as another process would.
func (s *site) post(ctx context.Context, to, body string) (string, error) {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, to, strings.NewReader(body))
	resp, err := Transport(s.state, "docs", s.server, http.DefaultTransport).RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	return string(answer), err
}

// expect makes a call, whose answer or error must hold want.
func (s *site) expect(body, want string, refreshes int) {
	s.Helper()
	answer, err := s.post(s.Context(), s.server.URL, body)
	if got := fmt.Sprint(answer, err); !strings.Contains(got, want) || strings.Contains(got, "refresh-") || errors.Is(err, ErrNeedsLogin) != (want == needsLogin) {
		s.Errorf("got %q, want %q", got, want)
	}
	s.with(func() {
		if s.refreshes != refreshes {
			s.Errorf("%d refreshes, want %d", s.refreshes, refreshes)
		}
	})
}

const needsLogin = "run: mcp-agent-proxy login docs"

func TestLoginAndLogout(t *testing.T) {
	s := newSite(t)
	s.expect("hi", needsLogin, 0)
	s.login()
	s.expect("hi", "hi", 0)
	if scope := s.asked.Get("scope"); !strings.Contains(scope, "read") || !strings.Contains(scope, "offline_access") {
		t.Errorf("asked for the scopes %q", scope)
	}
	if info, err := os.Stat(string(s.store())); err != nil || runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Errorf("the token file: %v, %v", info, err)
	}

	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Authorization")) }))
	defer other.Close()
	if sent, err := s.post(t.Context(), other.URL, ""); sent != "" || err != nil {
		t.Errorf("another origin got %q, %v", sent, err)
	}
	if err := Logout(t.Context(), s.state, "docs", s.server); err != nil {
		t.Fatal(err)
	}
	s.expect("hi", needsLogin, 0)
}

func TestLoginFindsTheMetadataAndTheServersOwnName(t *testing.T) {
	const root = "/.well-known/oauth-protected-resource"
	for _, wellKnown := range []string{"", root + "/mcp", root + "/mcp/", root} {
		for _, name := range []string{"/mcp", "/mcp/", "/mcp/?tenant=1", "/", ""} {
			s := newSite(t)
			s.wellKnown, s.name = wellKnown, name
			s.login()
			s.expect("hi", "hi", 0)
		}
	}
}

func TestRegisteredClientStaysWithItsAuthorizationServer(t *testing.T) {
	s, other := newSite(t), newSite(t)
	s.server.OAuth = &config.OAuth{ClientID: "ours", ClientSecret: "secret of ours"}
	s.login()
	s.login()
	s.with(func() { s.issuer = other.url })
	err := Login(t.Context(), s.state, "docs", s.server, User{Visit: s.browse})
	if got := fmt.Sprint(err); !strings.Contains(got, other.url) || !strings.Contains(got, "logout") {
		t.Errorf("got %v", err)
	}
	other.with(func() {
		if other.asked != nil {
			t.Errorf("the other authorization server was asked %v", other.asked)
		}
	})
	s.expect("hi", "hi", 0)
}

func TestFiveCallsShareOneRefresh(t *testing.T) {
	s := newSite(t)
	s.server.OAuth = &config.OAuth{ClientID: "ours", ClientSecret: "secret of ours"}
	s.login()
	revoke := func() { s.with(func() { s.access = "" }) }
	for round, end := range []func(){s.expire, revoke, revoke} {
		end()
		var calls sync.WaitGroup
		for range 5 {
			calls.Go(func() { s.expect("hi", "hi", round+1) })
		}
		calls.Wait()
		if saved, _ := os.ReadFile(string(s.store())); !strings.Contains(string(saved), s.refresh) || strings.Contains(string(saved), "secret of") {
			t.Errorf("saved %s; want %s, and not the config's secret", saved, s.refresh)
		}
	}
}

func TestRefreshOutlivesItsCall(t *testing.T) {
	s := newSite(t)
	s.login()
	s.expire()
	ctx, cancel := context.WithCancel(t.Context())
	returned := make(chan struct{})
	s.with(func() { s.onRefresh = func() { cancel(); <-returned } })
	if _, err := s.post(ctx, s.server.URL, "hi"); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled call gave %v", err)
	}
	close(returned)
	s.expect("hi", "hi", 1)
}

func TestFailedRefresh(t *testing.T) {
	s := newSite(t)
	s.login()
	s.expire()
	s.with(func() { s.tokenStatus = http.StatusServiceUnavailable })
	s.expect("hi", "hi", 1) // the old token still works
	s.with(func() { s.access = "" })
	s.expect("hi", "answered HTTP 503", 2)
	s.with(func() { s.tokenStatus = 0 })
	s.expect("hi", "hi", 3)
	s.with(func() { s.access, s.refresh = "", "revoked" })
	s.expect("hi", needsLogin, 4)
	s.login()
	s.expect("hi", "hi", 4)
}

// Each refresh changes the token file, which makes the proxy try again.
func TestServerThatRefusesEveryTokenCausesNoLoop(t *testing.T) {
	s := newSite(t)
	s.login()
	s.with(func() { s.refuseAll = true })
	s.expect("hi", needsLogin, 1)
	before, _ := os.Stat(string(s.store()))
	s.expect("hi", needsLogin, 1)
	if after, _ := os.Stat(string(s.store())); !os.SameFile(before, after) {
		t.Error("the token file was written again")
	}
	s.with(func() { s.refuseAll = false })
	s.expect("hi", "hi", 1)
	s.with(func() { s.access = "" })
	s.expect("hi", "hi", 2)
}

func TestNextLoginAsksForAMissingScope(t *testing.T) {
	s := newSite(t)
	s.login()
	s.expect("write", `lacks the scope "write"`, 0)
	s.login()
	s.expect("write", "write<nil>", 0)
}

func TestCallback(t *testing.T) {
	s := newSite(t)
	s.server.OAuth = &config.OAuth{CallbackPort: testenv.FreePort(t)}
	for answer, want := range map[string]string{"code=c": "<nil>", "error=access_denied": "refused: access_denied", "code=c&iss=elsewhere": "issuer"} {
		pasted := make(chan string, 1)
		err := Login(t.Context(), s.state, "docs", s.server, User{Pasted: pasted, Visit: func(page string) {
			u, _ := url.Parse(page)
			s.with(func() { s.asked = u.Query() })
			go func() {
				back := u.Query().Get("redirect_uri")
				if resp, err := http.Get(back + "?code=old&state=old"); err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusBadRequest {
					t.Errorf("an old tab got %v, %v", resp, err)
				}
				pasted <- " " + back + "?" + answer + "&state=" + u.Query().Get("state") + "\r"
			}()
		}})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", answer, err, want)
		}
	}
	s.expect("hi", "hi", 0) // a failed login leaves the earlier one
}

func TestServersWithoutALogin(t *testing.T) {
	open := httptest.NewServer(http.NotFoundHandler())
	defer open.Close()
	for want, server := range map[string]config.Server{
		"local program":            {Command: "x"},
		"oauth is false":           {URL: open.URL, OAuth: &config.OAuth{Disabled: true}},
		"Authorization of its own": {URL: open.URL, Headers: map[string]string{"authorization": "x"}},
		"did not ask for a login":  {URL: open.URL},
	} {
		if err := Login(t.Context(), t.TempDir(), "docs", server, User{}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for address, want := range map[string]bool{"https://a.example": true, "http://[::1]:1": true, "http://a.example": false, "file://localhost/x": false} {
		if u, _ := url.Parse(address); config.IsSecure(u) != want {
			t.Errorf("config.IsSecure(%s) is not %t", address, want)
		}
	}
}
