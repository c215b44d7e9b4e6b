package main

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// releasePages unmaps what has been read of the binary so far; the parts in use come
// back from the page cache. The initialisers of some 300 packages each touch a little
// of it once, Linux maps far more around each touch, and all of that would stay resident.
func releasePages() {
	self, _ := os.Executable()
	smaps, _ := os.ReadFile("/proc/self/smaps") // without either, nothing is released
	var start, end uintptr
	for line := range strings.Lines(string(smaps)) {
		var access string
		if strings.HasSuffix(line, " "+self+"\n") {
			if _, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &access); err != nil || strings.Contains(access, "w") {
				start, end = 0, 0
			}
		} else if size, ok := strings.CutPrefix(line, "Anonymous:"); ok {
			// A page that a loader or a debugger has changed is anonymous, and could not come back.
			if end > start && strings.TrimSpace(size) == "0 kB" {
				_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED) // only advice
			}
			start, end = 0, 0
		}
	}
}
