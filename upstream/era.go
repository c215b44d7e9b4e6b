package upstream

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"mcp-agent-proxy/internal/wire"
)

const (
	// discoverPatience is how long a server that has read server/discover may be silent before it is sent initialize too.
	discoverPatience = time.Second
	// wedgePatience is how long it may then be silent on both, before it is started afresh.
	wedgePatience = 3 * time.Second
	// Both are blindFactor times as long where a server's start cannot be told from its silence.
	blindFactor = 3
)

// findEra opens with server/discover. An old server may refuse that, ignore it,
// exit, or never answer anything again; and a new one may just be slow.
func (c *conn) findEra(ctx context.Context) (*agreement, error) {
	discover := c.open(wire.MethodDiscover, nil)
	defer c.forget(discover)
	process, local := c.t.(*stdio)
	first, second := discoverPatience, wedgePatience
	if !local || !awaitReading(ctx, process, discover) {
		first, second = blindFactor*first, blindFactor*second
	}
	limit := c.s.startupTimeout() / 4
	first, second = min(first, limit), min(second, limit)

	select {
	case o := <-discover.settled:
		agreed, err := discovered(o.result, o.err)
		if err == nil || saysNothingOfEra(err) {
			return agreed, err
		}
		agreed, err = initialized(c.request(ctx, wire.MethodInitialize, c.hello()))
		if local && ctx.Err() != nil { // it may have refused with its last breath
			c.s.update(func(o *offer) { o.shunsDiscover = true })
		} else if local && err != nil && !c.isOpen() {
			err = redial{legacyFirst}
		} else if !local && err == nil && errors.Is(o.err, ErrUnknownOutcome) {
			return c.confirmLegacy(ctx, agreed)
		}
		return agreed, err
	case <-time.After(first):
		return c.raceEras(ctx, discover, local, second)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// saysNothingOfEra reports whether server/discover failed in a way that initialize would, too.
func saysNothingOfEra(err error) bool {
	if status, ok := errors.AsType[*statusError](err); ok {
		return status.isOutage() || status.code == http.StatusTooManyRequests
	}
	return errors.Is(err, ErrUndelivered)
}

// raceEras sends initialize while server/discover is still unanswered.
func (c *conn) raceEras(ctx context.Context, discover *call, local bool, patience time.Duration) (*agreement, error) {
	initialize := c.open(wire.MethodInitialize, c.hello())
	defer c.forget(initialize)
	if local && !discover.settlesWithin(ctx, patience, initialize) {
		return nil, cmp.Or[error](context.Cause(ctx), redial{legacyFirst})
	}
	var legacy *agreement
	var err error
	select {
	case o := <-initialize.settled:
		legacy, err = initialized(o.result, o.err)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}

	// A server that has taken initialize would have answered by now. One that has refused it will soon.
	if err == nil {
		patience = 0
	}
	var modern *agreement
	answered := discover.settlesWithin(ctx, patience, discover)
	if answered {
		o := <-discover.settled
		modern, _ = discovered(o.result, o.err) // if not, initialize decides
	}
	switch {
	case modern != nil && err != nil && c.isOpen():
		return modern, nil
	case modern != nil: // it has now been told both, and may hold us to the older
		return nil, redial{modernOnly}
	case local && !c.isOpen():
		return nil, redial{legacyFirst}
	case local && err == nil && !answered:
		c.s.update(func(o *offer) { o.shunsDiscover = true })
	case !local && err == nil:
		return c.confirmLegacy(ctx, legacy)
	}
	return legacy, err
}

// confirmLegacy asks once more, now that the server is known to be up. The first
// server/discover may have met a crash or a freeze, and then says nothing of its era.
func (c *conn) confirmLegacy(ctx context.Context, legacy *agreement) (*agreement, error) {
	ctx, cancel := context.WithTimeout(ctx, discoverPatience)
	defer cancel()
	if _, err := discovered(c.request(ctx, wire.MethodDiscover, nil)); err == nil {
		return nil, redial{modernOnly}
	}
	return legacy, nil
}

// settlesWithin reports whether k, or else other, has its outcome within d. It leaves the outcome to be taken.
func (k *call) settlesWithin(ctx context.Context, d time.Duration, other *call) bool {
	if len(k.settled)+len(other.settled) > 0 {
		return true
	}
	select {
	case o := <-k.settled:
		k.settled <- o
	case o := <-other.settled:
		other.settled <- o
	case <-time.After(d):
		return false
	case <-ctx.Done():
		return false
	}
	return true
}

// awaitReading waits until a process has begun to read k, and reports whether this system can tell.
func awaitReading(ctx context.Context, process *stdio, k *call) bool {
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if read, known := process.hasRead(); read || !known || k.settlesWithin(ctx, pause, k) || ctx.Err() != nil {
			return known
		}
	}
}
