//go:build unix && !darwin

package proc

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// childLister returns a function that lists a process's children. It reads
// Linux's /proc, and finds none on a system without it.
func childLister() func(pid int) []int {
	return func(pid int) (children []int) {
		if ourStart() < 0 {
			return nil
		}
		tasks := filepath.Join("/proc", strconv.Itoa(pid), "task")
		threads, _ := os.ReadDir(tasks) // a process that has ended has no children
		for _, thread := range threads {
			list, _ := os.ReadFile(filepath.Join(tasks, thread.Name(), "children"))
			for field := range strings.FieldsSeq(string(list)) {
				if child, err := strconv.Atoi(field); err == nil {
					children = append(children, child)
				}
			}
		}
		return children
	}
}
