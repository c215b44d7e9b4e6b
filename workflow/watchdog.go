package workflow

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	watchEvery = 5 * time.Millisecond
	// interruptGrace is how long an interrupted script has to stop and say where
	// it was. goja cannot interrupt its built-ins.
	interruptGrace = 250 * time.Millisecond
)

// A watchdog holds the sandbox's process to its CPU and memory limits.
type watchdog struct {
	limits    Limits
	interrupt func(breach any)
	ticker    *time.Ticker
	tripped   sync.Once
}

// startWatchdog starts a watchdog that lasts as long as the process.
func startWatchdog(limits Limits, interrupt func(any)) (*watchdog, error) {
	debug.SetMaxStack(maxGoStack)
	debug.SetGCPercent(200) // at the usual pace, the sandbox's start alone sets off a collection
	// Collect garbage before it counts as a breach, with room left to work in.
	debug.SetMemoryLimit(int64(limits.memoryBytes()*3/2) + 16<<20)
	w := &watchdog{limits: limits, interrupt: interrupt, ticker: time.NewTicker(watchEvery)}
	go func() {
		for range w.ticker.C {
			w.check()
		}
	}()
	// The system's cap stops what happens between two checks. It is generous,
	// since it also counts garbage, stacks and holes in the heap.
	return w, capMemory(4*limits.memoryBytes() + 4*maxGoStack)
}

// pause spares the CPU while the script waits.
func (w *watchdog) pause()  { w.ticker.Stop() }
func (w *watchdog) resume() { w.ticker.Reset(watchEvery) }

func (w *watchdog) check() {
	limit := w.limits.memoryBytes()
	held, live := heapBytes()
	switch {
	case held > 3*limit+32<<20: // too much to be garbage, or to wait for
		os.Exit(int(memoryBreach))
	case live > limit || held > limit*3/2+16<<20:
		// A collection that ran beside the script counts what died meanwhile.
		runtime.GC()
		_, live = heapBytes()
		if live > limit {
			w.trip(memoryBreach)
		}
	}
	if cpuTime() > w.limits.CPU {
		w.trip(cpuBreach)
	}
}

func (w *watchdog) trip(b breach) {
	w.tripped.Do(func() {
		w.interrupt(b)
		time.AfterFunc(interruptGrace, func() { os.Exit(int(b)) })
	})
}

// heapBytes returns what the heap holds, and what the last collection found live.
func heapBytes() (held, live uint64) {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64(), samples[1].Value.Uint64()
}
