package stats

import (
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// CPUTime is the CPU time that the threads of a process have used, by the scheduler's own count.
// It is zero where there is no /proc. /proc/PID/stat would count in steps of 10 ms.
func CPUTime(pid int) (sum time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, path := range threads {
		stat, _ := os.ReadFile(path)
		var ran time.Duration
		_, _ = fmt.Sscan(string(stat), &ran) // zero for a thread that has just ended
		sum += ran
	}
	return sum
}
