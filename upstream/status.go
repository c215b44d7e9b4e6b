package upstream

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"mcp-agent-proxy/upstream/client"
)

// The states of a server and of an instance.
const (
	Idle       = "idle" // of a server only: no instance is running, and one starts when it is needed
	Starting   = "starting"
	Ready      = "ready"
	Restarting = "restarting"
	NeedsLogin = "needs_login"
	Disabled   = "disabled" // of a server only: by the config, or by a fault in its entry that LastError names
)

// Status describes one server.
type Status struct {
	Name      string           `json:"name"`
	State     string           `json:"state"` // of its instance that does best
	PID       int              `json:"pid"`   // likewise; 0 without a process
	Restarts  int              `json:"restarts"`
	Tools     int              `json:"tools"`
	LastError string           `json:"last_error"`         // ends with the last lines of stderr; outlasts a recovery
	Warnings  []string         `json:"warnings,omitempty"` // what was repaired in its lists, or withheld; and instances that had to be shared
	Instances []InstanceStatus `json:"instances"`

	Next   string `json:"-"` // the next step that LastError names, if the proxy knows one
	Exited bool   `json:"-"` // LastError says that its program ran and ended
}

// InstanceStatus describes one running connection to a server.
type InstanceStatus struct {
	PID      int    `json:"pid"` // 0 without a process
	State    string `json:"state"`
	Restarts int    `json:"restarts"`
	Holders  int    `json:"holders"` // the sessions that use it; or 1, for a task's own
	Calls    int    `json:"calls"`   // in flight
}

// IsDown reports whether a call to the server would have to wait for more than an ordinary start.
func (s Status) IsDown() bool { return s.State != Ready && s.State != Idle }

// stateRank orders the states of instances, best first.
func stateRank(state string) int {
	return slices.Index([]string{Ready, Starting, NeedsLogin, Restarting, Idle}, state)
}

func (s *Status) setError(err error, redact func(string) string) {
	if err == nil {
		return
	}
	s.LastError = redact(err.Error())
	s.Exited = errors.Is(err, client.ErrExited)
	if advice, ok := errors.AsType[*client.Advice](err); ok {
		s.Next = advice.Next
	}
}

// status describes the servers as a session meets them, or at their best if it is nil.
func (r *roster) status(c *Catalog, session *session) []Status {
	counts := map[string]int{}
	for _, tool := range c.Tools {
		if r.options.Hidden == nil || !r.options.Hidden(r.config, tool) {
			counts[tool.Server]++
		}
	}
	all := []Status{}
	for _, s := range r.servers {
		status := s.status(session)
		status.Tools = counts[status.Name]
		all = append(all, status)
	}
	return all
}

// status describes the server, without its count of tools. The state is that which a session meets, or the best if it is nil.
func (s *server) status(session *session) Status {
	l := s.launch
	status := Status{Name: l.name, State: Idle, Restarts: int(l.restarts.Load()), Instances: []InstanceStatus{}}
	if l.isDisabled() {
		status.State = Disabled
	}
	lastErr := *l.lastErr.Load()
	for _, warning := range s.snapshot(session).Warnings() {
		status.Warnings = append(status.Warnings, l.log.Quote([]byte(warning)))
	}
	var own *instance
	if session != nil {
		own, _ = s.instanceOf(session)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sl := range s.slots.all {
		state, _ := sl.inst.currentState()
		holders := len(sl.holders)
		if holders == 0 && sl.task != nil {
			holders = 1
		}
		status.Instances = append(status.Instances, InstanceStatus{PID: state.pid, State: state.name, Restarts: state.restarts, Holders: holders, Calls: sl.calls})
		if sl.inst == own || session == nil && stateRank(state.name) < stateRank(status.State) {
			status.State, status.PID = state.name, state.pid
			if state.name != Ready {
				lastErr = cmp.Or(state.lastErr, lastErr)
			}
		}
		if holders > 1 && !l.isShared() {
			status.Warnings = append(status.Warnings, fmt.Sprintf("%d sessions share one instance, because all were busy and limits.maxInstances (%d) allows no more", holders, s.slots.policy.maxInstances))
		}
	}
	status.setError(lastErr, l.redact)
	return status
}

// StatusOf describes the servers of some fleets, each once however many of them have it.
// Two may have one name, as when each works in its own workspace.
func StatusOf(fleets []*Fleet) []Status {
	all := []Status{}
	seen := map[*server]bool{}
	for _, f := range fleets {
		r := f.roster.Load()
		for i, status := range r.status(f.Current(), nil) {
			if !seen[r.servers[i]] {
				seen[r.servers[i]] = true
				all = append(all, status)
			}
		}
	}
	return all
}

// MergeStatus joins the statuses that have one name, as those of several workspaces or processes do, and sorts them.
func MergeStatus(all []Status) []Status {
	merged := []Status{}
	for _, s := range all {
		i, found := slices.BinarySearchFunc(merged, s.Name, func(m Status, name string) int { return cmp.Compare(m.Name, name) })
		if !found {
			merged = slices.Insert(merged, i, s)
			continue
		}
		m := &merged[i]
		if m.State == Disabled || s.State != Disabled && stateRank(s.State) < stateRank(m.State) {
			m.State, m.PID = s.State, s.PID
		}
		m.Restarts += s.Restarts
		m.Tools = max(m.Tools, s.Tools)
		m.LastError = cmp.Or(m.LastError, s.LastError)
		m.Warnings = slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.Warnings, s.Warnings))))
		m.Instances = append(slices.Clip(m.Instances), s.Instances...)
	}
	return merged
}
