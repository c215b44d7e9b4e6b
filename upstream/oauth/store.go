// Package oauth logs in to remote MCP servers, and keeps those logins alive.
//
// Login is interactive, and leaves a private file in the state directory.
// Transport is not: it uses that file, and refreshes it under a lock that all
// proxy processes share, since a refresh token may be good for only one use. A
// login belongs to one server name, URL and client id, and its token is sent to
// that URL's origin and nowhere else. With the client-credentials grant,
// Transport logs in by itself.
package oauth

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/oauth2"

	"mcp-agent-proxy/internal/atomicfile"
	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/entry"
	"mcp-agent-proxy/internal/task"
)

// TokenFile is where a server's login is kept. A change to that file is the
// only reason to try a server again that has answered ErrNeedsLogin.
func TokenFile(stateDir, name string, server config.Server) string {
	set := settings(server)
	identity := fmt.Appendf(nil, "%q %q %q", name, server.URL, set.ClientID)
	if set.Grant == entry.ClientCredentials { // no user's login is the client's own, and nobody logs in again after an edit
		identity = fmt.Appendf(identity, " %q %q %q %q %q", set.Grant, set.Scopes, set.Audiences, set.Resource, set.TokenURL)
	}
	key := sha256.Sum256(identity)
	return filepath.Join(stateDir, "oauth", fmt.Sprintf("%x.json", key[:12]))
}

// Logout forgets a server's login, if there is one.
func Logout(ctx context.Context, stateDir, name string, server config.Server) error {
	s := store(TokenFile(stateDir, name, server))
	unlock, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := os.Remove(string(s)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func settings(server config.Server) config.OAuth {
	if server.OAuth == nil {
		return config.OAuth{}
	}
	return *server.OAuth
}

// A login is all that it takes to use and to refresh a token.
type login struct {
	AccessToken  string    `json:"access_token"`
	RefreshToken string    `json:"refresh_token,omitempty"`
	RefreshAt    time.Time `json:"refresh_at,omitzero"` // shortly before the access token expires
	// Refused says that the server turned this token down when it was new, so
	// that another refresh would not help.
	Refused bool `json:"refused,omitempty"`
	// FutileRefresh is the last one for this login.
	FutileRefresh futileRefresh `json:"doubted,omitzero"`

	Issuer       string           `json:"issuer"` // a client of the config is shown to no other
	TokenURL     string           `json:"token_url"`
	Resource     string           `json:"resource"`
	ClientID     string           `json:"client_id"`
	ClientSecret string           `json:"client_secret,omitempty"` // of a registered client; the config keeps its own
	AuthStyle    oauth2.AuthStyle `json:"auth_style"`
	// WantedScopes were missed by some call. The next login asks for them too.
	WantedScopes []string `json:"wanted_scopes,omitempty"`
}

// A futileRefresh was made in case an HTTP status meant that the token had expired, and was not seen to help.
type futileRefresh struct {
	Status int       `json:"status"`
	At     time.Time `json:"at"`
}

// futileRefreshEvery is how often one status may cause a futile refresh.
const futileRefreshEvery = time.Minute

func (l login) mayRefreshFor(status int) bool {
	return status != l.FutileRefresh.Status || time.Since(l.FutileRefresh.At).Abs() >= futileRefreshEvery
}

func (l login) isDue() bool { return !l.RefreshAt.IsZero() && time.Now().After(l.RefreshAt) }

// A store is the file of one login. Reading it takes no lock; changing it does.
type store string

// load returns the zero login if there is none. A damaged file is none: the
// cure, too, is to log in.
func (s store) load() (l login, err error) {
	data, err := os.ReadFile(string(s))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return login{}, fmt.Errorf("read the login: %w", err)
	}
	if json.Unmarshal(data, &l) != nil {
		l = login{}
	}
	return l, nil
}

func (s store) lock(ctx context.Context) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(string(s)), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(string(s) + ".lock")
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return nil, fmt.Errorf("lock the login: %w", err)
	}
	return func() { _ = lock.Unlock() }, nil // at worst it ends with this process
}

func (s store) update(ctx context.Context, change func(*login)) error {
	unlock, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	l, err := s.load()
	if err != nil {
		return err
	}
	change(&l)
	return s.save(l)
}

func (s store) save(l login) error {
	if err := atomicfile.Write(string(s), task.Encode(l)); err != nil {
		return fmt.Errorf("save the login: %w", err)
	}
	return nil
}
