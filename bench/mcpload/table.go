package main

import (
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"mcp-agent-proxy/bench/stats"
)

// A row is one figure of a subject, alone or against another's.
type row struct {
	title, ours, against string
	figure               func(report) float64
	least, most          float64 // the target: of the ratio, or of the figure if it stands alone
}

func rate(r report) float64    { return r.Concurrent.PerSecond }
func cpu(r report) float64     { return r.Concurrent.CPUPerCall }
func latency(r report) float64 { return float64(r.Small.MedianUS) }
func large(r report) float64   { return float64(r.Large.MedianUS) / 1000 }
func ready(r report) float64   { return r.ReadyMS }
func memory(r report) float64  { return r.IdleMB }

var rows = []row{
	{"HTTP: CPU for a call, 32 callers (µs)", overHTTP, peer, cpu, 0, 0.5},
	{"HTTP: calls a second, 32 callers", overHTTP, peer, rate, 2, 0},
	{"HTTP: latency, 1 caller (µs)", overHTTP, peer, latency, 0, 1},
	{"HTTP: the large result (ms)", overHTTP, peerForLarge, large, 0, 1.0 / 8},
	{"HTTP: the large result (ms)", overHTTP, peer, large, 0, 0.1},
	{"HTTP 2026-07-28: calls a second, 32 callers", overModern, overHTTP, rate, 0, 0},
	{"HTTP 2026-07-28: latency, 1 caller (µs)", overModern, overHTTP, latency, 0, 0},
	{"HTTP 2026-07-28: the large result (ms)", overModern, overHTTP, large, 0, 0},
	{"HTTP, a named token: calls a second, 32 callers", namedToken, overHTTP, rate, 0, 0},
	{"HTTP, a named token: the large result (ms)", namedToken, overHTTP, large, 0, 0},
	{"stdio: latency, 1 caller (µs)", overStdio, direct, latency, 0, 2.5},
	{"stdio: the large result (ms)", overStdio, direct, large, 0, 4},
	{"stdio: ready (ms)", overStdio, "", ready, 0, 100},
	{"stdio: private memory when idle (MB)", overStdio, "", memory, 0, 15},
	{"a remote server: latency, 1 caller (µs)", toRemote, directHTTP, latency, 0, 0},
	{"a remote server: the large result (ms)", toRemote, directHTTP, large, 0, 0},
	{"daemon: latency, 1 caller (µs)", overDaemon, direct, latency, 0, 4},
	{"daemon: the large result (ms)", overDaemon, direct, large, 0, 0},
	{"daemon: ready, its own start included (ms)", overDaemon, "", ready, 0, 100},
	{"daemon: a relay's private memory when idle (MB)", overDaemon, "", memory, 0, 6},
	{"daemon: the same at its highest (MB)", overDaemon, "", func(r report) float64 { return r.PeakMB }, 0, 0},
	{"5,000 tools: tools/list (ms)", manyTools, "", func(r report) float64 { return r.ListMS }, 0, 20},
	{"5,000 tools: latency, 1 caller (µs)", manyTools, overStdio, latency, 0, 1.1}, // the same, within noise
}

func (r row) verdict(value float64) string {
	target := fmt.Sprint("at most ", r.most)
	switch {
	case r.least > 0:
		target = fmt.Sprint("at least ", r.least)
	case r.most == 0:
		return ""
	}
	if value < r.least || r.most > 0 && value > r.most {
		return target + ": MISSED"
	}
	return target + ": met"
}

// results holds each subject's reports, one a round.
type results map[string][]report

func (all results) figures(name string, figure func(report) float64) (values []float64) {
	for _, r := range all[name] {
		values = append(values, figure(r))
	}
	return values
}

func (all results) median(name string, figure func(report) float64) float64 {
	return stats.Median(all.figures(name, figure))
}

// ratio is the median of the rounds' ratios, since two subjects have the same conditions only within a round.
func (all results) ratio(r row) float64 {
	return stats.MedianRatio(all.figures(r.ours, r.figure), all.figures(r.against, r.figure))
}

func (all results) print(w io.Writer, idle time.Duration) error {
	out := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintf(out, "Median of %d rounds\tOurs\tAgainst\tRatio\tTarget\n", len(all[direct]))
	for _, r := range rows {
		ours := all.median(r.ours, r.figure)
		fmt.Fprintf(out, "%s\t%.1f\t", r.title, ours)
		switch {
		case r.against == "":
			fmt.Fprintf(out, "\t\t%s\n", r.verdict(ours))
		case len(all[r.against]) == 0:
			fmt.Fprintf(out, "no %s given\t\t\n", r.against)
		default:
			ratio := all.ratio(r)
			fmt.Fprintf(out, "%.1f (%s)\t%.3f\t%s\n", all.median(r.against, r.figure), r.against, ratio, r.verdict(ratio))
		}
	}
	if idle > 0 {
		fmt.Fprintf(out, "stdio: CPU in %v idle (ms; one round)\t%.1f\t\t\t\n", idle, all[overStdio][0].IdleCPUMS)
	}
	return out.Flush()
}
