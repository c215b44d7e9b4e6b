package upstream

import (
	"context"
	"slices"
)

// Restart stops every instance of the server called name in some fleets, which may share them. Each session then
// has the server's lists read anew. It waits until those starts have succeeded or failed; the error is the context's.
func Restart(ctx context.Context, name string, fleets []*Fleet) error {
	var servers []*server
	for _, f := range fleets {
		if s := f.roster.Load().byName[name]; s != nil && !slices.Contains(servers, s) {
			servers = append(servers, s)
			s.stopForRestart()
		}
	}
	for _, f := range fleets {
		f.prepareAgain(name)
	}
	return awaitStarts(ctx, func() []*instance { return allInstances(servers) })
}

func (f *Fleet) prepareAgain(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.roster.Load().byName[name]
	if s == nil {
		return
	}
	for session := range f.sessions {
		s.prepare(session)
	}
	s.prestart()
}
