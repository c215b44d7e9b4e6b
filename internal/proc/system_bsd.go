//go:build darwin || dragonfly || freebsd || netbsd || openbsd

package proc

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// awaitExit returns once our child has exited, and does not reap it. It uses a
// kqueue because macOS's waitid also returns for a child that is only stopped.
func awaitExit(pid int) {
	for {
		err := awaitExitEvent(pid)
		if err == nil || errors.Is(err, unix.ESRCH) { // ESRCH: it had exited already
			return
		}
		time.Sleep(pollInterval) // interrupted, or out of descriptors
	}
}

func awaitExitEvent(pid int) error {
	queue, err := unix.Kqueue() // children do not inherit it
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(queue) }()
	events := make([]unix.Kevent_t, 1)
	unix.SetKevent(&events[0], pid, unix.EVFILT_PROC, unix.EV_ADD|unix.EV_ONESHOT)
	events[0].Fflags = unix.NOTE_EXIT
	if _, err := unix.Kevent(queue, events, events, nil); err != nil {
		return err
	}
	if events[0].Flags&unix.EV_ERROR != 0 {
		return syscall.Errno(events[0].Data)
	}
	return nil
}

// openSelf returns the path by which a child can run this program. The child needs to inherit no files.
func openSelf() (string, []*os.File, error) {
	path, err := os.Executable()
	return path, nil, err
}

// Only Linux has a search for marked daemons, and a cheap way to tell that a tree was idle.

func allPIDs() []int               { return nil }
func environOf(int) []string       { return nil }
func forkStamp(int) (string, bool) { return "", false }
func cpuTime(int) (int64, bool)    { return 0, false }
