package wait

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestSignalsCountAsOne(t *testing.T) {
	c := make(chan struct{}, 1)
	Wake(c)
	Wake(c)
	if !Ready(c) || Ready(c) {
		t.Error("two signals were not taken as exactly one")
	}
}

func TestWaitsEndWithTheFirstCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		began, c := time.Now(), make(chan struct{})
		check := func(what string, got, want bool, at time.Duration) {
			if got != want || time.Since(began) != at {
				t.Errorf("%s: %v at %v, want %v at %v", what, got, time.Since(began), want, at)
			}
		}
		time.AfterFunc(3*time.Second, func() { close(c) })
		check("a sleep", Sleep(ctx, time.Second), true, time.Second)
		check("a wait that times out", For(ctx, c, time.Second), false, 2*time.Second)
		check("a wait for the channel", For(ctx, c, time.Hour), true, 3*time.Second)
		check("a sleep that is cut short", Sleep(ctx, time.Hour), false, time.Minute)
		check("a ready channel after the end", For(ctx, c, 0), true, time.Minute)
	})
}

func TestAlignedPausesEndTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ms = time.Millisecond
		time.Sleep(300 * ms) // the clock starts on a whole second
		for pause, want := range map[time.Duration]time.Duration{50 * ms: 50 * ms, time.Second: 700 * ms, 2 * time.Second: 1700 * ms} {
			if got := Aligned(pause); got != want {
				t.Errorf("Aligned(%v) = %v, want %v", pause, got, want)
			}
		}
	})
}
