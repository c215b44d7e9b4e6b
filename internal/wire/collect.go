package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sync"
)

// A TooLargeError reports a message that was skipped. The stream goes on after it.
type TooLargeError struct {
	ID     json.RawMessage // the message's, if it had one
	Method string          // empty for a response
	Size   int64           // of what was read
	Limit  int
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("the message is larger than the limit of %d MiB; send or ask for less at a time", e.Limit>>20)
}

const chunkSize = 64 << 10

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// A collector gathers one message of unknown length. It holds fixed chunks, so
// that growing leaves no garbage, and past the limit it holds nothing.
type collector struct {
	limit int
	size  int64
	parts [][]byte
	over  *sniffer // set once size has passed limit
}

func (c *collector) write(p []byte) {
	c.size += int64(len(p))
	if c.over == nil && c.size > int64(c.limit) {
		c.over = new(sniffer)
		for _, part := range c.parts {
			c.over.write(part)
		}
		c.release()
	}
	if c.over != nil {
		c.over.write(p)
		return
	}
	for len(p) > 0 {
		if len(c.parts) == 0 || len(c.parts[len(c.parts)-1]) == chunkSize {
			c.parts = append(c.parts, chunks.Get().(*[chunkSize]byte)[:0])
		}
		last := &c.parts[len(c.parts)-1]
		n := min(len(p), chunkSize-len(*last))
		*last, p = append(*last, p[:n]...), p[n:]
	}
}

// take returns the message, and readies c for the next.
func (c *collector) take() ([]byte, error) {
	defer c.reset()
	if c.over != nil {
		m := c.over.message()
		return nil, &TooLargeError{ID: m.ID, Method: m.Method, Size: c.size, Limit: c.limit}
	}
	return slices.Concat(c.parts...), nil // with room to spare, mostly, for a relay to add a line end
}

func (c *collector) reset() {
	c.release()
	c.size, c.over = 0, nil
}

func (c *collector) release() {
	for _, part := range c.parts {
		chunks.Put((*[chunkSize]byte)(part[:chunkSize]))
	}
	clear(c.parts)
	c.parts = c.parts[:0]
}

// ReadAll reads a whole body as one message. Past MaxMessage it stops reading and returns a *TooLargeError.
func ReadAll(r io.Reader) ([]byte, error) {
	c := collector{limit: MaxMessage}
	buf := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(buf)
	for {
		n, err := r.Read(buf[:])
		c.write(buf[:n])
		if err == io.EOF || c.over != nil {
			return c.take()
		}
		if err != nil {
			c.reset()
			return nil, err
		}
	}
}

// A sniffer finds the id and method of a message that cannot be parsed, because
// it is too large or malformed, from pieces and in constant memory.
type sniffer struct {
	depth             int
	inString, escaped bool
	member            []byte // the start of the outermost object's current member
	id, method        []byte
}

const maxSniffed = 1024

func (s *sniffer) write(p []byte) {
	for i := 0; i < len(p); i++ {
		if s.inString && !s.escaped && len(s.member) == maxSniffed {
			for i < len(p)-1 && p[i] != '"' && p[i] != '\\' {
				i++
			}
		}
		switch c := p[i]; {
		case s.escaped:
			s.escaped = false
		case s.inString:
			s.escaped, s.inString = c == '\\', c != '"'
		case c == '"':
			s.inString = true
		case c == '{' || c == '[':
			if s.depth++; s.depth == 1 {
				s.member = append(s.member[:0], c)
				continue
			}
		case c == '}' || c == ']':
			if s.depth--; s.depth == 0 {
				s.endMember()
			}
		case c == ',' && s.depth == 1:
			s.endMember()
			continue
		}
		if s.depth > 0 && len(s.member) < maxSniffed {
			s.member = append(s.member, p[i])
		}
	}
}

func (s *sniffer) endMember() {
	if n := len(s.member); n > 0 && n < maxSniffed {
		if object := bytes.ToValidUTF8(append(s.member, '}'), nil); Valid(object) {
			if id := Get(object, "id"); isID(id) {
				s.id = id
			} else if method := Get(object, "method"); method != nil {
				s.method = method
			}
		}
	}
	s.member = append(s.member[:0], '{')
}

func (s *sniffer) message() Message { return Message{ID: s.id, Method: String(s.method)} }
