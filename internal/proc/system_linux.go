package proc

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// awaitExit returns once our child has exited, and does not reap it.
func awaitExit(pid int) {
	var info unix.Siginfo
	for {
		err := unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOWAIT, nil)
		if !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// cpuTime returns the nanoseconds for which a process has run, and false if that is unknown.
func cpuTime(pid int) (int64, bool) {
	var spent unix.Timespec
	clock := ^int32(pid)<<3 | 2 // as clock_getcpuclockid computes it
	err := unix.ClockGettime(clock, &spent)
	return spent.Nano(), err == nil
}

// openSelf returns the path by which a child can run this program, and the files that the child
// must inherit for it. This works even after an upgrade has replaced or removed the binary.
func openSelf() (string, []*os.File, error) {
	binary, err := os.Open("/proc/self/exe")
	if err != nil {
		return "", nil, err
	}
	return "/proc/self/fd/3", []*os.File{binary}, nil
}
