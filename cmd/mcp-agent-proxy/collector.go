package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// minHeapGrowth is how much the heap may grow between collections, however little of it is live.
const minHeapGrowth = 24 << 20

// paceCollector keeps a small heap from being collected every few megabytes, which
// costs a busy proxy a sixth of its time. A large heap keeps Go's default pace, and
// a user's GOGC wins.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	const smallest = 4 << 20 // Go paces any smaller heap as one of this size
	debug.SetGCPercent(int(max(100, 100*minHeapGrowth/max(live[0].Value.Uint64(), smallest))))
	// Again after the next collection. An object without pointers could share its memory, and outlive it.
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{})
}
