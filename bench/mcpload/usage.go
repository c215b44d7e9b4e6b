package main

import (
	"fmt"
	"math"
	"os"
	"strings"
)

// privateMB is the resident memory that a process does not share. It leaves out the
// pages of its binary, which the system keeps once for all processes and can drop.
func privateMB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	var kb int
	_, _ = fmt.Sscan(rest, &kb) // zero where there is no /proc
	return math.Round(float64(kb)/102.4) / 10
}
