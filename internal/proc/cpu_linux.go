package proc

import "golang.org/x/sys/unix"

// cpuTime returns the nanoseconds for which the processes have run, and false if one is gone.
func cpuTime(pids []int) (sum int64, known bool) {
	for _, pid := range pids {
		var spent unix.Timespec
		if unix.ClockGettime(^int32(pid)<<3|2, &spent) != nil { // the id that clock_getcpuclockid gives
			return 0, false
		}
		sum += spent.Nano()
	}
	return sum, true
}
