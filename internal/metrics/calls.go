package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// maxTools bounds the label sets, since a server may rename its tools without
// end. Later tools count as their server's otherTools, which is no published name.
const (
	maxTools   = 1000
	otherTools = "(other)"
)

// Calls counts and times the calls to servers' tools. It is safe for concurrent use.
type Calls struct {
	total, failed *prometheus.CounterVec
	seconds       *prometheus.HistogramVec

	mu    sync.RWMutex
	tools map[toolKey]toolSeries // spares each call three lookups by label
}

type toolKey struct{ server, tool string }

type toolSeries struct {
	total, failed prometheus.Counter
	seconds       prometheus.Observer
}

// NewCalls returns a Calls that has seen none.
func NewCalls() *Calls {
	labels := []string{"server", "tool"}
	return &Calls{
		total: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "tool_calls_total", Help: "Calls to servers' tools that have ended, from clients and from runs.",
		}, labels),
		failed: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "tool_errors_total", Help: "Calls to servers' tools that failed or gave an error result.",
		}, labels),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + "tool_call_duration_seconds", Help: "How long calls to servers' tools took.",
			Buckets: []float64{.001, .005, .025, .1, .25, .5, 1, 2.5, 10, 30, 120, 600},
		}, labels),
		tools: map[toolKey]toolSeries{},
	}
}

// Observe records one call. It fits upstream.Options.OnCall.
func (c *Calls) Observe(server, tool string, took time.Duration, failed bool) {
	key := toolKey{server, tool}
	c.mu.RLock()
	series, ok := c.tools[key]
	c.mu.RUnlock()
	if !ok {
		series = c.add(key)
	}
	series.total.Inc()
	series.seconds.Observe(took.Seconds())
	if failed {
		series.failed.Inc()
	}
}

func (c *Calls) add(key toolKey) toolSeries {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, ok := c.tools[key]; !ok && len(c.tools) >= maxTools {
		key.tool = otherTools
	}
	labels := []string{label(key.server), key.tool}
	c.tools[key] = toolSeries{c.total.WithLabelValues(labels...), c.failed.WithLabelValues(labels...), c.seconds.WithLabelValues(labels...)}
	return c.tools[key]
}
