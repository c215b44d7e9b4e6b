package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
)

const (
	defaultProbeEvery   = 10 * time.Second
	defaultProbeTimeout = 5 * time.Second
	fatalMisses         = 3
	// A wait that takes oversleep longer than it should means that the machine was asleep.
	oversleep = 5 * time.Second
	// wakeTime is how long after that misses do not count: the network and swapped-out servers need a while.
	wakeTime = 30 * time.Second
)

// probe ends the conn if the server is frozen or out of reach.
func (c *conn) probe() {
	var firstMiss, wokeAt time.Time
	misses, atOnce := 0, false
	for c.isOpen() {
		settings := c.s.f.config.Load().Liveness
		every, timeout := cmp.Or(settings.ProbeEvery, defaultProbeEvery), cmp.Or(settings.ProbeTimeout, defaultProbeTimeout)
		began, answers := c.s.f.wallClock(), c.answers.Load()
		if !atOnce {
			wait.For(c.ctx, c.suspect, every)
		}
		if c.answers.Load() != answers {
			misses = 0
		}
		err := c.probeOnce(timeout)
		if c.s.f.wallClock().Sub(began) > every+timeout+oversleep {
			wokeAt = time.Now()
		}
		if err == nil || time.Since(wokeAt) < wakeTime {
			if misses, atOnce = 0, false; err == nil {
				c.retryLists()
			}
			continue
		}
		c.s.debug("missed a probe", err)
		if misses++; misses == 1 {
			firstMiss = time.Now()
		}
		if atOnce = misses < fatalMisses; !atOnce && !c.mayBeWorking(firstMiss) {
			c.lose(fmt.Errorf("missed %d probes in a row: it %v", fatalMisses, err))
		}
	}
}

// probeOnce returns nil for any sign of life.
func (c *conn) probeOnce(timeout time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(c.ctx, timeout, fmt.Errorf("did not answer within %v", timeout))
	defer cancel()
	method, answers := wire.MethodPing, c.answers.Load()
	if c.agreed.Load().modern {
		method = wire.MethodDiscover
	}
	_, err := c.request(ctx, method, nil)
	if status, ok := errors.AsType[*statusError](err); c.answers.Load() != answers || ok && !status.isOutage() {
		return nil
	}
	if t, ok := c.t.(*streamable); ok && err != nil {
		t.pool.CloseIdleConnections() // they may all date from before the network changed
	}
	return err
}

// mayBeWorking reports whether a call from before the server fell silent could be the reason.
func (c *conn) mayBeWorking(silentSince time.Time) bool {
	return len(c.inFlight(func(k *call) bool { return k.sent.Before(silentSince) && !k.expired })) > 0
}
