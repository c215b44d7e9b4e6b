package run

import (
	"context"
	"sync/atomic"
	"time"

	"mcp-agent-proxy/internal/wait"
)

// A clock measures a run's active time. It stands still while the run only waits for a
// person: a question is open in it or beneath it, and nothing else of it is working.
type clock struct {
	before time.Duration // active time under earlier leases
	// calls counts a script's tool calls and merges that are under way, less those whose server waits for a person.
	calls atomic.Int32

	// start sets these, before the run's work begins.
	began time.Time
	limit time.Duration
	waits *wait.Pauses
}

// start starts the clock, and calls overtime once the run has been active for limit.
func (c *clock) start(limit time.Duration, overtime func()) (stop func()) {
	c.began, c.limit, c.waits = time.Now(), limit, new(wait.Pauses)
	inTime, cancel := wait.WithMovingDeadline(context.Background(), c.deadline, context.DeadlineExceeded)
	disarm := context.AfterFunc(inTime, overtime)
	return func() {
		disarm()
		cancel()
	}
}

// deadline returns when the limit is reached, unless the run waits again.
func (c *clock) deadline() time.Time { return c.began.Add(c.limit - c.before + c.waits.Total()) }

// active is the run's time so far.
func (c *clock) active() time.Duration {
	if c.began.IsZero() {
		return c.before
	}
	return c.before + time.Since(c.began) - c.waits.Total()
}

// hold keeps the clock still until release is called.
func (c *clock) hold() (release func()) {
	if c.began.IsZero() {
		return func() {}
	}
	return c.waits.Begin()
}

// beginCall keeps the clock going, whatever questions are open, until end is called.
func (c *clock) beginCall() (end func()) {
	c.calls.Add(1)
	return func() { c.calls.Add(-1) }
}

// suspendCall undoes a beginCall until resume is called.
func (c *clock) suspendCall() (resume func()) {
	c.calls.Add(-1)
	return func() { c.calls.Add(1) }
}

// holdWhileWaiting holds the clock whenever a poll finds that the run only waits, in whichever processes its tasks are.
func (c *clock) holdWhileWaiting(w *watcher, run string) (stop func()) {
	var release func() // set while the clock is held
	setHeld := func(held bool) {
		switch {
		case held && release == nil:
			release = c.hold()
		case !held && release != nil:
			release()
			release = nil
		}
	}
	stopWatching := w.watchWaiting(run, func(waiting bool) { setHeld(waiting && c.calls.Load() <= 0) })
	return func() {
		stopWatching()
		setHeld(false)
	}
}
