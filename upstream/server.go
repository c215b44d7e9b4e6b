package upstream

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/upstream/catalog"
	"mcp-agent-proxy/upstream/client"
)

// A server is all instances of one launch. It is safe for concurrent use; slots.go has the rules that it applies.
type server struct {
	launch *launch
	lists  *knownLists

	mu    sync.Mutex
	slots slots
}

// A policy is what a fleet wants of a server's instances.
type policy struct {
	eager        bool
	prestart     bool // an eager server runs even while it has no client
	idleTimeout  time.Duration
	maxInstances int
}

func newServer(l *launch) *server {
	s := &server{launch: l, lists: newKnownLists(l)}
	s.slots = slots{launch: l, lists: s.lists, held: map[*session]*slot{}, closed: l.isDisabled(), onIdle: s.stopIfIdle}
	return s
}

// apply puts a config's settings into force. Instances that start from now on wait for those of predecessor to be gone.
func (s *server) apply(cfg *config.Config, p policy, predecessor *server) {
	var stopping []<-chan struct{}
	if predecessor != nil && predecessor != s {
		predecessor.mu.Lock()
		stopping = slices.Clone(predecessor.slots.stopping)
		predecessor.mu.Unlock()
	}
	s.launch.latest.Store(cfg)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.slots.policy = p
	s.slots.stopping = append(s.slots.stopping, stopping...)
	for _, sl := range s.slots.all {
		s.slots.armIdleTimer(sl)
	}
}

// prestart starts an eager server that has no instance, if its fleet wants that.
func (s *server) prestart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.slots.prestart()
}

// close stops every instance, and starts no more.
func (s *server) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.slots.closed = true
	s.slots.stopAll()
}

// stopForRestart stops every instance. People restart a server that they have changed, so its cached lists expire too.
func (s *server) stopForRestart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.slots.stopAll()
	s.lists.expire()
}

// prepare starts what a session needs before it makes a call: an eager server, or one whose lists must be read.
func (s *server) prepare(session *session) {
	if mayUse := *session.mayUse.Load(); mayUse != nil && !mayUse(s.launch.name) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slots.closed || session.hasEnded() || s.slots.held[session] != nil {
		return
	}
	mustRun := s.slots.policy.eager || len(session.subscriptions.on(s.launch.name)) > 0
	if mustRun && s.slots.assign(session, false) != nil {
		return
	}
	if !s.lists.isCurrent(s.slots.listsKey(session)) && s.slots.listing(session) == nil {
		s.slots.startSpare(session)
	}
}

// acquire returns the slot for a call, and counts the call until release. Task is nil for the session's own instance.
func (s *server) acquire(session *session, task *claim) (*slot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.launch.isDisabled():
		return nil, client.Undelivered(cmp.Or(*s.launch.lastErr.Load(), errors.New("is disabled in the config"))).NoRetry()
	case session.hasEnded() || task != nil && task.ended.Load():
		return nil, client.Undelivered(client.ErrStopped).NoRetry()
	case s.slots.closed:
		return nil, client.Undelivered(client.ErrStopped)
	}
	var sl *slot
	if task != nil && !s.launch.isShared() {
		sl = s.slots.claim(session, task)
	} else {
		sl = s.slots.assign(session, true)
	}
	sl.calls++
	return sl, nil
}

func (s *server) release(sl *slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sl.calls--
	sl.lastUsed = time.Now()
	if sl.idle == nil {
		s.slots.armIdleTimer(sl)
	}
}

// endTask gives up the instance that a task has claimed, if any.
func (s *server) endTask(task *claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.slots.unclaim(task)
}

// leave ends a session's use of the server.
func (s *server) leave(session *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.slots.leave(session)
}

// stopIfIdle is called when a slot's idle timer fires.
func (s *server) stopIfIdle(sl *slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.slots.stopIfIdle(sl)
}

// instanceOf returns the instance whose lists a session sees, or is about to. It is nil if there is none.
func (s *server) instanceOf(session *session) (inst *instance, held bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sl := s.slots.held[session]; sl != nil {
		return sl.inst, true
	}
	if sl := s.slots.listing(session); sl != nil {
		return sl.inst, s.launch.isShared()
	}
	return nil, false
}

// instances returns those that serve a session, or all if it is nil.
func (s *server) instances(session *session) (instances []*instance) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sl := range s.slots.all {
		if session == nil || sl.serves(session) {
			instances = append(instances, sl.inst)
		}
	}
	return instances
}

// snapshot returns the lists that a session sees. For nil, it returns those of any client.
func (s *server) snapshot(session *session) *catalog.Snapshot {
	if session == nil {
		for _, inst := range s.instances(nil) {
			if snapshot := inst.lists.snapshot.Load(); snapshot.Knows(catalog.Tools) || wait.Ready(inst.tried) && !s.lists.getAny().Knows(catalog.Tools) {
				return snapshot
			}
		}
		return s.lists.getAny()
	}
	if inst, held := s.instanceOf(session); held {
		return inst.lists.snapshot.Load()
	}
	return s.lists.get(s.slots.listsKey(session))
}
