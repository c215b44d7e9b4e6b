package proxy

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/grant"
	"mcp-agent-proxy/internal/wire"
)

// A client is where a message came from, as its transport knows it.
type client struct {
	who     grant.Caller
	session *session        // nil for a modern HTTP client
	out     *outbox         // the stream that will carry the reply
	gone    <-chan struct{} // closed once the client can no longer hear or answer us there
	header  http.Header     // nil on stdio
}

// A request is one request in flight. It is the upstream.Caller of its own call.
type request struct {
	client
	p      *Proxy
	msg    wire.Message
	key    string
	caller string
	ctx    context.Context
	cancel context.CancelCauseFunc

	target       string // params.name or params.uri, where the method has one
	arguments    json.RawMessage
	meta         json.RawMessage
	modern       bool
	capabilities json.RawMessage
	logLevel     string // of a modern request

	refused  *wire.Error // why it will not be carried out
	ownState bool        // the requestState of its result is ours, not a server's
}

// accept admits a request. It does not block, so that a transport can call it in
// the order of arrival and a cancellation always finds its request. Call run next.
func (p *Proxy) accept(c client, m wire.Message) *request {
	r := &request{client: c, p: p, msg: m, key: wire.Key(m.ID)}
	r.refused = r.readParams()
	if c.session == nil {
		// Without sessions, nothing shows that two requests are one client's.
		r.caller = p.newCallerID()
		r.ctx, r.cancel = context.WithCancelCause(p.ctx)
		return r
	}
	r.caller = c.session.id
	r.ctx, r.cancel = context.WithCancelCause(c.session.ctx)
	if r.refused == nil {
		r.refused = c.session.track(r)
	}
	return r
}

// readParams finds the request's target and era, and what a modern one says of its client.
func (r *request) readParams() *wire.Error {
	nameKey := wire.NameKey(r.msg.Method)
	names, asksForTask := 0, false
	for key, value := range wire.Members(r.msg.Params) {
		if key == "_meta" {
			r.meta = value
		} else if key == "arguments" {
			r.arguments = value
		} else if key == "task" {
			asksForTask = true
		} else if nameKey != "" && strings.EqualFold(key, nameKey) {
			if names++; key == nameKey {
				r.target = wire.String(value)
			}
		}
	}

	var version, info json.RawMessage
	for key, value := range wire.Members(r.meta) {
		switch key {
		case wire.MetaProtocolVersion:
			version = value
		case wire.MetaClientInfo:
			info = value
		case wire.MetaClientCapabilities:
			r.capabilities = value
		case wire.MetaLogLevel:
			r.logLevel = wire.String(value)
		}
	}
	// A server that answered with a task would have lost its result: we serve no method that collects one.
	if asksForTask {
		r.msg.Params = wire.Delete(r.msg.Params, "task")
	}
	r.capabilities = withoutTasks(r.capabilities)

	revision := wire.String(version)
	r.modern = r.session == nil || revision != "" && (wire.IsModern(revision) || !wire.IsKnown(revision))
	if r.modern {
		if err := r.checkModern(revision, info); err != nil {
			return err
		}
	}
	// Servers differ in which of two spellings they read, so rights checked on one would not bind the other.
	if nameKey != "" && (r.target == "" || names > 1) {
		return wire.Errorf(wire.CodeInvalidParams, "%s needs params.%s, once, as a string", r.msg.Method, nameKey)
	}
	return nil
}

func withoutTasks(capabilities json.RawMessage) json.RawMessage {
	const extension = "io.modelcontextprotocol/tasks"
	extensions := wire.Get(capabilities, "extensions")
	if wire.Get(extensions, extension) != nil {
		extensions = wire.Delete(extensions, extension)
	} else if wire.Get(capabilities, "tasks") == nil {
		return capabilities
	}
	return wire.Edit(capabilities, wire.Without("tasks"), wire.With("extensions", extensions))
}

func (r *request) checkModern(revision string, info json.RawMessage) *wire.Error {
	bad := func(key string) *wire.Error {
		return wire.Errorf(wire.CodeInvalidParams, "params._meta[%q] is missing or invalid", key)
	}
	switch sent := r.header[wire.HeaderVersion]; {
	case revision == "":
		return bad(wire.MetaProtocolVersion)
	case r.header != nil && (len(sent) != 1 || sent[0] != revision):
		return wire.Errorf(wire.CodeHeaderMismatch, "header mismatch: %s must be sent once, and equal the revision in _meta", wire.HeaderVersion)
	case !wire.IsKnown(revision):
		return unsupported(revision)
	case !wire.IsObject(r.capabilities):
		return bad(wire.MetaClientCapabilities)
	case info != nil && !wire.IsObject(info):
		return bad(wire.MetaClientInfo)
	case r.logLevel != "" && wire.Severity(r.logLevel) < 0:
		return bad(wire.MetaLogLevel)
	case r.header != nil:
		return wire.CheckHeaders(r.header, r.msg, nil)
	}
	return nil
}

func unsupported(revision string) *wire.Error {
	err := wire.Errorf(wire.CodeUnsupportedVersion, "unsupported protocol version %q; use one of %s", revision, strings.Join(wire.Revisions(), ", "))
	err.Data = wire.Object(wire.With("supported", marshal(wire.Revisions())), wire.With("requested", wire.Quote(revision)))
	return err
}

// run carries the request out. A cancelled request gets no reply.
func (r *request) run() (reply wire.Message, ok bool) {
	var result json.RawMessage
	var err error
	switch {
	case r.refused != nil:
		err = r.refused
	case r.ctx.Err() != nil: // cancelled, or cut off, before it began
		err = r.ctx.Err()
	case !r.p.enter():
		err = errShutdown
	default:
		result, err = r.p.contain(r.msg.Method, r.dispatch)
		r.p.work.Done()
	}
	if r.session != nil {
		r.session.untrack(r)
	}
	cause := context.Cause(r.ctx)
	r.cancel(errClientGone)

	reply = wire.Message{ID: r.msg.ID}
	switch {
	case errors.Is(cause, context.Canceled):
		return reply, false
	case err != nil && cause != nil:
		reply.Error = wire.Errorf(wire.CodeInternal, "%v; the call may or may not have taken effect", cause)
	case err != nil:
		reply.Error = r.adaptError(err)
	default:
		reply.Result = r.adaptResult(result)
	}
	return reply, true
}

// contain turns a panic into the failure of one call.
func (p *Proxy) contain(method string, f func() (json.RawMessage, error)) (result json.RawMessage, err error) {
	defer func() {
		if v := recover(); v != nil {
			p.log.Error("a handler panicked", zap.String("method", method), zap.Any("panic", v), zap.Stack("stack"))
			result, err = nil, wire.Errorf(wire.CodeInternal, "internal error in %s; the proxy's log has the details", method)
		}
	}()
	return f()
}

// acceptBatch admits the messages of a batch, and returns the function that runs its requests side by side.
func (p *Proxy) acceptBatch(c client, batch []json.RawMessage) (run func() []wire.Message, err *wire.Error) {
	c.session.mu.Lock()
	revision := c.session.revision
	c.session.mu.Unlock()
	if revision == "" || revision > wire.Rev20250326 {
		return nil, errNoBatches()
	}
	if len(batch) == 0 || len(batch) > maxCalls {
		return nil, wire.Errorf(wire.CodeInvalidRequest, "a batch holds from 1 to %d messages", maxCalls)
	}
	var requests []*request
	var replies []wire.Message
	for _, data := range batch {
		switch m, err := wire.Parse(data); {
		case err != nil:
			if reply, ok := c.reject(m, err); ok {
				replies = append(replies, reply)
			}
		case m.IsRequest():
			requests = append(requests, p.accept(c, m))
		default:
			c.session.receive(m)
		}
	}
	return func() []wire.Message {
		var mu sync.Mutex
		var running sync.WaitGroup
		for _, r := range requests {
			running.Go(func() {
				if reply, ok := r.run(); ok {
					mu.Lock()
					defer mu.Unlock()
					replies = append(replies, reply)
				}
			})
		}
		running.Wait()
		return replies
	}, nil
}

func errNoBatches() *wire.Error {
	return wire.Errorf(wire.CodeInvalidRequest, "batches need a session of revision %s or older; send one message at a time", wire.Rev20250326)
}

// reject returns the reply to a message that was malformed or too large. If the
// message answered a question of ours, that question fails instead.
func (c client) reject(m wire.Message, err error) (reply wire.Message, ok bool) {
	failure, ok := errors.AsType[*wire.Error](err)
	if tooLarge, is := errors.AsType[*wire.TooLargeError](err); is {
		m.ID, m.Method = tooLarge.ID, tooLarge.Method
	}
	if !ok {
		failure = wire.Errorf(wire.CodeInvalidRequest, "%v", err)
	}
	reply = wire.Message{ID: m.ID, Error: failure}
	return reply, m.Method != "" || c.session == nil || !c.session.answer(reply)
}

// The methods below make a request an upstream.Caller.

func (r *request) ID() string                    { return r.caller }
func (r *request) Modern() bool                  { return r.modern }
func (r *request) Capabilities() json.RawMessage { return r.capabilities }

func (r *request) LogLevel() string {
	if r.modern {
		return r.logLevel
	}
	return r.session.level()
}

func (r *request) Notify(method string, params json.RawMessage) {
	if method == wire.NotifyMessage {
		if level := r.LogLevel(); r.modern && level == "" || !wantsLog(level, params) {
			return
		}
	}
	switch {
	case r.modern && !isNoise(method): // a modern call's stream carries nothing else
	case r.ctx.Err() == nil:
		r.out.post(notification(method, params))
	case !r.modern && method != wire.NotifyProgress:
		r.session.notify(method, params)
	}
}

func (r *request) Ask(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
	if err := wire.CheckQuestion(r.capabilities, method, params); err != nil {
		return nil, err
	}
	if r.modern { // it would have been an exchange, if it could be asked
		return nil, wire.Errorf(wire.CodeInvalidRequest, "the client cannot be asked for %s during %s", method, r.msg.Method)
	}
	if method == wire.MethodElicit && wire.String(wire.Get(params, "mode")) == "url" && wire.Get(params, "elicitationId") == nil {
		params = wire.Set(params, "elicitationId", wire.Quote(rand.Text())) // only the legacy era has it
	}
	ctx, cancel := r.p.answerDeadline(ctx, method)
	defer cancel()
	return r.session.ask(ctx, r, method, params)
}
