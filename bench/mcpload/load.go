package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync"
	"time"

	"mcp-agent-proxy/bench/stats"
)

type figures struct {
	Calls      int     `json:"calls"`
	PerSecond  float64 `json:"per_s"`
	MedianUS   int64   `json:"p50_us"`
	P99US      int64   `json:"p99_us"`
	CPUPerCall float64 `json:"cpu_us_per_call"`
}

// samples are the measurements of one subject under one load, over all its turns.
type samples struct {
	latencies []time.Duration
	wall, cpu time.Duration
}

func (t *samples) figures() figures {
	slices.Sort(t.latencies)
	n := len(t.latencies)
	return figures{
		Calls:      n,
		PerSecond:  math.Round(float64(n) / t.wall.Seconds()),
		MedianUS:   t.latencies[n/2].Microseconds(),
		P99US:      t.latencies[n*99/100].Microseconds(),
		CPUPerCall: math.Round(float64(t.cpu.Nanoseconds())/float64(n)/100) / 10,
	}
}

// load keeps callers calls in flight for one turn, and adds the measurements to t.
func (r *running) load(t *samples, p payload, callers int) error {
	firstTurn := t.wall == 0
	latencies := make([][]time.Duration, callers)
	errs := make([]error, callers)
	cpuBefore := stats.CPUTime(r.process.Pid())
	start := time.Now()
	var calling sync.WaitGroup
	for caller := range callers {
		calling.Go(func() {
			latencies[caller], errs[caller] = r.callUntil(start.Add(turnLength), caller, p, firstTurn)
		})
	}
	calling.Wait()
	t.wall += time.Since(start)
	t.cpu += stats.CPUTime(r.process.Pid()) - cpuBefore
	t.latencies = append(t.latencies, slices.Concat(latencies...)...)
	return cmp.Or(errs...)
}

// callUntil calls the echo tool at least once. Every reply must carry its own tag and
// be long enough. With decodeFirst, the first one is also decoded and compared whole.
func (r *running) callUntil(deadline time.Time, caller int, p payload, decodeFirst bool) ([]time.Duration, error) {
	var latencies []time.Duration
	for n := 0; n == 0 || time.Now().Before(deadline); n++ {
		tag := fmt.Sprintf("tag-%d-%d-", caller, n)
		sent := time.Now()
		reply, err := callTool(r.conn, r.tool, p.arguments(tag))
		if err != nil {
			return nil, err
		}
		latencies = append(latencies, time.Since(sent))
		correct := len(reply) >= p.Size && bytes.Contains(reply, []byte(tag))
		if correct && decodeFirst && n == 0 {
			correct = carries(reply, resultStart+tag+string(p.resultEnd()))
		}
		if !correct {
			return nil, fmt.Errorf("wrong reply of %d bytes: %.200s", len(reply), reply)
		}
	}
	return latencies, nil
}

// carries reports whether a reply has the content of a result. A proxy may spell it otherwise, and add to it.
func carries(reply []byte, result string) bool {
	type content struct {
		Content           []struct{ Text string }
		StructuredContent any
	}
	var got struct{ Result content }
	var want content
	return json.Unmarshal(reply, &got) == nil && json.Unmarshal([]byte(result), &want) == nil && reflect.DeepEqual(got.Result, want)
}
