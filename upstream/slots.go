package upstream

import (
	"slices"
	"sync/atomic"
	"time"

	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
)

// sharedCapabilities are what a shared instance is told of its client. A legacy server is told only
// once, so it is told of all; what a caller lacks is refused when the server asks for it.
const sharedCapabilities = `{"elicitation":{"form":{},"url":{}},` +
	`"extensions":{"` + wire.ExtensionApps + `":{"mimeTypes":["text/html;profile=mcp-app"]}},` +
	`"roots":{"listChanged":true},"sampling":{"tools":{}}}`

// A slot is an instance, and who uses it.
type slot struct {
	inst *instance

	principal string
	limited   bool // it counts towards its principal's maxInstances
	unowned   bool // it was started for nobody, and the first client may take or replace it

	// holders are the sessions whose instance it is. Without any, it is a spare: for the
	// session in its audience, or else for its principal's next.
	holders []*session
	task    *claim // the task that has it to itself, among tasks

	calls    int
	lastUsed time.Time
	idle     *time.Timer // nil unless it is running
}

// A claim identifies a task that holds instances of its own.
type claim struct{ ended atomic.Bool }

func (sl *slot) isSpare() bool { return len(sl.holders) == 0 && sl.task == nil }
func (sl *slot) isBusy() bool  { return sl.calls > 0 || sl.task != nil }

func (sl *slot) serves(s *session) bool { return slices.Contains(sl.inst.audience.all(), s) }

// slots decides who uses which instance of one server. Its server's lock guards it.
type slots struct {
	launch *launch
	lists  *knownLists
	onIdle func(*slot) // called, without the lock, when a slot's idle timer fires

	policy   policy
	closed   bool
	all      []*slot // oldest first
	held     map[*session]*slot
	stopping []<-chan struct{} // closed as the instances that were stopped are gone
}

func (t *slots) find(match func(*slot) bool) *slot {
	if i := slices.IndexFunc(t.all, match); i >= 0 {
		return t.all[i]
	}
	return nil
}

// capabilitiesFor returns what a session's instance is told of its client. It needs no lock.
func (t *slots) capabilitiesFor(s *session) string {
	if t.launch.isShared() {
		return sharedCapabilities
	}
	return s.capabilities
}

// listsKey is equal for the sessions that may see the same known lists. What a server lists
// depends on its client's capabilities, and it may list what it has found in the client's roots. It needs no lock.
func (t *slots) listsKey(s *session) string {
	if !t.launch.isShared() && wire.Get(s.declared, "roots") != nil {
		return s.capabilities + s.principal
	}
	return t.capabilitiesFor(s)
}

// listing returns an instance that reads the lists that a session without one sees, or nil.
func (t *slots) listing(s *session) *slot {
	key := t.listsKey(s)
	return t.find(func(sl *slot) bool { return sl.inst.lists.key == key && !sl.inst.lists.private.Load() })
}

// assign returns a session's instance, and finds it one if need be. Unless needed
// is set, it returns nil rather than disturb another session.
func (t *slots) assign(s *session, needed bool) *slot {
	if sl := t.held[s]; sl != nil {
		return sl
	}
	sl := t.takeSpare(s)
	if sl == nil && t.isAtLimit(s) {
		victim := t.idleLongest(s.principal)
		switch {
		case victim != nil && (needed || victim.isSpare()):
			t.stop(victim)
		case needed:
			sl = t.leastBusy(s)
		default:
			return nil
		}
	}
	if sl == nil {
		sl = t.startFor(s)
	}
	t.hold(s, sl)
	return sl
}

func (t *slots) hold(s *session, sl *slot) {
	t.held[s] = sl
	sl.holders = append(sl.holders, s)
	sl.lastUsed = time.Now()
	sl.inst.audience.add(s)
	sl.inst.audienceChanged()
	t.armIdleTimer(sl)
	t.launch.env.changes.listsChanged()
}

// takeSpare returns a running instance that a session may have without taking it from anyone, or nil.
func (t *slots) takeSpare(s *session) *slot {
	if t.launch.isShared() {
		return t.find(func(*slot) bool { return true })
	}
	if own := t.find(func(sl *slot) bool { return sl.isSpare() && sl.serves(s) }); own != nil {
		return own
	}
	sl := t.find(func(sl *slot) bool {
		leftBehind := sl.isSpare() && len(sl.inst.audience.all()) == 0 && s.kind != Window && sl.principal == s.principal
		return (sl.unowned || leftBehind) && sl.inst.capabilities == s.capabilities
	})
	if sl != nil {
		sl.inst.handOver()
		t.own(sl, s)
	}
	return sl
}

func (t *slots) own(sl *slot, s *session) {
	sl.unowned, sl.principal, sl.limited = false, s.principal, s.kind != Window && !t.launch.isShared()
	sl.inst.audience.add(s)
}

// ofPrincipal returns the instances that count towards a principal's limit. Those that only a task has do not.
func (t *slots) ofPrincipal(principal string) (found []*slot) {
	for _, sl := range t.all {
		if sl.limited && sl.principal == principal && (sl.task == nil || len(sl.holders) > 0) {
			found = append(found, sl)
		}
	}
	return found
}

func (t *slots) isAtLimit(s *session) bool {
	return s.kind != Window && len(t.ofPrincipal(s.principal)) >= t.policy.maxInstances
}

// idleLongest returns the least recently used of a principal's instances, or nil if all are busy. Spares come before the others.
func (t *slots) idleLongest(principal string) (best *slot) {
	for _, sl := range t.ofPrincipal(principal) {
		switch {
		case sl.isBusy():
		case best == nil, sl.isSpare() && !best.isSpare(), sl.isSpare() == best.isSpare() && sl.lastUsed.Before(best.lastUsed):
			best = sl
		}
	}
	return best
}

// leastBusy chooses an instance for a session to share. It prefers one that was told its capabilities, and that no task has.
func (t *slots) leastBusy(s *session) *slot {
	cost := func(sl *slot) []int {
		var drawbacks int
		if sl.task != nil {
			drawbacks += 2
		}
		if sl.inst.capabilities != s.capabilities {
			drawbacks++
		}
		return []int{drawbacks, len(sl.holders), sl.calls}
	}
	return slices.MinFunc(t.ofPrincipal(s.principal), func(a, b *slot) int { return slices.Compare(cost(a), cost(b)) })
}

// claim returns a task's instance: its session's, unless another task or session has that.
func (t *slots) claim(s *session, task *claim) *slot {
	if sl := t.find(func(sl *slot) bool { return sl.task == task }); sl != nil {
		return sl
	}
	sl := t.held[s]
	if sl == nil && (!t.isAtLimit(s) || t.idleLongest(s.principal) != nil) {
		sl = t.assign(s, true)
	}
	if sl == nil || sl.task != nil || len(sl.holders) > 1 {
		sl = t.takeSpare(s)
	}
	if sl == nil {
		sl = t.startFor(s)
	}
	sl.task = task
	t.launch.env.changes.statusChanged()
	return sl
}

func (t *slots) unclaim(task *claim) {
	sl := t.find(func(sl *slot) bool { return sl.task == task })
	if sl == nil {
		return
	}
	sl.task, sl.lastUsed = nil, time.Now()
	if sl.isSpare() && (sl.calls > 0 || sl.inst.mayBeBusy()) {
		t.stop(sl) // the next task must not meet this one's work
		return
	}
	t.armIdleTimer(sl)
	t.launch.env.changes.statusChanged()
}

// leave takes a session out of its instances. Those that nobody else uses stop, or wait for the principal's next session.
func (t *slots) leave(s *session) {
	delete(t.held, s)
	for _, sl := range slices.Clone(t.all) {
		if !sl.serves(s) {
			continue
		}
		sl.holders = slices.DeleteFunc(sl.holders, func(holder *session) bool { return holder == s })
		sl.inst.audience.remove(s)
		abandoned := !t.launch.isShared() && len(sl.inst.audience.all()) == 0
		// What a server asks or logs for an unfinished call must not reach the next session.
		if abandoned && (s.kind == Window || sl.calls > 0 || sl.inst.mayBeBusy()) {
			t.stop(sl)
			continue
		}
		if abandoned {
			sl.lastUsed = time.Now()
		}
		sl.inst.audienceChanged()
		t.armIdleTimer(sl)
	}
	t.prestart()
	t.launch.env.changes.statusChanged()
}

// prestart starts an eager server that has no instance, for nobody.
func (t *slots) prestart() {
	if t.closed || !t.policy.eager || !t.policy.prestart || len(t.all) > 0 {
		return
	}
	t.start(&session{capabilities: noCapabilities}).unowned = true
}

// startSpare starts an instance in order to read the lists for a session. Unless the session calls it, it times out.
func (t *slots) startSpare(s *session) {
	if t.isAtLimit(s) {
		t.assign(s, true)
		return
	}
	t.armIdleTimer(t.startFor(s))
}

// startFor starts an instance for a session. It takes the place of one that was started for nobody.
func (t *slots) startFor(s *session) *slot {
	if placeholder := t.find(func(sl *slot) bool { return sl.unowned }); placeholder != nil {
		t.stop(placeholder)
	}
	sl := t.start(s)
	t.own(sl, s)
	return sl
}

func (t *slots) start(s *session) *slot {
	t.stopping = slices.DeleteFunc(t.stopping, wait.Ready)
	inst := startInstance(t.launch, t.lists, t.capabilitiesFor(s), t.listsKey(s), slices.Clone(t.stopping))
	sl := &slot{inst: inst, lastUsed: time.Now()}
	t.all = append(t.all, sl)
	if len(t.all) == 2 {
		t.armIdleTimer(t.all[0]) // it is no longer the one that must keep running
	}
	t.launch.env.changes.statusChanged()
	return sl
}

// stop stops an instance. Its holders get another at their next call.
func (t *slots) stop(sl *slot) {
	t.all = slices.DeleteFunc(t.all, func(other *slot) bool { return other == sl })
	for _, s := range sl.holders {
		delete(t.held, s)
	}
	if sl.idle != nil {
		sl.idle.Stop()
	}
	sl.inst.stop()
	t.stopping = append(slices.DeleteFunc(t.stopping, wait.Ready), sl.inst.stopped)
	t.launch.env.changes.listsChanged()
}

func (t *slots) stopAll() {
	for _, sl := range slices.Clone(t.all) {
		t.stop(sl)
	}
}

// mayTimeOut reports whether an instance stops once it has had no call for idleTimeout.
func (t *slots) mayTimeOut(sl *slot) bool {
	if t.policy.eager { // one keeps running
		return sl.isSpare() && len(t.all) > 1
	}
	if t.launch.isShared() {
		return true
	}
	return sl.task == nil && !slices.ContainsFunc(sl.holders, func(s *session) bool { return s.kind != Sessionless })
}

// armIdleTimer starts or corrects the idle timer of a slot that may time out.
func (t *slots) armIdleTimer(sl *slot) {
	if sl.inst.ctx.Err() != nil || !t.mayTimeOut(sl) {
		return
	}
	if sl.idle != nil {
		sl.idle.Stop()
	}
	sl.idle = time.AfterFunc(t.policy.idleTimeout-time.Since(sl.lastUsed), func() { t.onIdle(sl) })
}

func (t *slots) stopIfIdle(sl *slot) {
	sl.idle = nil
	if sl.inst.ctx.Err() != nil || sl.calls > 0 || !t.mayTimeOut(sl) {
		return // whatever changes that arms the timer again
	}
	if !wait.Ready(sl.inst.tried) || len(sl.holders) > 0 && len(sl.inst.audience.subscribed()) > 0 {
		sl.lastUsed = time.Now() // a first start and a subscription count as use
	}
	if time.Since(sl.lastUsed) < t.policy.idleTimeout {
		t.armIdleTimer(sl)
		return
	}
	t.stop(sl)
}
