//go:build unix && !linux

package proc

func cpuTime([]int) (sum int64, known bool) { return 0, false }
