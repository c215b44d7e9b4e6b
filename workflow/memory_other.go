//go:build race || !(linux || windows)

package workflow

// capMemory leaves the limit to the watchdog, which sees a huge allocation as
// soon as it is made, before most of its pages are touched. macOS has no cap to
// rely on, and the race detector's shadow memory would pass any.
func capMemory(uint64) error { return nil }
