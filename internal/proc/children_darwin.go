package proc

import (
	"os"

	"golang.org/x/sys/unix"
)

// childLister returns a function that lists a process's children, as they
// were when childLister was called.
func childLister() func(pid int) []int {
	children := map[int][]int{}
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Geteuid()) // the next survey tries again
	for i := range all {
		parent := int(all[i].Eproc.Ppid)
		children[parent] = append(children[parent], int(all[i].Proc.P_pid))
	}
	return func(pid int) []int { return children[pid] }
}
