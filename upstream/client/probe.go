package client

import (
	"context"
	"fmt"
	"slices"
	"time"

	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
)

const (
	// fatalMisses is how many probes in a row a server may miss.
	fatalMisses = 3
	// A wait that takes oversleep longer than it should means that the machine was asleep.
	oversleep = 5 * time.Second
	// wakeTime is how long after that misses do not count: the network and swapped-out servers need a while.
	wakeTime = 30 * time.Second
)

// A Prober closes a connection whose server is frozen or out of reach.
type Prober struct {
	// Settings is asked before each probe.
	Settings func() (every, timeout time.Duration)
	// WallClock, unlike timers, runs while the machine sleeps.
	WallClock func() time.Time
	// Alive is called after each probe that the server passed.
	Alive func()
}

// Run probes c until it closes.
func (p Prober) Run(c *Conn) {
	responses := &c.link.end.inbox.responses
	var firstMiss, wokeAt time.Time
	misses := 0
	for c.IsOpen() {
		every, timeout := p.Settings()
		began, before := p.WallClock(), responses.Load()
		if retryAtOnce := misses > 0 && misses < fatalMisses; !retryAtOnce {
			wait.For(c.life.ctx, c.life.suspect, wait.Aligned(every))
		}
		if responses.Load() != before {
			misses = 0
		}
		err := probe(c.link, timeout)
		if p.WallClock().Sub(began) > every+timeout+oversleep {
			wokeAt = time.Now()
		}
		if err == nil {
			p.Alive()
		}
		if err == nil || time.Since(wokeAt) < wakeTime {
			misses = 0
			continue
		}
		c.cfg.Log.Debug("missed a probe", err)
		misses++
		if misses == 1 {
			firstMiss = time.Now()
		}
		// A call from before the silence may be what keeps the server from answering.
		explainsSilence := func(c *call) bool { return c.sent.Before(firstMiss) && !c.timedOut.Load() }
		if misses >= fatalMisses && !slices.ContainsFunc(c.link.end.calls.forwarded(), explainsSilence) {
			c.Close(fmt.Errorf("missed %d probes in a row: it %v", fatalMisses, err))
		}
	}
}

// probe returns nil for any sign of life.
func probe(l *link, timeout time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(l.end.life.ctx, timeout, fmt.Errorf("did not answer within %v", timeout))
	defer cancel()
	method := wire.MethodPing
	if l.isModern() {
		method = wire.MethodDiscover
	}
	before := l.end.inbox.responses.Load()
	_, err := l.request(ctx, method, nil)
	status := statusOf(err)
	heard := l.end.inbox.responses.Load() != before || l.end.inbox.heldBack.Load()
	if err == nil || heard || status != 0 && !isOutage(status) {
		return nil
	}
	l.transport.dropIdleConnections() // they may all date from before the network changed
	return err
}
