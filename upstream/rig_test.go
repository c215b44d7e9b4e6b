package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/testenv"
	"mcp-agent-proxy/internal/wire"
	"mcp-agent-proxy/upstream/client"
)

type (
	M       = map[string]any
	servers = map[string]M
)

const eventStream = "text/event-stream"

// A rig is a fleet under test and one window's session on it, with what they have logged and announced.
type rig struct {
	*Holder
	fleet   *Fleet
	t       testing.TB
	dir     string
	environ []string
	logs    *observer.ObservedLogs
	sites   []*site
	cancels []func() // of its subscriptions

	record  sync.Mutex
	tools   string // as last announced
	changes []change
}

// A change is a notification that the rig's client would get.
type change struct{ method, uri, params string }

func newRig(t testing.TB) *rig {
	core, logs := observer.New(zap.DebugLevel)
	r := &rig{fleet: NewFleet(Options{Log: zap.New(core), Version: "1"}), t: t, dir: t.TempDir(), environ: testenv.Env(t), logs: logs}
	own := r.fleet.Open(Client{})
	r.Holder = own
	r.fleet.AwaitClient()
	r.fleet.Watch(func() {
		now := toolNames(own.Current())
		r.record.Lock()
		defer r.record.Unlock()
		if now != r.tools {
			r.tools = now
			r.changes = append(r.changes, change{method: wire.NotifyToolsChanged})
		}
	})
	t.Cleanup(func() {
		r.Close()
		for _, s := range r.sites {
			s.server.Close()
		}
		if log := r.logged(); t.Failed() {
			t.Log(log[max(0, len(log)-4000):])
		}
	})
	return r
}

// bubble runs a test in simulated time, on a network that exists only in memory.
func bubble(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.fleet.pool.env.dial = r.dialSite
		test(t, r)
	})
}

func (r *rig) dialSite(_ context.Context, _, address string) (net.Conn, error) {
	for _, s := range r.sites {
		if strings.Contains(s.url, address+"/") && !s.away.Load() {
			ours, theirs := net.Pipe()
			s.accepted <- theirs
			return ours, nil
		}
	}
	return nil, errors.New("connection refused")
}

// load goes through the real config reader, which finds the secrets.
func (r *rig) load(entries servers, more ...M) *config.Config {
	r.t.Helper()
	file := M{"mcpServers": entries}
	for _, settings := range more {
		for key, value := range settings {
			file[key] = value
		}
	}
	data, _ := json.Marshal(file)
	path := filepath.Join(r.dir, "config.json")
	os.WriteFile(path, data, 0o600)
	cfg, err := config.Load(config.Flags{Config: path, StateDir: filepath.Join(r.dir, "state"), Workspace: r.dir}, r.environ)
	if err != nil {
		r.t.Fatal(err)
	}
	return cfg
}

func (r *rig) start(entries servers, more ...M) *rig {
	r.t.Helper()
	r.Apply(r.load(entries, more...))
	r.Wait(r.t.Context())
	return r
}

// again closes the fleet, and applies entries to a new one with the same state directory.
func (r *rig) again(entries servers) *rig {
	r.Close()
	next := newRig(r.t)
	next.dir, next.fleet.pool.env.dial = r.dir, r.fleet.pool.env.dial
	next.Apply(next.load(entries))
	return next
}

// process returns the entry that runs f as a child process.
func (r *rig) process(f *fake, more ...any) M {
	f.Journal = filepath.Join(r.t.TempDir(), "journal")
	options, _ := json.Marshal(f)
	self, _ := os.Executable()
	return with(M{"command": self, "env": M{"FAKE_SERVER": string(options)}, "startupTimeout": testenv.Patience.String()}, more...)
}

func with(entry M, pairs ...any) M {
	for pair := range slices.Chunk(pairs, 2) {
		entry[pair[0].(string)] = pair[1]
	}
	return entry
}

func (r *rig) Apply(cfg *config.Config) { r.fleet.Apply(cfg) }
func (r *rig) Close()                   { r.fleet.Close() }

// conn returns the latest connection of the rig's instance of a server.
func (r *rig) conn(server string) *client.Conn {
	inst, _ := r.roster.Load().byName[server].instanceOf(r.session)
	return inst.current.Load().conn
}

// forward sends a request as the gateway would. The caller is nil for a run of the rig's session.
func (r *rig) forward(ctx context.Context, from *user, method string, params raw) (raw, error) {
	holder := r.Holder
	var caller Caller
	if from != nil {
		holder, caller = cmp.Or(from.holder, holder), from
	}
	return forwardAs(ctx, holder, caller, method, params)
}

func forwardAs(ctx context.Context, holder *Holder, caller Caller, method string, params raw) (raw, error) {
	if method != wire.MethodCallTool {
		return holder.Forward(ctx, method, params, caller)
	}
	tool, err := holder.FindTool(ctx, wire.String(wire.Get(params, "name")))
	if err != nil {
		return nil, err
	}
	return holder.CallOrTask(ctx, tool, params, caller, nil)
}

func (r *rig) callTool(name string, args raw) (raw, error) {
	params, err := CallParams(name, args)
	if err != nil {
		return nil, err
	}
	return r.forward(r.t.Context(), nil, wire.MethodCallTool, params)
}

func (r *rig) subscribe(uri string) error {
	cancel, err := r.Subscribe(r.t.Context(), uri, func(_ string, params raw) {
		r.record.Lock()
		defer r.record.Unlock()
		r.changes = append(r.changes, change{wire.NotifyResourceUpdated, uri, string(params)})
	})
	r.cancels = append(r.cancels, cancel)
	return err
}

// unsubscribe ends the oldest subscription.
func (r *rig) unsubscribe() {
	r.cancels[0]()
	r.cancels = r.cancels[1:]
}

func (r *rig) try(name, args string) (gjson.Result, error) {
	result, err := r.callTool(name, raw(args))
	return gjson.ParseBytes(result), err
}

func (r *rig) call(name, args string) gjson.Result {
	r.t.Helper()
	result, err := r.try(name, args)
	if err != nil {
		r.t.Fatalf("call %s: %v", name, err)
	}
	return result
}

func (r *rig) send(caller *user, method, params string) gjson.Result {
	r.t.Helper()
	result, err := r.forward(r.t.Context(), caller, method, raw(params))
	if err != nil {
		r.t.Errorf("%s %s: %v", method, params, err)
	}
	return gjson.ParseBytes(result)
}

func (r *rig) callAs(caller *user, name, args string) string {
	r.t.Helper()
	return textOf(r.send(caller, wire.MethodCallTool, fmt.Sprintf(`{"name":%q,"arguments":%s}`, name, args)))
}

// begin starts a call, and returns how to wait for it and how to cancel it.
func (r *rig) begin(caller *user, name, args string) (wait func() error, cancel func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	done := make(chan error, 1)
	go func() {
		_, err := r.forward(ctx, caller, wire.MethodCallTool, jsonf(`{"name":%q,"arguments":%s}`, name, args))
		done <- err
	}()
	return func() error { return <-done }, cancel
}

func textOf(result gjson.Result) string { return result.Get("content.0.text").Str }

func (r *rig) status(name string) Status {
	all := r.fleet.Status()
	return all[slices.IndexFunc(all, func(s Status) bool { return s.Name == name })]
}

// expect checks a server's state and its count of restarts.
func (r *rig) expect(name, state string, restarts int) {
	r.t.Helper()
	if s := r.status(name); s.State != state || s.Restarts != restarts {
		r.t.Errorf("status = %+v, want %s after %d restarts", s, state, restarts)
	}
}

func (r *rig) told(method string) (changes []change) {
	r.record.Lock()
	defer r.record.Unlock()
	return slices.DeleteFunc(slices.Clone(r.changes), func(c change) bool { return c.method != method })
}

func (r *rig) logged() string {
	var all strings.Builder
	for _, entry := range r.logs.All() {
		fmt.Fprintln(&all, entry.Time.Format("04:05.000"), entry.Message, entry.ContextMap())
	}
	return all.String()
}

func toolNames(c *Catalog) string {
	var names []string
	for _, t := range c.Tools {
		names = append(names, t.Name)
	}
	return strings.Join(names, " ")
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from: %.2000s", part, got)
		}
	}
}

func fails(t *testing.T, err, kind error, parts ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("error = %v, want one that is %q", err, kind)
	}
	contains(t, err.Error(), parts...)
}

// A user is a Caller that answers every question with its own name.
type user struct {
	holder      *Holder // nil for the rig's own
	name, level string
	modern      bool
	ask         func(context.Context) (raw, error)

	mu    sync.Mutex
	heard []string
}

func (c *user) Modern() bool             { return c.modern }
func (c *user) ResultLease() *wire.Lease { return nil }
func (c *user) LogLevel() string         { return c.level }

func (c *user) Notify(method string, params raw) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heard = append(c.heard, method+" "+string(params))
}

func (c *user) Ask(ctx context.Context, method string, params raw) (raw, error) {
	if c.Notify(method, params); c.ask != nil {
		return c.ask(ctx)
	}
	return jsonf(`{"by":%q}`, c.name), nil
}

func (c *user) all() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Join(c.heard, "\n")
}

// userPeer is a user outside its calls.
type userPeer struct{ user *user }

func (p userPeer) Notify(_, method string, params raw) { p.user.Notify(method, params) }

func (p userPeer) Ask(ctx context.Context, _, method string, params raw) (raw, error) {
	return p.user.Ask(ctx, method, params)
}

// connect opens a session for a user, whose principal is its name up to any slash.
func (r *rig) connect(name string, kind ClientKind, capabilities string) *user {
	principal, _, _ := strings.Cut(name, "/")
	u := &user{name: name, holder: r.fleet.Open(Client{Kind: kind, Principal: principal, Capabilities: raw(capabilities)})}
	u.holder.SetPeer(userPeer{u})
	return u
}

// A site serves a fake over HTTP, in a bubble.
type site struct {
	*fake
	url      string
	server   *http.Server
	accepted chan net.Conn
	closed   chan struct{}
	away     atomic.Bool
	session  atomic.Int32 // the only one that it knows
	shared   bool         // it keeps no sessions, so all its clients are one to it
	hook     atomic.Pointer[func(http.ResponseWriter, *http.Request, wire.Message) bool]
	open     sync.Map // of net.Conn
	requests []time.Time
}

func (r *rig) site(f *fake) *site {
	s := &site{fake: f, url: fmt.Sprintf("http://127.0.0.1:%d/mcp", 1+len(r.sites)), accepted: make(chan net.Conn, 64), closed: make(chan struct{})}
	f.broadcast = func(wire.Message) {}
	s.server = &http.Server{Handler: s, ConnState: func(c net.Conn, _ http.ConnState) { s.open.Store(c, true) }}
	go s.server.Serve(s)
	r.sites = append(r.sites, s)
	return s
}

func (s *site) entry(more ...any) M { return with(M{"url": s.url}, more...) }

// intercept lets hook see each request first. It reports whether it has answered.
func (s *site) intercept(hook func(http.ResponseWriter, *http.Request, wire.Message) bool) {
	s.hook.Store(&hook)
}

// hangUp cuts every connection.
func (s *site) hangUp() {
	synctest.Wait() // for those that are being opened
	for c := range s.open.Range {
		c.(net.Conn).Close()
	}
	synctest.Wait()
}

func (s *site) times() []time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *site) Addr() net.Addr { return &net.TCPAddr{} }
func (s *site) Close() error   { close(s.closed); return nil }

func (s *site) Accept() (net.Conn, error) {
	select {
	case c := <-s.accepted:
		return c, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

// stream returns a function that sends events on w, until end is called.
func stream(w http.ResponseWriter) (send func(wire.Message), end func()) {
	turn, ended := make(chan bool, 1), false
	w.Header().Set("Content-Type", eventStream)
	send = func(m wire.Message) {
		if turn <- true; !ended {
			fmt.Fprintf(w, "data: %s\n\n", m.Append(nil))
			http.NewResponseController(w).Flush()
		}
		<-turn
	}
	return send, func() { turn <- true; ended = true; <-turn }
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	m, _ := wire.Parse(body)
	s.set(func() { s.requests = append(s.requests, time.Now()) })
	if hook := s.hook.Load(); hook != nil && (*hook)(w, r, m) {
		return
	}
	send, end := stream(w)
	defer end()
	session := r.Header.Get(wire.HeaderSession)
	switch {
	case s.shared:
	case m.Method == wire.MethodInitialize:
		w.Header().Set(wire.HeaderSession, fmt.Sprint(s.session.Add(1)))
	case s.Modern && session == "":
		if err := wire.CheckHeaders(r.Header, m, nil); err != nil {
			http.Error(w, err.Message, http.StatusBadRequest)
			return
		}
	case session == "":
		http.Error(w, "no session", http.StatusBadRequest)
		return
	case session != fmt.Sprint(s.session.Load()):
		http.NotFound(w, r)
		return
	}
	switch {
	case r.Method == http.MethodDelete:
		s.set(func() { s.note("DELETE") })
	case r.Method == http.MethodGet:
		s.set(func() {
			http.NewResponseController(w).Flush() // before anyone else can write
			s.broadcast = send
			s.note("GET")
		})
		<-r.Context().Done()
	case m.IsRequest():
		s.handle(s.hear(r.Context(), m), m, send)
	default:
		s.hear(r.Context(), m)
		w.WriteHeader(http.StatusAccepted)
	}
}

// pass lets simulated time go by.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
