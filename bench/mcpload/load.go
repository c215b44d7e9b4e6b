package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"
)

type figures struct {
	Calls      int     `json:"calls"`
	PerSecond  float64 `json:"per_s"`
	MedianUS   int64   `json:"p50_us"`
	P99US      int64   `json:"p99_us"`
	CPUPerCall float64 `json:"cpu_us_per_call"`
}

// A tally adds up the turns of one subject under one load.
type tally struct {
	latencies []time.Duration
	wall, cpu time.Duration
}

func (t *tally) figures() figures {
	slices.Sort(t.latencies)
	n := len(t.latencies)
	return figures{
		Calls:      n,
		PerSecond:  math.Round(float64(n) / t.wall.Seconds()),
		MedianUS:   t.latencies[n/2].Microseconds(),
		P99US:      t.latencies[n*99/100].Microseconds(),
		CPUPerCall: math.Round(float64(t.cpu.Microseconds()) / float64(n)),
	}
}

// load keeps callers calls in flight for one slice. In a tally's first, each caller's first reply
// is decoded and compared whole; later ones must carry their own tag and be long enough.
func (r *running) load(t *tally, size, callers int) (failure error) {
	var mu sync.Mutex
	var calling sync.WaitGroup
	first, cpu, start := t.wall == 0, cpuTime(r.process.Pid()), time.Now()
	for caller := range callers {
		calling.Go(func() {
			var mine []time.Duration
			var err error
			for n := 0; err == nil && (n == 0 || time.Since(start) < slice); n++ {
				tag := fmt.Sprintf("tag-%d-%d-", caller, n)
				sent := time.Now()
				var reply []byte
				reply, err = call(r.conn, "tools/call", fmt.Sprintf(`{"name":%q,"arguments":{"tag":%q,"size":%d}}`, r.tool, tag, size))
				mine = append(mine, time.Since(sent))
				if err == nil && (len(reply) < size || !bytes.Contains(reply, []byte(tag)) || first && n == 0 && text(reply) != tag+payload(size)) {
					err = fmt.Errorf("wrong reply of %d bytes: %.200s", len(reply), reply)
				}
			}
			mu.Lock()
			defer mu.Unlock()
			t.latencies, failure = append(t.latencies, mine...), cmp.Or(failure, err)
		})
	}
	calling.Wait()
	t.wall += time.Since(start)
	t.cpu += cpuTime(r.process.Pid()) - cpu
	return failure
}

func text(reply []byte) string {
	var r struct {
		Result struct{ Content []struct{ Text string } }
	}
	if json.Unmarshal(reply, &r) != nil || len(r.Result.Content) == 0 {
		return ""
	}
	return r.Result.Content[0].Text
}
