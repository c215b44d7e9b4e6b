//go:build !race

package workflow

import (
	"fmt"
	"os"
	"syscall"
)

// capMemory lets the address space grow by at most the given number of bytes.
// The Go runtime has reserved over a gigabyte of it already.
func capMemory(bytes uint64) error {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return err
	}
	var pages uint64
	if _, err := fmt.Sscan(string(statm), &pages); err != nil {
		return err
	}
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_AS, &limit); err != nil {
		return err
	}
	limit.Cur = min(limit.Cur, pages*uint64(os.Getpagesize())+bytes)
	return syscall.Setrlimit(syscall.RLIMIT_AS, &limit)
}
