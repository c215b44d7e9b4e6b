package calllog

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"mcp-agent-proxy/internal/config"
	"mcp-agent-proxy/internal/gateway"
	"mcp-agent-proxy/internal/redact"
	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wait"
	"mcp-agent-proxy/upstream"
)

const (
	// maxQueued bounds the memory of the calls that wait for the disk: about a second's at full speed.
	maxQueued = 16 << 20
	// callOverhead is roughly what a queued call takes, besides its texts.
	callOverhead = 400

	// batchEvery is how long calls gather after a write. One that comes later is written at once.
	batchEvery = 100 * time.Millisecond
	// retryEvery is the pause after a write has failed.
	retryEvery = time.Second
	// closeTimeout is how long an exit waits for the disk.
	closeTimeout = 2 * time.Second
)

// A call is an entry that is clipped, and not yet masked.
type call struct {
	line
	client gateway.Client
	cfg    *config.Config
	masker func() *redact.Masker // its run's, or nil
}

// A Log records calls. It is safe for concurrent use.
type Log struct {
	log  *zap.Logger
	wake chan struct{}
	stop context.CancelFunc
	done chan struct{} // closed when the writing goroutine has ended

	mu      sync.Mutex
	queue   []call
	queued  int   // bytes
	dropped int64 // calls that the log does not yet tell of
}

// Open returns the log of a state directory. It touches the disk only once a call is recorded. The caller must Close it.
func Open(stateDir string, log *zap.Logger) *Log {
	ctx, stop := context.WithCancel(context.Background())
	l := &Log{log: log, wake: make(chan struct{}, 1), stop: stop, done: make(chan struct{})}
	go l.run(ctx, newWriter(folderOf(stateDir)))
	return l
}

// Record queues a call, unless its config turns the log off. It keeps none of r's payloads, and never waits.
func (l *Log) Record(r *gateway.Record) {
	if r.Config.Calls.Off {
		return
	}
	c := call{client: r.Client, cfg: r.Config, masker: r.Masker}
	c.client.Name = task.Clip(c.client.Name, maxName)
	c.Runs = r.Runs
	c.Time = r.Began
	c.DurationMS = float64(r.Took.Microseconds()) / 1000
	c.Server = r.Server
	c.Tool = task.Clip(r.Tool, maxName+maskMargin)
	c.Status = statusOf(r)
	if len(r.Arguments) > 0 {
		c.Arguments = argumentsSize.clip(nil, r.Arguments)
	}
	if r.Failed {
		c.Error = clipError(r)
	}
	// What our own tools return tells of runs, and must go when they are pruned. The store has it.
	if r.Config.Calls.Results && !r.Own {
		c.Result = clipResult(r)
	}
	size := callOverhead + len(c.Tool) + len(c.Arguments) + len(c.Error) + len(c.Result)

	l.mu.Lock()
	first := len(l.queue) == 0
	if l.queued+size > maxQueued {
		l.dropped++
	} else {
		l.queue = append(l.queue, c)
		l.queued += size
	}
	l.mu.Unlock()
	if first {
		wait.Wake(l.wake)
	}
}

func statusOf(r *gateway.Record) string {
	switch {
	case !r.Failed:
		return OK
	case r.Cancelled:
		return Cancelled
	case r.Refused && !errors.Is(r.Err, upstream.ErrUndelivered):
		return Refused
	}
	return Failed
}

// Close writes what is queued. It gives up on a disk that does not answer.
func (l *Log) Close() {
	l.stop()
	if !wait.For(context.Background(), l.done, closeTimeout) {
		l.log.Warn("the last calls may be missing from the call log, since the disk does not answer")
	}
}

func (l *Log) run(ctx context.Context, w *writer) {
	defer close(l.done)
	var spare []call
	var failure error
	var reported int64 // how many calls the last warning counted
	var written time.Time
	for {
		if failure == nil {
			wait.Sleep(ctx, time.Until(written.Add(batchEvery)))
			l.waitForCalls(ctx, w)
		} else {
			wait.Sleep(ctx, retryEvery)
		}
		closing := ctx.Err() != nil
		batch, dropped := l.take(spare)
		dropped, err := w.write(batch, dropped)
		l.mu.Lock()
		l.dropped += dropped
		l.mu.Unlock()
		if err != nil && (failure == nil || closing && dropped > reported) {
			reported = dropped
			l.log.Warn("calls are missing from the call log, which cannot be written", zap.Int64("dropped", dropped), zap.Error(err))
		}
		failure, written = err, time.Now()
		clear(batch)
		spare = batch[:0]
		if closing {
			return
		}
	}
}

// waitForCalls also deletes what has expired meanwhile, which otherwise only a write does.
func (l *Log) waitForCalls(ctx context.Context, w *writer) {
	for !wait.For(ctx, l.wake, time.Hour) && ctx.Err() == nil {
		w.expire()
	}
}

// take empties the queue, and gives it the memory of spare.
func (l *Log) take(spare []call) (batch []call, dropped int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	batch, dropped = l.queue, l.dropped
	l.queue, l.queued, l.dropped = spare, 0, 0
	return batch, dropped
}
