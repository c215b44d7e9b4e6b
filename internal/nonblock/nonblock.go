// Package nonblock reads and writes the pipes and sockets that carry forwarded calls, at less cost than os and net.
//
// Those packages tell Go's scheduler of each system call, in case it blocks. That wakes the
// scheduler's monitor thread, and may move the work to another thread. A call on a non-blocking
// descriptor cannot block, so on Linux this package makes it unannounced, and leaves only the
// waiting to Go's poller. Deadlines and Close work as before. On other systems it changes nothing.
//
// An unannounced call that did block would stall the whole process at the next garbage
// collection. So no function here relies on a flag that another process could clear.
package nonblock

import "net"

// Listener returns l, with Conn applied to all that it accepts.
func Listener(l net.Listener) net.Listener { return listener{l} }

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return Conn(conn), nil
}
