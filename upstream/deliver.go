package upstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/upstream/client"
)

// An attempt is one try at a request, on an open connection.
type attempt func(*instance, *connection) (raw, error)

// deliver makes an attempt on the holder's instance of a server. It makes another while the
// request has provably not arrived, for a bounded time, and one more if it is safe to repeat.
func (h *Holder) deliver(ctx context.Context, name string, safe bool, try attempt) (raw, error) {
	var firstFailure time.Time
	var earlier error    // why an attempt that may have arrived was not answered
	diedReading := false // if the server dies twice while reading a request, that request is the cause
	for tries := 1; ; tries++ {
		r := h.roster.Load()
		s := r.byName[name]
		if s == nil { // an edit has removed it, or the fleet is closed
			return nil, stoppedError(name, earlier)
		}
		result, c, err := tryInstance(ctx, s, h.session, h.task.claimOn(name), r.callTimeout(name), try)
		if err == nil {
			return result, nil
		}
		failure, ok := errors.AsType[*client.Failure](err)
		if !ok {
			return nil, s.launch.explain(err)
		}
		if tries == 1 {
			firstFailure = time.Now()
		}
		again := !failure.Permanent
		if errors.Is(failure.Kind, ErrUnknownOutcome) {
			again = again && safe && earlier == nil
			earlier = failure
		} else {
			again = again && (tries < 3 || time.Since(firstFailure) < outageWait)
		}
		if failure.PartlyRead {
			again = again && !diedReading
			diedReading = true
		}
		if !failure.Permanent && c != nil {
			c.conn.ProbeNow()
		}
		if !again {
			if earlier != nil && errors.Is(failure.Kind, ErrUndelivered) {
				failure = client.UnknownOutcome(fmt.Errorf("%v\nThe request could not be repeated: the server %v", earlier, failure))
			}
			return nil, s.launch.explain(failure)
		}
		if c != nil {
			wait.For(ctx, c.conn.Closed(), client.MinBackoff)
		} else {
			wait.Sleep(ctx, debounceTime/5) // an edit is replacing the server
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
}

// tryInstance makes one attempt. The connection is nil if none became ready within limit.
func tryInstance(ctx context.Context, s *server, session *session, task *claim, limit time.Duration, try attempt) (raw, *connection, error) {
	sl, err := s.acquire(session, task)
	if err != nil {
		return nil, nil, err
	}
	defer s.release(sl)
	c, err := sl.inst.await(ctx, limit)
	if err != nil {
		return nil, nil, err
	}
	result, err := try(sl.inst, c)
	return result, c, err
}

// stoppedError is the failure of a request to a server that the fleet no longer has.
func stoppedError(server string, earlier error) error {
	failure := client.Undelivered(client.ErrStopped)
	if earlier != nil {
		failure = client.UnknownOutcome(client.ErrStopped)
	}
	return describeFailure(server, failure, failure.Error())
}
