//go:build unix

package proc

import "maps"

// An activity tells whether a tree may have new processes, at far less cost than a scan.
// An idle server has not run at all, and one that has answered a probe has not forked.
type activity struct {
	cpu   readings[int64]
	forks readings[string]
}

// mayHaveForked reports whether one of m may have started a process since the last call.
func (a *activity) mayHaveForked(m members) bool {
	return len(m) == 0 || a.cpu.renew(m, cpuTime) && a.forks.renew(m, forkStamp)
}

// readings hold one figure for each member of a tree.
type readings[T comparable] map[identity]T

// renew reads the figures again, and reports whether they have changed or one is unknown.
func (r *readings[T]) renew(m members, read func(pid int) (T, bool)) bool {
	before := *r
	*r = make(readings[T], len(m))
	for id := range m {
		figure, known := read(id.pid)
		if !known {
			return true
		}
		(*r)[id] = figure
	}
	return !maps.Equal(before, *r)
}
