package upstream

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"unicode"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wire"
)

// Why a connection ended, where that decides what happens next.
var (
	errStopped     = errors.New("was stopped, because the config changed or the proxy is shutting down")
	errStrays      = errors.New("was restarted to end calls that were abandoned and may still have been running, so that its questions can reach clients again")
	errSessionLost = errors.New("has forgotten the session")
)

// A failure says why a request got no answer.
type failure struct {
	kind  error // ErrUndelivered or ErrUnknownOutcome
	cause error // reads on from the server's name
	final bool  // another try would end the same way
}

func (f *failure) Error() string   { return f.cause.Error() }
func (f *failure) Unwrap() []error { return []error{f.kind, f.cause} }

func undelivered(cause error) *failure    { return &failure{kind: ErrUndelivered, cause: cause} }
func unknownOutcome(cause error) *failure { return &failure{kind: ErrUnknownOutcome, cause: cause} }

func (f *failure) forGood() *failure {
	f.final = true
	return f
}

// A worded error has a text of its own, and is its cause to errors.Is.
type worded struct {
	text  string
	cause error
}

func (w *worded) Error() string { return w.text }
func (w *worded) Unwrap() error { return w.cause }

func wordf(cause error, format string, args ...any) error {
	return &worded{fmt.Sprintf(format, args...), cause}
}

// explain words a failure for the caller. Any other error stays as it is, unless the server has quoted a secret in it.
func (s *server) explain(err error) error {
	f, ok := errors.AsType[*failure](err)
	if refusal, refused := errors.AsType[*wire.Error](err); refused && !ok {
		masked := &wire.Error{Code: refusal.Code, Message: s.redact(refusal.Message)}
		if data := raw(s.redact(string(refusal.Data))); wire.Valid(data) { // not if the secret stood there as a number
			masked.Data = data
		}
		return masked
	} else if !ok {
		return err
	}
	outcome := "The request was not delivered"
	if errors.Is(f.kind, ErrUnknownOutcome) {
		outcome = "The request may or may not have taken effect"
	}
	return wordf(f, "%s: server %q %s", outcome, s.name, s.redact(f.cause.Error()))
}

// An advised error ends with the next step, which Status also gives alone.
type advised struct {
	cause error
	next  string
}

func (a *advised) Error() string { return a.cause.Error() + "; " + a.next }
func (a *advised) Unwrap() error { return a.cause }

// advise adds a next step to a cause. The step's %s is this server's entry in the config.
func (s *server) advise(cause error, next string) error {
	return &advised{cause, fmt.Sprintf(next, "mcpServers."+s.name)}
}

// withAdvice adds the next step to the failure of a remote server's start, where the cause points to one.
func (s *server) withAdvice(err error) error {
	status, _ := errors.AsType[*statusError](err)
	network, _ := errors.AsType[*net.OpError](err)
	switch {
	case status != nil && status.code == http.StatusForbidden:
		return s.advise(err, "check the rights of the login, or of the key in %s.headers")
	case status != nil && status.code == http.StatusNotFound:
		return s.advise(err, "check the path in %s.url, which often ends in /mcp or /sse")
	case network != nil && network.Op == "dial":
		return s.advise(err, "check that it is running at %s.url")
	}
	return err
}

var terminalEscape = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("\x1b\\[[0-9;?]*[ -/]*[@-~]") })

// maxQuoted is how much of a line from a server is looked at. It is far more
// than is shown, so that a secret is masked before it could be cut in two.
const maxQuoted = 16 << 10

// quote makes text from a server fit for one line of a log or an error.
func (s *server) quote(text []byte) string {
	line := terminalEscape().ReplaceAllString(string(text[:min(len(text), maxQuoted)]), "")
	line = strings.Map(func(c rune) rune {
		if unicode.IsControl(c) {
			return ' '
		}
		return c
	}, s.redact(line))
	return task.Clip(strings.TrimSpace(line), 500)
}

// contain, when deferred, keeps a panic to the message that caused it.
func (s *server) contain(err *error) {
	if v := recover(); v != nil {
		s.log.Error("a handler panicked", zap.String("panic", s.redact(fmt.Sprint(v))), zap.Stack("stack"))
		if err != nil {
			*err = errors.New("internal error; the proxy's log has the details")
		}
	}
}
