package oauth

import (
	"bytes"
	"io"
	"mime"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"mcp-agent-proxy/internal/wire"
)

// A verdict is what a response says about the token of its request. The
// specification asks for a 401, and servers answer in many other ways.
type verdict int

const (
	// accepted: nothing points to the token.
	accepted verdict = iota
	// rejected: the token is no good, and the request was not carried out.
	rejected
	// suspect: the request was not carried out, perhaps because of the token.
	suspect
	// suspectMayHaveActed: the request failed, perhaps because of the token, and may have had an effect.
	suspectMayHaveActed
)

// maxPeek is the size of the largest body that is searched for an error.
const maxPeek = 8 << 10

// codeUnauthorized is the JSON-RPC error that many servers use in place of a 401.
const codeUnauthorized = "-32001"

func judge(req *http.Request, resp *http.Response) verdict {
	status := resp.StatusCode
	if status == http.StatusUnauthorized {
		return rejected
	}
	body, _ := peek(resp)
	problem := challenge(resp, "error")
	if problem == "" {
		problem = wire.String(wire.Get(body, "error"))
	}
	// Old servers refuse a GET or server/discover in any way, with any token.
	isCall := req.Method == http.MethodPost && req.Header.Get(wire.HeaderMethod) != wire.MethodDiscover
	isRefusal := status == http.StatusForbidden || status == http.StatusBadRequest && isCall
	switch {
	case problem == "insufficient_scope":
		return accepted
	case problem == "invalid_token" && status/100 == 4:
		return rejected
	case isRefusal && !MayHaveActed(resp), isLoginRedirect(req, resp):
		return suspect
	case isRefusal, problem == "invalid_token", status == http.StatusInternalServerError && isCall, asksForToken(body):
		return suspectMayHaveActed
	}
	return accepted
}

// MayHaveActed reports whether a refusal may come from the request's handler, so that the request must not
// be sent again. A check of credentials answers briefly, and before it has read the message's id.
func MayHaveActed(resp *http.Response) bool {
	body, isLong := peek(resp)
	return isLong || wire.Get(body, "jsonrpc") != nil && !wire.IsNull(wire.Get(body, "id"))
}

// isLoginRedirect reports whether a response is a redirect such as a gateway's to its login page.
func isLoginRedirect(req *http.Request, resp *http.Response) bool {
	if resp.StatusCode/100 != 3 {
		return false
	}
	to, err := req.URL.Parse(resp.Header.Get("Location"))
	dropsBody := resp.StatusCode == http.StatusFound && req.Method == http.MethodPost
	return dropsBody || err == nil && !wire.SameOrigin(to, req.URL)
}

// asksForToken reports whether a JSON-RPC response holds a challenge, or an error that stands for one.
func asksForToken(body []byte) bool {
	code := string(wire.Get(body, "error", "code"))
	return code == "401" || code == codeUnauthorized || wire.Get(body, "result", "_meta", "mcp/www_authenticate") != nil
}

// peek returns a short JSON body, or nil, and leaves it to be read again. It also reports a longer one, or an event stream.
func peek(resp *http.Response) (body []byte, isLong bool) {
	media, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type")) // a malformed one is none
	if media != "application/json" {
		return nil, media == "text/event-stream"
	}
	if resp.ContentLength > maxPeek {
		return nil, true
	}
	head, _ := io.ReadAll(io.LimitReader(resp.Body, maxPeek)) // the next reader gets the error again
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(head), resp.Body), resp.Body}
	if !wire.Valid(head) {
		return nil, len(head) == maxPeek
	}
	return head, false
}

// challenge returns a parameter of the response's Bearer challenge, or "".
func challenge(resp *http.Response, param string) string {
	challenges, _ := oauthex.ParseWWWAuthenticate(resp.Header.Values("WWW-Authenticate")) // a malformed one says nothing
	for _, c := range challenges {
		if c.Scheme == "bearer" && c.Params[param] != "" {
			return c.Params[param]
		}
	}
	return ""
}
