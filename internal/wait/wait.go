// Package wait holds the few waits and signals on channels that the standard library lacks.
// Only Within and Group start goroutines, and only Within blocks for a moment past the end of its context.
package wait

import (
	"context"
	"time"
)

// Ready reports whether c can be received from at once. It takes the signal of a channel that is not closed.
func Ready(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Wake signals a channel of capacity one, without blocking. Signals that nobody has taken yet count as one.
func Wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// For reports whether c was ready within d, and before ctx ended. One that is ready at once always counts.
func For(ctx context.Context, c <-chan struct{}, d time.Duration) bool {
	if Ready(c) {
		return true
	}
	select {
	case <-c:
		return true
	case <-time.After(d):
	case <-ctx.Done():
	}
	return false
}

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	For(ctx, nil, d)
	return ctx.Err() == nil
}

// Aligned shortens a pause of a second or more so that it ends on a whole second. Waking
// an idle process costs more than most periodic work, which then shares one wake-up.
func Aligned(d time.Duration) time.Duration {
	if d < time.Second {
		return d
	}
	now := time.Now()
	return now.Add(d).Truncate(time.Second).Sub(now)
}
