// Package stats takes a benchmark's readings, and sums up its rounds.
package stats

import "slices"

// Median returns the middle one of values, or the mean of the middle two. There must be at least one.
func Median[T ~int64 | ~float64](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// MedianRatio returns the median, over rounds, of a value divided by the one that it is set against.
func MedianRatio[T ~int64 | ~float64](values, against []T) float64 {
	ratios := make([]float64, len(values))
	for round := range values {
		ratios[round] = float64(values[round]) / float64(against[round])
	}
	return Median(ratios)
}
