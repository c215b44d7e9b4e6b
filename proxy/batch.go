package proxy

import (
	"encoding/json"
	"sync"

	"mcp-agent-proxy/internal/wire"
)

// acceptBatch admits the messages of a batch, and returns the function that runs its requests side by side.
func (p *Proxy) acceptBatch(c client, batch []json.RawMessage) (run func() []wire.Message, err *wire.Error) {
	c.session.mu.Lock()
	revision := c.session.revision
	c.session.mu.Unlock()
	if revision == "" || revision > wire.Rev20250326 {
		return nil, errNoBatches()
	}
	if len(batch) == 0 || len(batch) > maxCalls {
		return nil, wire.Errorf(wire.CodeInvalidRequest, "a batch holds from 1 to %d messages", maxCalls)
	}
	var requests []*request
	var replies []wire.Message
	for _, data := range batch {
		switch m, err := wire.Parse(data); {
		case err != nil:
			if reply, ok := c.reject(m, err); ok {
				replies = append(replies, reply)
			}
		case m.IsRequest():
			requests = append(requests, p.accept(c, m))
		default:
			c.session.receive(m)
		}
	}
	return func() []wire.Message {
		var mu sync.Mutex
		var running sync.WaitGroup
		for _, r := range requests {
			running.Go(func() {
				if reply, ok := r.run(); ok {
					mu.Lock()
					defer mu.Unlock()
					replies = append(replies, reply)
				}
			})
		}
		running.Wait()
		return replies
	}, nil
}

func errNoBatches() *wire.Error {
	return wire.Errorf(wire.CodeInvalidRequest, "batches need a session of revision %s or older; send one message at a time", wire.Rev20250326)
}

// encodeBatch returns an encoder of replies as one array.
func encodeBatch(replies []wire.Message) func([]byte) []byte {
	return func(dst []byte) []byte {
		separator := byte('[')
		for _, m := range replies {
			dst, separator = m.Append(append(dst, separator)), ','
		}
		return append(dst, ']')
	}
}
