package client

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"mcp-agent-proxy/internal/nonblock"
	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/internal/wire"
)

const (
	// maxQueue is how much may wait for the pipe before further calls wait outside.
	maxQueue = 1 << 20
	// maxSpareBuffer is the size of the largest buffer that is kept for the next write.
	maxSpareBuffer = 2 << 20
)

// A pipeWriter writes messages to a process's stdin. While the pipe has room, a
// message goes out from its sender's goroutine; only the rest needs another.
type pipeWriter struct {
	pipe   *os.File
	broken chan<- struct{} // woken when a write fails
	isBusy func() bool     // reports whether more messages are likely to follow at once

	mu      sync.Mutex
	queue   []byte
	spare   []byte
	taken   int64 // bytes that have left the queue
	lost    int64 // of those, the ones that a failed write left over
	writing bool
	isShut  bool
	drained chan struct{} // closed when the queue is next taken; nil while nobody waits
}

// write queues a message, and stores in end, unless that is nil, where it ends in the output.
// After shut it drops the message; a request then fails when the connection ends.
func (w *pipeWriter) write(m wire.Message, end *atomic.Int64) {
	if !w.enqueue(m, end) {
		return
	}
	if w.isBusy() {
		// Calls that are ready to run then join this write. Without that, make bench shows 11% more CPU for a call of 32.
		runtime.Gosched()
	}
	w.mu.Lock()
	batch := w.nextBatch(nil)
	w.mu.Unlock()
	if batch == nil {
		return
	}
	n := nonblock.WriteNow(w.pipe, batch)
	if n == len(batch) {
		w.mu.Lock()
		batch, n = w.nextBatch(batch), 0
		w.mu.Unlock()
	}
	if batch != nil {
		go w.writeRest(batch, n)
	}
}

// full returns nil unless the queue is long, and then a channel that is closed when it has been taken.
func (w *pipeWriter) full() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue) < maxQueue {
		return nil
	}
	if w.drained == nil {
		w.drained = make(chan struct{})
	}
	return w.drained
}

// enqueue adds a message to the queue, and reports whether the caller is to write the queue.
func (w *pipeWriter) enqueue(m wire.Message, end *atomic.Int64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.isShut {
		return false
	}
	w.queue = append(m.Append(w.queue), '\n')
	if end != nil {
		end.Store(w.taken + int64(len(w.queue)) - 1) // a server could act without the line end
	}
	first := !w.writing
	w.writing = true
	return first
}

// nextBatch trades a written buffer for all that is queued, or for nil. The caller holds mu.
func (w *pipeWriter) nextBatch(written []byte) []byte {
	if written != nil && cap(written) <= maxSpareBuffer {
		w.spare = written[:0]
	}
	w.writing = len(w.queue) > 0 && !w.isShut
	if !w.writing {
		return nil
	}
	batch := w.queue
	w.queue, w.spare = w.spare, nil
	w.taken += int64(len(batch))
	if w.drained != nil {
		close(w.drained)
		w.drained = nil
	}
	return batch
}

// writeRest writes until the queue is empty, or the pipe fails or is closed.
func (w *pipeWriter) writeRest(batch []byte, from int) {
	for batch != nil {
		n, err := w.pipe.Write(batch[from:])
		w.mu.Lock()
		if err != nil {
			w.isShut = true
			w.lost = int64(len(batch) - from - n)
			wait.Wake(w.broken)
		}
		batch, from = w.nextBatch(batch), 0
		w.mu.Unlock()
	}
}

func (w *pipeWriter) shut() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.isShut = true
}

// written returns how many bytes may have reached the pipe.
func (w *pipeWriter) written() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.taken - w.lost
}
