package cli

import (
	"os"
	"runtime/debug"
	"sync"
)

// paceCollector lets the heap grow by 16 MB and half its live size between collections.
// At Go's own pace, a small heap is collected every 4 MB, and a large one doubles.
// It holds on to a ballast that the collector counts as live. That is never touched, so it takes no memory.
var paceCollector = sync.OnceValue(func() (ballast []byte) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" { // the ballast would count against a limit
		return nil
	}
	debug.SetGCPercent(50)
	return make([]byte, 32<<20)
})
