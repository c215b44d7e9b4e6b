package adapter

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"mcp-agent-proxy/internal/model"
	"mcp-agent-proxy/internal/task"
)

// A linkError is a request that got no whole answer.
type linkError struct {
	err   error
	began bool
}

func (e *linkError) Error() string { return e.err.Error() }

// A refusal is a provider's answer that it will not or cannot give a turn.
type refusal struct {
	status      int // for an error inside a stream, the one that it stands for
	message     string
	codes       string // its type and codes
	param       string
	shouldRetry string // the header by which a provider overrules the status
	retryAfter  time.Duration
	inStream    bool
	crowded     bool // the conversation has gathered more images than a request may hold
	began       bool
	usage       *task.Usage
}

func (r *refusal) Error() string { return r.message }

// readRefusal finds the error in any of the shapes that servers give it.
func readRefusal(body gjson.Result) *refusal {
	if body.IsArray() { // Gemini
		body = body.Get("0")
	}
	if inner := body.Get("error"); inner.IsObject() {
		body = inner
	}
	get := func(path string) string { return body.Get(path).String() }
	r := &refusal{
		message: cmp.Or(get("message"), get("error"), get("detail"), body.String()),
		codes:   strings.Join([]string{get("type"), get("code"), get("status"), get("details.error_code")}, " "),
		param:   get("param"),
		status:  int(body.Get("code").Int()),
	}
	r.message = Paragraphs(r.message, get("metadata.raw")) // OpenRouter quotes the provider behind it
	r.retryAfter, _ = time.ParseDuration(get("details.#.retryDelay|0"))
	if wait := saysWait.FindStringSubmatch(r.message); wait != nil { // inside a stream, OpenAI has no header to say it
		r.retryAfter, _ = time.ParseDuration(wait[1])
	}
	return r
}

func httpRefusal(res *http.Response, body string) *refusal {
	r := &refusal{message: body}
	if gjson.Valid(body) {
		r = readRefusal(gjson.Parse(body))
	}
	r.status, r.shouldRetry = res.StatusCode, res.Header.Get("X-Should-Retry")
	r.retryAfter = max(cmp.Or(retryAfter(res.Header), r.retryAfter), 0)
	// A gateway that tired of waiting does not stop the model behind it.
	r.began = r.status == http.StatusGatewayTimeout || r.status == 524
	if to, err := res.Location(); err == nil && r.status < http.StatusBadRequest {
		r.message = "it redirects to " + to.Scheme + "://" + to.Host + to.Path + ", and redirects are not followed"
	}
	return r
}

func retryAfter(h http.Header) time.Duration {
	const year = 365 * 24 * time.Hour // keeps a wild figure from overflowing
	wait := func(name string, unit time.Duration) time.Duration {
		if n, _ := strconv.ParseFloat(h.Get(name), 64); n > 0 {
			return time.Duration(min(n*float64(unit), float64(year)))
		}
		return 0
	}
	if at, err := http.ParseTime(h.Get("Retry-After")); err == nil {
		if now, err := http.ParseTime(h.Get("Date")); err == nil {
			return at.Sub(now) // our clock may differ
		}
		return time.Until(at)
	}
	return cmp.Or(wait("Retry-After-Ms", time.Millisecond), wait("Retry-After", time.Second))
}

var (
	saysFull = regexp.MustCompile(`context.(length|window|size|limit)|(prompt|input) is too long|input token count`)
	saysAuth = regexp.MustCompile(`authentication_error|permission_error|invalid_api_key|api key (not valid|expired)|valid api key`)
	saysPoor = regexp.MustCompile(`insufficient_quota|billing_error|credit.balance|spend_limit_(reached|exceeded)|usage_limit_exceeded|budget limit exceeded`)
	saysWait = regexp.MustCompile(`try again in (([\d.]+(ms|[hms]))+)\b`)
	saysBad  = regexp.MustCompile(`invalid|not_found|policy|mismatch|image`)
)

// streamRefusal reads an error that came after a 200, and after other events or none.
func streamRefusal(failure gjson.Result, usage *task.Usage, first bool) *refusal {
	r := readRefusal(failure)
	if r.status < http.StatusBadRequest || r.status > 599 {
		if r.status = http.StatusInternalServerError; saysBad.MatchString(r.codes) {
			r.status = http.StatusBadRequest
		}
	}
	if r.inStream = true; usage != nil && usage.Total() > 0 {
		r.usage = usage
	}
	// Only a fault in the request itself, or a quota, shows that the model never saw it.
	kind := r.kind()
	unseen := kind == model.ContextFull || kind == model.Auth || strings.Contains(r.codes, "rate_limit_exceeded") ||
		kind == model.Rejected && (first || strings.Contains(r.codes, "image"))
	r.began = r.usage != nil || !unseen
	return r
}

func (r *refusal) words() string { return strings.ToLower(r.codes + " " + r.message) }

func (r *refusal) outOfCredit() bool {
	if r.status == http.StatusPaymentRequired {
		return r.retryAfter == 0 // else OpenRouter only wants the requests in flight to end first
	}
	return saysPoor.MatchString(r.words())
}

func (r *refusal) kind() model.Kind {
	switch s, words := r.status, r.words(); {
	case s == http.StatusUnauthorized, s == http.StatusForbidden, r.outOfCredit(), saysAuth.MatchString(words):
		return model.Auth
	case r.crowded, s == http.StatusRequestEntityTooLarge, s != http.StatusTooManyRequests && saysFull.MatchString(words),
		strings.Contains(words, "request too large"): // for a whole minute's quota, so waiting is of no use
		return model.ContextFull
	case r.shouldRetry == "false":
		return model.Rejected
	case r.shouldRetry == "true", s == http.StatusRequestTimeout, s == http.StatusConflict, s == http.StatusPaymentRequired, s == http.StatusTooManyRequests,
		s >= http.StatusInternalServerError && s != http.StatusNotImplemented:
		return model.Transient
	}
	return model.Rejected
}

// explain turns a failed exchange into the error that Generate promises.
func (m *Model) explain(ctx context.Context, err error) *model.Error {
	s := m.settings
	address := "providers." + s.Provider + ".baseUrl"
	e := &model.Error{Kind: model.Transient, Cause: ctx.Err()}
	var what, advice string
	if r, ok := errors.AsType[*refusal](err); ok {
		e.Kind, e.RetryAfter, e.Began, e.Usage = r.kind(), r.retryAfter, r.began, r.usage
		if what = fmt.Sprintf("HTTP %d: ", r.status); r.inStream {
			what = ""
		}
		what += cmp.Or(strings.TrimSpace(r.message), http.StatusText(r.status))
		key := cmp.Or(s.KeySetting, "providers."+s.Provider+".apiKey")
		switch {
		case r.outOfCredit():
			advice = "add credit to, or raise the spending limit of, the account whose key is in " + key
		case e.Kind == model.Auth && s.APIKey == "":
			advice = "no key was sent, so set " + key
		case e.Kind == model.Auth:
			advice = "check the key in " + key
		case r.status == http.StatusNotFound:
			advice = "check the model's name, and " + address
		case r.status < http.StatusBadRequest:
			advice = "correct " + address
		}
	} else if l, ok := errors.AsType[*linkError](err); ok {
		what, e.Began = l.Error(), l.began
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](l.err)
		switch {
		case e.Cause != nil:
			what = context.Cause(ctx).Error()
		case untrusted || errors.Is(l.err, http.ErrSchemeMismatch):
			e.Kind, advice = model.Rejected, "check "+address+" and the server's certificate"
		case strings.Contains(what, "invalid header field"):
			e.Kind, advice = model.Rejected, "the key or one of the provider's headers holds a character that HTTP forbids"
		case !l.began:
			advice = "check that the server is running, and " + address
		}
	}
	e.Message = "model " + m.origin + ": " + task.OneLine(m.redact(what), 1000)
	if advice != "" {
		e.Message = strings.TrimSuffix(e.Message, ".") + "; " + advice
	}
	return e
}

// redact hides the secrets that a server may have quoted.
func (m *Model) redact(text string) string {
	hide := func(secret string) {
		if len(secret) >= 8 { // a shorter one is a placeholder, and may be part of any word
			text = strings.ReplaceAll(text, secret, "[hidden]")
		}
	}
	hide(m.settings.APIKey)
	for _, value := range m.settings.Headers {
		hide(value[strings.LastIndexByte(value, ' ')+1:])
	}
	_, query, _ := strings.Cut(m.settings.BaseURL, "?")
	for pair := range strings.SplitSeq(query, "&") {
		hide(pair[strings.IndexByte(pair, '=')+1:])
	}
	return text
}
