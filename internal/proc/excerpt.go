package proc

import (
	"fmt"
	"sync"
)

// How much an Excerpt keeps. Programs print their verdict last.
const (
	excerptHead = 8 << 10
	excerptTail = 16 << 10
)

// An Excerpt keeps the first 8 KiB and the last 16 KiB that are written to it.
// Its zero value is ready, and it is safe for concurrent use.
type Excerpt struct {
	mu         sync.Mutex
	head, tail []byte
	total      int64
}

func (e *Excerpt) Write(p []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.total += int64(len(p))
	n := min(len(p), excerptHead-len(e.head))
	e.head = append(e.head, p[:n]...)
	e.tail = append(e.tail, p[n:]...)
	e.tail = e.tail[max(0, len(e.tail)-excerptTail):]
	return len(p), nil
}

// Clipped reports whether some of the text is left out.
func (e *Excerpt) Clipped() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.total > excerptHead+excerptTail
}

// String returns the text. If some is left out, a line says how much, and "…" marks both cuts.
func (e *Excerpt) String() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	lost := e.total - int64(len(e.head)+len(e.tail))
	if lost == 0 {
		return string(e.head) + string(e.tail)
	}
	return fmt.Sprintf("%s…\n[%d bytes left out]\n…%s", e.head, lost, e.tail)
}
