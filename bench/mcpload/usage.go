package main

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// cpuTime is all that a process has used, in ticks of 10 ms.
func cpuTime(pid int) time.Duration {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 13 {
		return 0
	}
	user, _ := strconv.Atoi(fields[11])
	system, _ := strconv.Atoi(fields[12])
	return time.Duration(user+system) * 10 * time.Millisecond
}

// idleTime is cpuTime to the nanosecond, for a process whose threads all stay.
func idleTime(pid int) (sum time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, path := range threads {
		stat, _ := os.ReadFile(path)
		var ran time.Duration
		_, _ = fmt.Sscan(string(stat), &ran) // zero for a thread that has just ended
		sum += ran
	}
	return sum
}

func memoryMB(pid int, key string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), key)
	var kb int
	_, _ = fmt.Sscan(rest, &kb) // zero where there is no /proc
	return math.Round(float64(kb)/102.4) / 10
}
