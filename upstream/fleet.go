package upstream

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/upstream/catalog"
)

const defaultMaxInstances = 8

// Options configure a Fleet. All are optional.
type Options struct {
	// Pool runs the instances. If it is nil, the fleet has a pool of its own, made with Log and Version.
	Pool    *Pool
	Log     *zap.Logger
	Version string
	// Lazy makes "lazy" the default of a server's start.
	Lazy bool
	// Reserved returns the names of the proxy's own tools under a config. A server's tool that wants one gets its hashed name.
	Reserved func(*config.Config) []string
	// Hidden reports the tools that no client gets to see, which a Status does not count.
	Hidden func(*config.Config, Tool) bool
}

// A Fleet is the servers of one config, and the sessions that use them.
type Fleet struct {
	options     Options
	pool        *Pool
	roster      atomic.Pointer[roster]
	overview    atomic.Pointer[view]
	sessionless sessionlessTable // its lock is taken before mu

	ctx  context.Context // ends on Close
	stop context.CancelFunc
	work sync.WaitGroup

	mu          sync.Mutex // also orders changes of roster
	awaitClient bool
	sessions    map[*session]bool
	watchers    map[*func()]bool
}

// NewFleet returns a fleet with no servers. The caller must Close it.
func NewFleet(o Options) *Fleet {
	f := &Fleet{options: o, pool: o.Pool, sessions: map[*session]bool{}, watchers: map[*func()]bool{}}
	f.sessionless.sessions = map[string][]sessionlessEntry{}
	if f.pool == nil {
		f.pool = NewPool(o.Log, o.Version)
	}
	f.roster.Store(&roster{config: &config.Config{}, options: o})
	f.ctx, f.stop = context.WithCancel(context.Background())
	wake := make(chan struct{}, 1)
	unwatch := f.pool.env.changes.watch(wake)
	f.work.Go(func() {
		defer unwatch()
		f.announce(wake)
	})
	return f
}

// AwaitClient says that a client is about to connect, so that eager servers start only
// then, with its capabilities. Otherwise they start at once, for nobody. Call it before Apply.
func (f *Fleet) AwaitClient() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.awaitClient = true
}

// Apply puts a config into force, without waiting for any server. It restarts only those that must be started differently.
func (f *Fleet) Apply(cfg *config.Config) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ctx.Err() != nil {
		return
	}
	old := f.roster.Load()
	if old.byName == nil {
		f.work.Go(catalog.Cache{StateDir: cfg.StateDir}.Prune)
	}
	next := &roster{config: cfg, options: f.options, byName: map[string]*server{}}
	for _, name := range slices.Sorted(maps.Keys(cfg.Servers)) {
		s := f.pool.use(cfg, name, old.byName[name])
		next.servers = append(next.servers, s)
		next.byName[name] = s
	}
	f.dropServers(old, next)
	for _, s := range next.servers {
		s.apply(cfg, f.policy(cfg, s.launch.name), old.byName[s.launch.name])
	}
	f.roster.Store(next)
	for session := range f.sessions {
		next.prepareListed(session)
	}
	for _, s := range next.servers {
		s.prestart()
	}
	f.pool.env.changes.listsChanged()
}

func (f *Fleet) policy(cfg *config.Config, name string) policy {
	spec := cfg.Servers[name]
	return policy{
		eager:        spec.Start == config.StartEager || spec.Start == "" && !f.options.Lazy,
		prestart:     !f.awaitClient,
		idleTimeout:  cmp.Or(spec.IdleTimeout, defaultIdleTimeout),
		maxInstances: cmp.Or(cfg.Limits.MaxInstances, defaultMaxInstances),
	}
}

// dropServers gives up the servers of an old roster. The caller holds mu.
func (f *Fleet) dropServers(old, next *roster) {
	for _, s := range old.servers {
		f.pool.release(s)
		if next.byName[s.launch.name] == s {
			continue
		}
		for session := range f.sessions { // another fleet may keep it
			s.leave(session)
		}
	}
}

// Open begins a client's session, and starts its eager servers. The caller must Release the Holder.
func (f *Fleet) Open(c Client) *Holder {
	if c.Kind == Sessionless {
		return f.sessionless.join(c, f.open)
	}
	return f.open(c)
}

func (f *Fleet) open(c Client) *Holder {
	session := newSession(c)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sessions[session] = true
	f.roster.Load().prepareListed(session)
	return &Holder{roster: &f.roster, changes: &f.pool.env.changes, session: session, end: func() { f.leave(session) }}
}

func (f *Fleet) leave(session *session) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.sessions, session)
	for _, s := range f.roster.Load().servers {
		s.leave(session)
	}
}

// StopBy says that the process is shutting down. Every server of the pool that is stopped from
// now on is killed by the deadline, however little time that leaves it. Only the first call counts.
func (f *Fleet) StopBy(deadline time.Time) { f.pool.env.stopBy.CompareAndSwap(nil, &deadline) }

// Close gives up every server. With a pool of its own, it returns when their processes are gone.
func (f *Fleet) Close() {
	f.mu.Lock()
	f.stop()
	closed := &roster{config: f.roster.Load().config, options: f.options}
	f.dropServers(f.roster.Swap(closed), closed)
	f.mu.Unlock()
	f.work.Wait()
	if f.options.Pool == nil {
		f.pool.Close()
	}
}

// Wait waits until the first start of every instance has succeeded or failed. The error is the context's.
func (f *Fleet) Wait(ctx context.Context) error {
	return awaitStarts(ctx, func() []*instance { return allInstances(f.roster.Load().servers) })
}

func allInstances(servers []*server) (instances []*instance) {
	for _, s := range servers {
		instances = append(instances, s.instances(nil)...)
	}
	return instances
}

// awaitStarts waits until none of the instances that list returns is in its first start.
func awaitStarts(ctx context.Context, list func() []*instance) error {
	for {
		instances := list()
		i := slices.IndexFunc(instances, func(inst *instance) bool { return !wait.Ready(inst.tried) })
		if i < 0 {
			return nil
		}
		select {
		case <-instances[i].tried:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Current returns what the servers were last seen to offer any client. A client's own catalog is its Holder's.
func (f *Fleet) Current() *Catalog {
	return currentView(&f.overview, &f.roster, &f.pool.env.changes, nil)
}

// Status describes every server, sorted by name.
func (f *Fleet) Status() []Status { return f.roster.Load().status(f.Current(), nil) }

// Principals returns the principal of each open session.
func (f *Fleet) Principals() (principals []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for session := range f.sessions {
		principals = append(principals, session.principal)
	}
	slices.Sort(principals)
	return principals
}

// Sent reports whether an HTTP request comes from this very process.
func (f *Fleet) Sent(r *http.Request) bool { return r.Header.Get(loopHeader) == f.pool.env.id }

// Watch calls a function soon after a status, or some session's catalog, may have changed, until stop is called. The function must not block.
func (f *Fleet) Watch(watcher func()) (stop func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.watchers[&watcher] = true
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.watchers, &watcher)
	}
}

// announce calls the watchers, once for all changes that come together.
func (f *Fleet) announce(wake <-chan struct{}) {
	for {
		select {
		case <-wake:
		case <-f.ctx.Done():
		}
		if !wait.Sleep(f.ctx, debounceTime) {
			return
		}
		wait.Ready(wake) // changes during the pause are announced now, too
		f.mu.Lock()
		watchers := slices.Collect(maps.Keys(f.watchers))
		f.mu.Unlock()
		for _, watcher := range watchers {
			(*watcher)()
		}
	}
}
