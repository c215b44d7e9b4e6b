package oauth

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
)

// A callback is the loopback address to which the browser returns.
type callback struct {
	url      string
	listener net.Listener
}

// listen opens the port, or any free one if that is 0.
func listen(port int) (*callback, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
	if err != nil {
		return nil, err
	}
	host := listener.Addr().String()
	if port != 0 {
		host = "localhost:" + strconv.Itoa(port) // as clients are registered for editors
	}
	return &callback{"http://" + host + "/callback", listener}, nil
}

func (c *callback) close() { _ = c.listener.Close() } // wait may have closed it

// wait returns the answer that carries state. Any other, such as that of an old
// browser tab, is turned away and ends nothing.
func (c *callback) wait(ctx context.Context, state string, pasted <-chan string) (*auth.AuthorizationResult, error) {
	isOurs := func(answer url.Values) bool {
		return subtle.ConstantTimeCompare([]byte(answer.Get("state")), []byte(state)) == 1
	}
	answers := make(chan url.Values, 1)
	server := &http.Server{ReadHeaderTimeout: requestTimeout, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isOurs(r.URL.Query()) {
			http.Error(w, "This is not the login that mcp-agent-proxy is waiting for.", http.StatusBadRequest)
			return
		}
		_, _ = io.WriteString(w, "You can close this tab, and return to the terminal.\n")
		select {
		case answers <- r.URL.Query():
		default:
		}
	})}
	go func() { _ = server.Serve(c.listener) }() // until it is shut down, below
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = server.Shutdown(ctx) // lets the page reach the browser
		_ = server.Close()
	}()

	for {
		select {
		case answer := <-answers:
			return result(answer)
		case line := <-pasted:
			if address, err := url.Parse(strings.TrimSpace(line)); err == nil && isOurs(address.Query()) {
				return result(address.Query())
			} else if strings.TrimSpace(line) != "" {
				return nil, fmt.Errorf("that is not the address at which this login ended; it starts with %s", c.url)
			}
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func result(answer url.Values) (*auth.AuthorizationResult, error) {
	if answer.Has("error") {
		return nil, fmt.Errorf("the authorization server refused: %s", strings.TrimSpace(answer.Get("error")+" "+answer.Get("error_description")))
	}
	if answer.Get("code") == "" {
		return nil, errors.New("the address holds no code; it is the one at which the browser ends that is wanted")
	}
	return &auth.AuthorizationResult{Code: answer.Get("code"), State: answer.Get("state"), Iss: answer.Get("iss")}, nil
}
