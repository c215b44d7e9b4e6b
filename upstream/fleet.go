package upstream

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
)

const (
	// firstListTime is how long after its start a list waits for a server of which nothing is cached.
	firstListTime = 8 * time.Second
	// freshListTime is how long a list waits for a running server to tell its own.
	freshListTime = time.Second
	// quietListAge is how old the tools of a server that announces no changes may get, before a list has them read again.
	quietListAge = 10 * time.Second
)

// A Fleet is the supervised servers of one config.
type Fleet struct {
	log       *zap.Logger
	reserved  func(*config.Config) []string
	onCall    func(server, tool string, took time.Duration, failed bool)
	id        string
	userAgent string
	info      raw // our clientInfo
	ownMeta   raw // the _meta of our own modern requests
	dial      func(ctx context.Context, network, address string) (net.Conn, error)
	wallClock func() time.Time // unlike timers, it runs while the machine sleeps

	ctx  context.Context // ends on Close
	stop context.CancelFunc
	work sync.WaitGroup

	config   atomic.Pointer[config.Config]
	catalog  atomic.Pointer[Catalog] // nil when it must be built again
	watchers atomic.Pointer[[]*func(Change)]
	sole     atomic.Pointer[Caller]
	level    atomic.Pointer[string]
	conns    atomic.Uint64
	stale    chan struct{} // wakes announce

	// mu guards the fields below, and changes to config, catalog and watchers.
	mu            sync.Mutex
	servers       map[string]*server // replaced, never edited
	subscriptions map[string]*subscription
}

// NewFleet returns a fleet with no servers. The caller must Close it.
func NewFleet(o Options) *Fleet {
	version := cmp.Or(o.Version, "unknown")
	f := &Fleet{
		log: cmp.Or(o.Log, zap.NewNop()), reserved: o.Reserved, onCall: o.OnCall, id: rand.Text(), userAgent: Name + "/" + version,
		info:          wire.Object(wire.With("name", wire.Quote(Name)), wire.With("version", wire.Quote(version))),
		dial:          (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		wallClock:     func() time.Time { return time.Now().Round(0) },
		stale:         make(chan struct{}, 1),
		subscriptions: map[string]*subscription{},
	}
	f.ownMeta = wire.Object(wire.With(wire.MetaProtocolVersion, wire.Quote(wire.Latest)), wire.With(wire.MetaClientInfo, f.info), wire.With(wire.MetaClientCapabilities, wire.Object()))
	f.config.Store(&config.Config{})
	f.watchers.Store(new([]*func(Change)))
	f.ctx, f.stop = context.WithCancel(context.Background())
	f.work.Go(f.announce)
	return f
}

// Apply puts a config into force, without waiting for any server. It restarts only those that must be started differently.
func (f *Fleet) Apply(cfg *config.Config) {
	defer f.emit(Change{Kind: StatusChanged})
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ctx.Err() != nil {
		return
	}
	if f.servers == nil && cfg.StateDir != "" {
		defer f.work.Go(func() { pruneCache(cfg.StateDir) })
	}
	f.config.Store(cfg)
	before, mark := f.servers, loopMark(cfg)
	f.servers = map[string]*server{}
	for name, spec := range cfg.Servers {
		env := environ(cfg, spec)
		launch := digest(identity(spec), env)
		if old := before[name]; old != nil && old.launch == launch {
			old.spec.Store(&spec)
			f.servers[name] = old
		} else {
			f.servers[name] = f.startServer(name, spec, launch, append(env, mark), old)
		}
	}
	f.catalog.Store(nil)
	wait.Wake(f.stale)
	for name, old := range before {
		if f.servers[name] != old {
			old.stop()
		}
	}
}

func (f *Fleet) startServer(name string, spec config.Server, launch string, env []string, old *server) *server {
	s := &server{
		f: f, name: name, born: f.config.Load(), environ: env, launch: launch, since: time.Now(), log: f.log.With(zap.String("server", name)),
		tried: make(chan struct{}), stopped: make(chan struct{}), wanted: make(chan struct{}, 1), changed: make(chan struct{}), state: Starting,
	}
	s.ctx, s.stop = context.WithCancel(f.ctx)
	s.spec.Store(&spec)
	s.offer.Store(&offer{})
	if s.isDisabled() {
		if s.state = Disabled; spec.Problem != "" {
			s.lastErr = fmt.Errorf("cannot start: %s", spec.Problem)
			s.log.Warn(s.redact(s.lastErr.Error()))
		}
	} else if s.saved = s.load(); s.saved != nil {
		s.offer.Store(s.saved)
	} else if old != nil {
		s.offer.Store(&offer{lists: old.offer.Load().lists, instructions: old.offer.Load().instructions, borrowed: true})
	}
	s.cached = s.offer.Load().lists[tools].isKnown()
	var predecessor <-chan struct{}
	if old != nil {
		predecessor = old.stopped
	}
	f.work.Go(func() { s.supervise(predecessor) })
	return s
}

// Close stops every server, and returns when their processes are gone.
func (f *Fleet) Close() {
	f.mu.Lock()
	f.stop()
	f.mu.Unlock()
	f.work.Wait()
}

// Wait waits until the first start of every server has succeeded or failed. The error is the context's.
func (f *Fleet) Wait(ctx context.Context) error {
	for {
		servers := f.Current().servers
		for _, s := range servers {
			select {
			case <-s.tried:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if slices.Equal(servers, f.Current().servers) {
			return nil
		}
	}
}

// Status describes every server, sorted by name.
func (f *Fleet) Status() []Status {
	catalog := f.Current()
	counts := map[string]int{}
	for i := range catalog.Tools {
		counts[catalog.Tools[i].Server]++
	}
	all := []Status{}
	for _, s := range catalog.servers {
		status := s.status()
		status.Tools = counts[s.name]
		all = append(all, status)
	}
	return all
}

// Current returns the catalog as it is. It returns the same one until something changes.
func (f *Fleet) Current() *Catalog {
	if c := f.catalog.Load(); c != nil {
		return c
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.catalog.Load() == nil {
		var reserved []string
		if f.reserved != nil {
			reserved = f.reserved(f.config.Load())
		}
		f.catalog.Store(buildCatalog(f.config.Load(), f.servers, reserved))
	}
	return f.catalog.Load()
}

// Catalog is Current, after a bounded wait for the servers that are starting and of which nothing is cached.
func (f *Fleet) Catalog(ctx context.Context) *Catalog {
	for _, s := range f.Current().servers {
		if !s.cached {
			wait.For(ctx, s.tried, firstListTime-time.Since(s.since))
		}
	}
	return f.Current()
}

// Fresh is Catalog for a client that asks for a list by the given method. It also
// waits, briefly, for changes that have been announced, and looks for those that would not be.
func (f *Fleet) Fresh(ctx context.Context, method string) *Catalog {
	servers := f.Catalog(ctx).servers
	for kind, about := range kinds {
		if about.method == method {
			refresh(ctx, servers, listKind(kind), false)
		}
	}
	return f.Current()
}

// refresh brings one list of some servers up to date. Missing says that a client has named something that is not in it.
func refresh(ctx context.Context, servers []*server, kind listKind, missing bool) {
	var rounds []*round
	for _, s := range servers {
		c := s.conn.Load()
		if !c.isOpen() || !c.agreed.Load().can(kinds[kind].capability) {
			continue
		}
		quiet := !c.agreed.Load().can(kinds[kind].capability, "listChanged")
		switch r := c.listers[kind].pending(); {
		case r != nil && time.Since(r.asked) >= freshListTime: // it is busy, and has held up a list already
		case missing, kind == resources, quiet && kind != tools: // resources change without notice, whatever a server declares
			rounds = append(rounds, c.relist(kind, 0))
		case r != nil:
			rounds = append(rounds, r)
		case quiet && c.listers[kind].age() >= quietListAge:
			c.relist(kind, 0) // tools seldom change, so a notice afterwards will do
		}
	}
	for _, r := range rounds {
		wait.For(ctx, r.done, freshListTime-time.Since(r.asked))
	}
}
