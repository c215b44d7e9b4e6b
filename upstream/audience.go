package upstream

import (
	"context"
	"errors"
	"slices"
	"sync"

	"mcp-agent-proxy/internal/wire"
	"mcp-agent-proxy/upstream/client"
)

// maxElicitations bounds the URL elicitations that one instance remembers.
const maxElicitations = 1024

// An audience is the sessions that one instance serves. It decides which of them gets what the server asks or says.
//
// A message is for the one session that has calls in flight. With none in flight, it is for
// the only session that the instance has had. If neither names one session, nobody gets it.
type audience struct {
	server string

	mu       sync.Mutex
	sessions []*session
	firstID  uint64 // of the first session since the last reset
	mixed    bool   // another has joined since
	// elicitations says how to tell that a URL elicitation is complete, by its id.
	elicitations map[string]func(method string, params raw)
}

func (a *audience) add(s *session) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if slices.Contains(a.sessions, s) {
		return
	}
	a.sessions = append(slices.Clip(a.sessions), s)
	if a.firstID == 0 {
		a.firstID = s.id
	}
	a.mixed = a.mixed || s.id != a.firstID
}

func (a *audience) remove(s *session) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sessions = slices.DeleteFunc(slices.Clone(a.sessions), func(other *session) bool { return other == s })
}

// reset forgets the sessions that have left, for an instance that passes to another.
func (a *audience) reset() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.firstID, a.mixed, a.elicitations = 0, false, nil
}

// all returns the sessions. The slice is never changed.
func (a *audience) all() []*session {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.sessions
}

// recipient returns the session that a message is for, or nil, and that session's calls on which a message can travel.
func (a *audience) recipient(from []client.Origin) (*session, []client.Origin) {
	a.mu.Lock()
	defer a.mu.Unlock()
	id := a.firstID
	if len(from) > 0 {
		id = from[0].Session
	} else if a.mixed {
		return nil, nil
	}
	i := slices.IndexFunc(a.sessions, func(s *session) bool { return s.id == id })
	if i < 0 || slices.ContainsFunc(from, func(o client.Origin) bool { return o.Session != id }) {
		return nil, nil
	}
	return a.sessions[i], slices.DeleteFunc(from, func(o client.Origin) bool { return o.Cancelled || o.Caller == nil })
}

// ask puts a server's request to its recipient.
func (a *audience) ask(ctx context.Context, m wire.Message, from []client.Origin) (raw, error) {
	if runs := elicitingRuns(m, from); len(runs) > 0 {
		result, _, err := askInTurn(ctx, runs, func(run client.Origin) (raw, error) { return run.Elicit(ctx, m.Method, m.Params) })
		return result, err
	}
	s, calls := a.recipient(from)
	if s == nil {
		return nil, wire.CannotAsk(m.Method, "no client can be asked for %s: the calls in flight on this instance are not those of exactly one client; "+
			"call again once the others have ended (a cancelled one counts for %v)", m.Method, client.CancelledTime)
	}
	// A request that travels on a call ends with it, so where several could have caused it, the session's own stream is better.
	if len(calls) != 1 {
		a.expectCompletion(m.Params, a.notifier(s, calls))
		result, err := s.ask(ctx, a.server, m.Method, m.Params)
		if !errors.Is(err, ErrUnreachable) {
			return result, err
		}
	}
	if len(calls) == 0 {
		return nil, cannotAsk(m.Method)
	}
	result, allEnded, err := askInTurn(ctx, calls, func(call client.Origin) (raw, error) {
		a.expectCompletion(m.Params, call.Caller.Notify)
		return call.Caller.Ask(ctx, m.Method, m.Params)
	})
	if allEnded && len(calls) == 1 {
		if result, late := s.ask(ctx, a.server, m.Method, m.Params); !errors.Is(late, ErrUnreachable) {
			return result, late
		}
	}
	return result, err
}

// askInTurn asks on one call after another, since a call that ends without the answer was not the one that caused the request.
func askInTurn(ctx context.Context, calls []client.Origin, ask func(client.Origin) (raw, error)) (result raw, allEnded bool, err error) {
	for _, call := range calls {
		result, err = ask(call)
		if err == nil || ctx.Err() != nil || !call.Ended() {
			return result, false, err
		}
	}
	return nil, true, err
}

// elicitingRuns returns the live calls that may have caused a request, if it is an elicitation and they are all runs'.
func elicitingRuns(m wire.Message, from []client.Origin) []client.Origin {
	if m.Method != wire.MethodElicit || slices.ContainsFunc(from, func(o client.Origin) bool { return o.Elicit == nil || o.Session != from[0].Session }) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(from), func(o client.Origin) bool { return o.Cancelled })
}

func cannotAsk(method string) *wire.Error {
	return wire.CannotAsk(method, "no client can be asked for %s: %v", method, ErrUnreachable)
}

// notifier returns the way to notify a session: on its newest call, or else on its own stream.
func (a *audience) notifier(s *session, calls []client.Origin) func(method string, params raw) {
	if len(calls) > 0 {
		return calls[0].Caller.Notify
	}
	return func(method string, params raw) {
		if peer := s.currentPeer(); peer != nil {
			peer.Notify(a.server, method, params)
		}
	}
}

// notify passes a server's notification to its recipients.
func (a *audience) notify(m wire.Message, from []client.Origin) {
	switch m.Method {
	case wire.NotifyResourceUpdated:
		for _, s := range a.all() {
			s.subscriptions.notify(a.server, m.Params)
		}
	case wire.NotifyElicitationComplete:
		id := wire.String(wire.Get(m.Params, "elicitationId"))
		a.mu.Lock()
		notify := a.elicitations[id]
		delete(a.elicitations, id)
		a.mu.Unlock()
		if notify != nil {
			notify(m.Method, m.Params)
		}
	default:
		s, calls := a.recipient(from)
		if s != nil && (len(calls) > 0 || m.Method == wire.NotifyMessage) {
			a.notifier(s, calls)(m.Method, m.Params)
		}
	}
}

// expectCompletion remembers who is to hear that a URL elicitation is complete, if params describe one.
func (a *audience) expectCompletion(params raw, notify func(method string, params raw)) {
	id := wire.String(wire.Get(params, "elicitationId"))
	if id == "" {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.elicitations == nil || len(a.elicitations) >= maxElicitations { // servers need not send the notice, so most of these will never get one
		a.elicitations = map[string]func(string, raw){}
	}
	a.elicitations[id] = notify
}

// logLevel returns the least severe level that a session wants, or "".
func (a *audience) logLevel() (lowest string) {
	for _, s := range a.all() {
		level := s.wantedLogLevel()
		if level != "" && (lowest == "" || wire.Severity(level) < wire.Severity(lowest)) {
			lowest = level
		}
	}
	return lowest
}

// subscribed returns the URIs, as the server knows them, that the sessions subscribe to.
func (a *audience) subscribed() map[string]bool {
	uris := map[string]bool{}
	for _, s := range a.all() {
		for _, sub := range s.subscriptions.on(a.server) {
			uris[sub.original] = true
		}
	}
	return uris
}
