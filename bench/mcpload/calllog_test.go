package main

import (
	"encoding/json"
	"os"
	"slices"
	"testing"
	"time"

	"mcp-agent-proxy/bench/stats"
	"mcp-agent-proxy/internal/testenv"
)

// BenchmarkCallLog loads two proxies in turns, one with the call log and one without.
// It reports the first one's figures as multiples of the second's.
func BenchmarkCallLog(b *testing.B) {
	binary := testenv.GoTool(b, "mcp-agent-proxy/cmd/mcp-agent-proxy")
	self := testenv.GoTool(b, "mcp-agent-proxy/bench/mcpload")
	for _, transport := range []string{overStdio, overHTTP} {
		b.Run(transport, func(b *testing.B) {
			ratios := map[string][]float64{}
			ours := setup{binary: binary, self: self, dir: b.TempDir()}
			for b.Loop() {
				var subjects []subject
				for _, recorded := range []bool{true, false} {
					s, err := ours.proxy(transport)
					if err != nil {
						b.Fatal(err)
					}
					setCalls(b, s, recorded)
					subjects = append(subjects, s)
				}
				reports, err := measure(subjects, plan{length: time.Second, large: payload{Size: 1 << 20}}, 0)
				if err != nil {
					b.Fatal(err)
				}
				with, without := reports[0], reports[1]
				for unit, ratio := range map[string]float64{
					"x-latency":     float64(with.Small.MedianUS) / float64(without.Small.MedianUS),
					"x-cpu-of-32":   with.Concurrent.CPUPerCall / without.Concurrent.CPUPerCall,
					"x-rate-of-32":  with.Concurrent.PerSecond / without.Concurrent.PerSecond,
					"x-latency-1MB": float64(with.Large.MedianUS) / float64(without.Large.MedianUS),
					"calls/s-of-32": with.Concurrent.PerSecond,
				} {
					ratios[unit] = append(ratios[unit], ratio)
				}
			}
			b.ReportMetric(0, "ns/op")
			for unit, values := range ratios {
				b.ReportMetric(stats.Median(values), unit)
			}
		})
	}
}

func setCalls(b *testing.B, s subject, recorded bool) {
	path := s.command[slices.Index(s.command, "--config")+1]
	var config map[string]any
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &config)
	}
	if err != nil {
		b.Fatal(err)
	}
	config["calls"] = recorded
	data, _ = json.Marshal(config)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		b.Fatal(err)
	}
}
