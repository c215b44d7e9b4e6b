package upstream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
)

// A listKind is one of the four lists that a server has.
type listKind int

const (
	tools listKind = iota
	prompts
	resources
	templates
	listKinds
)

var kinds = [listKinds]struct{ method, member, key, capability, noun string }{
	tools:     {wire.MethodListTools, "tools", "name", "tools", "tool"},
	prompts:   {wire.MethodListPrompts, "prompts", "name", "prompts", "prompt"},
	resources: {wire.MethodListResources, "resources", "uri", "resources", "resource"},
	templates: {wire.MethodListTemplates, "resourceTemplates", "uriTemplate", "resources", "resource template"},
}

const (
	maxPages = 10_000
	// maxIdlePages is how many pages in a row may bring nothing new.
	maxIdlePages = 100
	// maxListPause slows down a server that keeps announcing changes and has none.
	maxListPause = 2 * time.Second
)

// A lister keeps one list of one conn current. It reads the list once for any number of requests that come together.
type lister struct {
	mu      sync.Mutex
	running *round
	next    *round
	hurry   chan struct{} // ends the pause before next
	lastAt  time.Time
	failed  bool
}

// A round is one reading of a list.
type round struct {
	asked time.Time
	done  chan struct{}
}

func (c *conn) relistAll(pause time.Duration) (rounds [listKinds]*round) {
	for kind := range listKinds {
		rounds[kind] = c.relist(kind, pause)
	}
	return rounds
}

// relist returns a round that begins after now, and after a pause unless someone is waiting for it.
func (c *conn) relist(kind listKind, pause time.Duration) *round {
	l := &c.listers[kind]
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.next
	if r == nil {
		r = &round{time.Now(), make(chan struct{})}
		if l.running == nil && !c.spawn(func() { c.runLister(kind) }) {
			close(r.done)
			return r
		}
		l.next, l.hurry = r, make(chan struct{}, 1)
	}
	if pause == 0 {
		wait.Wake(l.hurry)
	}
	return r
}

// pending returns the last round that has been asked for and is not done, or nil, and hurries it.
func (l *lister) pending() *round {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.next != nil {
		wait.Wake(l.hurry)
		return l.next
	}
	return l.running
}

func (l *lister) age() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.lastAt)
}

// retryLists reads again the lists that could not be read.
func (c *conn) retryLists() {
	for kind := range listKinds {
		l := &c.listers[kind]
		l.mu.Lock()
		failed := l.failed
		l.mu.Unlock()
		if failed {
			c.relist(kind, coalesceTime)
		}
	}
}

func (c *conn) runLister(kind listKind) {
	l := &c.listers[kind]
	l.mu.Lock()
	for pause := coalesceTime; l.next != nil; {
		hurry := l.hurry
		l.mu.Unlock()
		wait.For(c.ctx, hurry, pause)
		l.mu.Lock()
		l.running, l.next = l.next, nil
		l.mu.Unlock()

		definitions, warning, err := c.readList(kind)
		if pause = min(2*pause, maxListPause); c.isOpen() && c.s.setList(kind, definitions, warning, err) {
			pause = coalesceTime
		}
		if c == c.s.conn.Load() { // a start saves once, at its end
			c.s.save()
		}

		l.mu.Lock()
		close(l.running.done)
		l.lastAt, l.failed = time.Now(), err != nil
	}
	l.running = nil
	l.mu.Unlock()
}

// readList reads every page of a list. An entry that comes twice counts once.
func (c *conn) readList(kind listKind) (definitions []raw, warning string, err error) {
	about, agreed := kinds[kind], c.agreed.Load()
	// A server that declares nothing at all is taken to have forgotten its tools.
	if !agreed.can(about.capability) && (kind != tools || string(wire.Edit(agreed.capabilities)) != "{}") {
		return nil, "", nil
	}
	var params raw
	cursors, names := map[string]bool{}, map[string]bool{}
	for size, idle := 0, 0; ; {
		page, err := c.readPage(about.method, params)
		if refusal, ok := errors.AsType[*wire.Error](err); ok && refusal.Code == wire.CodeMethodNotFound {
			return definitions, "", nil
		} else if err != nil {
			return definitions, "", err
		}
		idle++
		for definition := range wire.Elements(wire.Get(page, about.member)) {
			if name := wire.String(wire.Get(definition, about.key)); !names[name] {
				names[name], definitions, idle = true, append(definitions, definition), 0
			}
		}
		cursor := wire.Get(page, "nextCursor")
		switch size += len(page); {
		case wire.IsNull(cursor) || string(cursor) == `""`:
			return definitions, "", nil
		case cursors[string(cursor)] || idle >= maxIdlePages:
			return definitions, about.method + " goes in circles, so it was read only once around", nil
		case len(cursors) >= maxPages || size > wire.MaxMessage:
			return definitions, fmt.Sprintf("%s is longer than %d pages or %d MiB, so the rest is left out", about.method, maxPages, wire.MaxMessage>>20), nil
		}
		cursors[string(cursor)], params = true, wire.Object(wire.With("cursor", cursor))
	}
}

func (c *conn) readPage(method string, params raw) (raw, error) {
	// Longer than a start may take, so that a start fails rather than ending with no tools.
	limit := 2 * c.s.startupTimeout()
	ctx, cancel := context.WithTimeoutCause(c.ctx, limit, fmt.Errorf("no answer within %v", limit))
	defer cancel()
	return c.request(ctx, method, params)
}
