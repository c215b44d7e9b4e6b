package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"mcp-agent-proxy/internal/task"
	"mcp-agent-proxy/internal/wait"
)

const (
	// maxQueuedLog is how much output may wait for standard error before log lines are dropped.
	maxQueuedLog = 256 << 10
	// lastOutputTimeout is how long a service's exit waits for standard error.
	lastOutputTimeout = 400 * time.Millisecond
)

// A console is standard error. It masks secrets and spells out escape codes, and
// in a terminal it can keep a footer below the text that scrolls.
//
// Output is queued, and one goroutine writes it, so a reader that stops reading
// cannot block the code that logs. Log lines that do not fit the queue are dropped
// and counted. A command's own messages are never dropped: printf waits for them
// to be written, except in a service, which waits for nobody.
type console struct {
	out io.Writer

	mu      sync.Mutex
	service bool
	redact  func(string) string // nil until a config is loaded
	footer  []string
	queue   []byte
	written chan struct{} // closed once all that has been queued so far is written; nil before any output
	writing bool          // writeQueue is running
	dropped int64         // log lines, since the last report of them
}

// Write queues whole log lines, and never blocks.
func (c *console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queue) >= maxQueuedLog {
		c.dropped++
	} else {
		c.enqueue(string(p), c.footer)
	}
	return len(p), nil
}

func (c *console) printf(format string, args ...any) {
	text := fmt.Sprintf(format+"\n", args...)
	c.mu.Lock()
	c.enqueue(text, c.footer)
	service := c.service
	c.mu.Unlock()
	if !service {
		c.flush()
	}
}

// setFooter replaces the footer with lines, which must have passed through oneLine.
func (c *console) setFooter(lines []string) {
	c.mu.Lock()
	c.enqueue("", lines)
	c.mu.Unlock()
	c.flush()
}

// setRedactor passes all later output through redact.
func (c *console) setRedactor(redact func(string) string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.redact = redact
}

// setService says that the process must not wait for the reader of its standard error.
func (c *console) setService() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.service = true
}

// flush waits until all output so far has been written. A service waits only briefly.
func (c *console) flush() {
	c.mu.Lock()
	written, service := c.written, c.service
	c.mu.Unlock()
	switch {
	case written == nil:
	case service:
		wait.For(context.Background(), written, lastOutputTimeout)
	default:
		<-written
	}
}

// enqueue needs c.mu.
func (c *console) enqueue(text string, footer []string) {
	if c.redact != nil {
		text = c.redact(text)
	}
	text = c.withFooter(printable(text), footer)
	if text == "" {
		return
	}
	if len(c.queue) == 0 {
		c.written = make(chan struct{})
	}
	c.queue = append(c.queue, text...)
	if !c.writing {
		c.writing = true
		go c.writeQueue()
	}
}

// withFooter erases the old footer before text, and draws the new one after it. It leaves the cursor
// at the footer's start, from where it can be erased even if a resized terminal has wrapped its lines.
func (c *console) withFooter(text string, footer []string) string {
	if len(c.footer) > 0 {
		text = "\r\x1b[J" + text
	}
	c.footer = footer
	if len(footer) > 0 {
		// With wrapping off, each line takes one row, however wide its characters are.
		text += fmt.Sprintf("\x1b[?7l%s\x1b[?7h\n\x1b[%dF", strings.Join(footer, "\n"), len(footer))
	}
	return text
}

// writeQueue returns when the queue is empty.
func (c *console) writeQueue() {
	for {
		batch, written := c.takeQueue()
		if len(batch) == 0 {
			return
		}
		_, _ = c.out.Write(batch) // there is nowhere to report a failure
		close(written)
	}
}

func (c *console) takeQueue() ([]byte, chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dropped > 0 {
		c.enqueue("mcp-agent-proxy: dropped "+task.Count(c.dropped, "log line")+" here, because standard error was not being read\n", c.footer)
		c.dropped = 0
	}
	batch := c.queue
	c.queue = nil
	c.writing = len(batch) > 0
	return batch, c.written
}
