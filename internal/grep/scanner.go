package grep

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/text/encoding"

	"mcp-agent-proxy/internal/text"
)

const (
	blockBytes   = 64 << 10
	maxHeldBytes = 32 << 20 // of a line, with the context before it
)

// The errors for a file that cannot be searched.
var (
	ErrBinary   = errors.New("it is a binary file, not text")
	ErrLongLine = fmt.Errorf("it has a line of more than %d MiB", maxHeldBytes>>20)
)

// A Line is one that matches, or is context for one.
type Line struct {
	Number  int
	Text    []byte // without its end; valid only until the next is given
	Matches bool
}

// A Scanner searches one file after another. It is not safe for concurrent use.
type Scanner struct {
	pattern   *Pattern
	automaton *automaton
	context   int
	buffer    []byte
	needleAt  []int // in the block, where each needle is next found; -1 before it was looked for
}

// NewScanner returns a scanner that also gives this many lines before and after each match.
func (p *Pattern) NewScanner(context int) *Scanner {
	return &Scanner{pattern: p, automaton: newAutomaton(p.program), context: context, needleAt: make([]int, len(p.needles))}
}

// Scan gives visit the matching lines of a file and their context, in order and
// each once. It decodes the file as package text does.
func (s *Scanner) Scan(ctx context.Context, file io.Reader, visit func(Line)) error {
	s.buffer = s.buffer[:0]
	atEnd, err := s.fill(file)
	if err == nil && text.EncodingOf(s.buffer) != encoding.Nop {
		file = text.NewReader(io.MultiReader(bytes.NewReader(slices.Clone(s.buffer)), file))
		s.buffer = s.buffer[:0]
		atEnd, err = s.fill(file)
	}
	if err == nil && text.IsBinary(s.buffer) {
		return ErrBinary
	}
	c := cursor{number: 1, context: s.context, visit: visit}
	for err == nil {
		end := len(s.buffer)
		if !atEnd {
			end = bytes.LastIndexByte(s.buffer, '\n') + 1
		}
		c.block = s.buffer[:end]
		s.scanBlock(&c)
		if atEnd {
			return nil
		}
		dropped := c.leaveBlock()
		s.buffer = s.buffer[:copy(s.buffer, s.buffer[dropped:])]
		if err = ctx.Err(); err == nil {
			atEnd, err = s.fill(file)
		}
	}
	return err
}

// fill adds to the buffer at least as much as it holds, so that a long line is searched for its end only a few times.
func (s *Scanner) fill(file io.Reader) (atEnd bool, err error) {
	held := len(s.buffer)
	if held > maxHeldBytes {
		return false, ErrLongLine
	}
	more := max(held, blockBytes)
	s.buffer = slices.Grow(s.buffer, more)
	n, err := io.ReadFull(file, s.buffer[held:held+more])
	s.buffer = s.buffer[:held+n]
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return true, nil
	}
	return false, err
}

func (s *Scanner) scanBlock(c *cursor) {
	for i := range s.needleAt {
		s.needleAt[i] = -1
	}
	for from := c.at; from < len(c.block); {
		start := s.nextCandidate(c.block, from)
		if start == len(c.block) {
			break
		}
		var line []byte
		line, from = lineAt(c.block, start)
		if s.matches(line) {
			c.showMatch(start)
		}
	}
	c.showAfter(len(c.block))
}

// nextCandidate returns the start of the first line at or after from that may match, or len(block).
func (s *Scanner) nextCandidate(block []byte, from int) int {
	if len(s.needleAt) == 0 {
		return from
	}
	for i, at := range s.needleAt {
		if at < from {
			s.needleAt[i] = s.pattern.needles[i].index(block, from)
		}
	}
	first := slices.Min(s.needleAt)
	if first == len(block) {
		return first
	}
	return from + bytes.LastIndexByte(block[from:first], '\n') + 1
}

func (s *Scanner) matches(line []byte) bool {
	if result, _ := s.automaton.run(line); result != undecided {
		return result == matched
	}
	return s.pattern.regexp.Match(line)
}

// Locate returns where an early match in line starts, or -1. To be quick in a very long
// line, it looks only at the last reach bytes of the match that ends first, if it can.
func (s *Scanner) Locate(line []byte, reach int) int {
	result, end := s.automaton.run(line)
	if result == unmatched {
		return -1
	}
	if result == matched {
		from := max(0, end-reach)
		if at := s.pattern.regexp.FindIndex(line[from:min(end+1, len(line))]); at != nil {
			return from + at[0]
		}
	}
	if at := s.pattern.regexp.FindIndex(line); at != nil {
		return at[0]
	}
	return -1
}

// lineAt returns the line that begins at start, without its end, and where the next begins.
func lineAt(block []byte, start int) (line []byte, next int) {
	i := bytes.IndexByte(block[start:], '\n')
	if i < 0 {
		return block[start:], len(block)
	}
	line = block[start : start+i]
	if i > 0 && line[i-1] == '\r' {
		line = line[:i-1]
	}
	return line, start + i + 1
}
