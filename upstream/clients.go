package upstream

import (
	"mcp-agent-proxy/internal/wire"
)

// SetLogLevel asks every server that has a session, now and after each restart, to log at a level.
func (f *Fleet) SetLogLevel(level string) {
	f.level.Store(&level)
	for _, c := range f.openConns() {
		c.spawn(func() { c.setLevel(c.ctx, f.logLevel) })
	}
}

func (f *Fleet) logLevel() string {
	if level := f.level.Load(); level != nil {
		return *level
	}
	return ""
}

// SetSoleCaller says that the process has only one client, which is therefore the one to ask between calls.
// The caller is nil while that client cannot be asked.
func (f *Fleet) SetSoleCaller(caller Caller) {
	f.sole.Store(&caller)
	if caller != nil && wire.Get(caller.Capabilities(), "roots") != nil {
		f.RootsChanged() // for the servers that asked too early
	}
}

// SetShared undoes SetSoleCaller: the one client has turned out to speak for several.
func (f *Fleet) SetShared() { f.sole.Store(nil) }

// isShared reports whether the process may have several clients, of which one could be mistaken for another.
func (f *Fleet) isShared() bool { return f.sole.Load() == nil }

func (f *Fleet) soleCaller() Caller {
	if caller := f.sole.Load(); caller != nil {
		return *caller
	}
	return nil
}

// RootsChanged tells the servers that use roots to ask for them again. With
// several clients it does nothing, as that question could not be put to the right one.
func (f *Fleet) RootsChanged() {
	if f.soleCaller() == nil {
		return
	}
	for _, s := range f.Current().servers {
		if c := s.latest.Load(); c.isOpen() && c.wantRoots.Load() {
			c.spawn(func() { c.notify(c.ctx, wire.NotifyRootsChanged, nil) })
		}
	}
}

func (f *Fleet) openConns() (conns []*conn) {
	for _, s := range f.Current().servers {
		if c := s.conn.Load(); c.isOpen() {
			conns = append(conns, c)
		}
	}
	return conns
}
