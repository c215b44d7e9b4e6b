package upstream

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
	"mcp-agent-proxy/upstream/catalog"
	"mcp-agent-proxy/upstream/client"
)

const (
	// debounceTime is how long events and change notices gather before they are acted on.
	debounceTime = 50 * time.Millisecond
	// maxListPause slows down a server that keeps announcing changes and has none.
	maxListPause = 2 * time.Second
	// freshListTime is how long a client's request for a list waits for a running server to tell its own.
	freshListTime = time.Second
	// quietListAge is how old the tools of a server that announces no changes may get, before a list has them read again.
	quietListAge = 10 * time.Second
)

// instanceLists holds what one instance was last seen to have. It outlasts connections.
type instanceLists struct {
	launch *launch
	known  *knownLists
	key    string // in known

	snapshot atomic.Pointer[catalog.Snapshot]
	// private is set once a client has used the connection. From then on its lists may reflect what that client did, and reach no other.
	private atomic.Bool
	mu      sync.Mutex // orders changes of snapshot
}

// update changes the snapshot, and reports whether that made a difference.
func (l *instanceLists) update(edit func(*catalog.Snapshot)) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	old := l.snapshot.Load()
	next := *old
	edit(&next)
	if next == *old {
		return false
	}
	l.snapshot.Store(&next)
	if !l.private.Load() {
		l.known.set(l.key, &next)
	}
	l.launch.env.changes.listsChanged()
	before := old.Warnings()
	for _, warning := range next.Warnings() {
		if !slices.Contains(before, warning) {
			l.launch.log.Warn("a faulty list", errors.New(l.launch.log.Quote([]byte(warning))))
		}
	}
	return true
}

// reset prepares for a new connection, which knows nothing of what a client did on the last.
func (l *instanceLists) reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.private.Swap(false) {
		l.snapshot.Store(l.known.get(l.key))
		l.launch.env.changes.listsChanged()
	}
}

// A listReader keeps the lists of one connection current.
type listReader struct {
	conn    *client.Conn
	lists   *instanceLists
	listers [catalog.Kinds]*lister
	// saves is set once the start is over, which saves all that it has read in one go.
	saves atomic.Bool
}

func newListReader(conn *client.Conn, lists *instanceLists) *listReader {
	r := &listReader{conn: conn, lists: lists}
	for kind := range catalog.Kinds {
		r.listers[kind] = &lister{spawn: conn.Go, read: func(ctx context.Context) (bool, error) { return r.read(ctx, kind) }}
	}
	return r
}

func (r *listReader) read(ctx context.Context, kind catalog.Kind) (changed bool, err error) {
	about, server := kind.Protocol(), r.conn.Server
	var definitions []raw
	var warning string
	// A server that declares nothing at all is taken to have forgotten its tools.
	if server.Can(about.Capability) || kind == catalog.Tools && string(wire.Edit(server.Capabilities)) == "{}" {
		definitions, warning, err = r.conn.List(ctx, about.Method, about.Member, about.Key)
	}
	if !r.conn.IsOpen() {
		return false, err
	}
	changed = r.lists.update(func(s *catalog.Snapshot) { *s = s.WithList(kind, definitions, warning, err) })
	if changed && r.saves.Load() {
		r.lists.known.save(r.lists.key)
	}
	return changed, err
}

// retryFailed reads again the lists that could not be read.
func (r *listReader) retryFailed() {
	for _, l := range r.listers {
		if _, failed := l.last(); failed {
			l.request(false)
		}
	}
}

// refresh brings a list up to date for a client that asks for it, and returns the reading to wait for, if any.
// Missing says that the client has named something that is not in it.
func (r *listReader) refresh(kind catalog.Kind, missing bool) *reading {
	capability := kind.Protocol().Capability
	if !r.conn.IsOpen() || !r.conn.Server.Can(capability) {
		return nil
	}
	l := r.listers[kind]
	quiet := !r.conn.Server.Can(capability, "listChanged")
	pending := l.pending()
	readAt, _ := l.last()
	switch {
	case pending != nil && time.Since(pending.asked) >= freshListTime: // the server is busy, and a client has waited for this reading already
		return nil
	case missing, kind == catalog.Resources, quiet && kind != catalog.Tools: // resources change without notice, whatever a server declares
		return l.request(true)
	case pending == nil && quiet && time.Since(readAt) >= quietListAge:
		l.request(true) // tools seldom change, so a notice afterwards will do
	}
	return pending
}

// A lister reads one list, once for any number of requests that come together.
type lister struct {
	spawn func(func(context.Context)) bool
	read  func(context.Context) (changed bool, err error)

	mu      sync.Mutex
	running *reading
	next    *reading
	readAt  time.Time
	failed  bool
}

// A reading is one reading of a list.
type reading struct {
	asked time.Time
	hurry chan struct{} // ends the pause before it
	done  chan struct{}
}

// request returns a reading that begins after now; unless it is urgent, after a pause.
func (l *lister) request(urgent bool) *reading {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.next
	if r == nil {
		r = &reading{asked: time.Now(), hurry: make(chan struct{}, 1), done: make(chan struct{})}
		if l.running == nil && !l.spawn(l.run) {
			close(r.done)
			return r
		}
		l.next = r
	}
	if urgent {
		wait.Wake(r.hurry)
	}
	return r
}

// pending returns the last reading that has been asked for and is not done, or nil, and hurries it.
func (l *lister) pending() *reading {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.next == nil {
		return l.running
	}
	wait.Wake(l.next.hurry)
	return l.next
}

// last returns when the last reading ended, and whether it failed.
func (l *lister) last() (at time.Time, failed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.readAt, l.failed
}

func (l *lister) run(ctx context.Context) {
	pause := debounceTime
	l.mu.Lock()
	for l.next != nil {
		r := l.next
		l.mu.Unlock()
		wait.For(ctx, r.hurry, pause)
		l.mu.Lock()
		l.running, l.next = r, nil
		l.mu.Unlock()

		changed, err := l.read(ctx)
		pause = min(2*pause, maxListPause)
		if changed {
			pause = debounceTime
		}

		l.mu.Lock()
		close(r.done)
		l.readAt, l.failed = time.Now(), err != nil
	}
	l.running = nil
	l.mu.Unlock()
}
